//! A blocked interpreter has the frames and the lines of its own backtrace, in every mode.

use profiler_tests::{Live, record};

use crate::shop::{LANGUAGES, Shop};
use crate::stacks::*;

#[test]
fn blocked_before_the_recording() {
    for language in LANGUAGES {
        language.on_each_build(|build| {
            let mut shop = build.start();
            let backtrace = shop.run("trace", 1e-3);
            let backtrace = Vec::from_iter(backtrace.iter().map(|&line| line as usize));
            for mode in ["--mode=off-cpu", "--mode=wall"] {
                let recording = record(&[mode, "--lines", "-d0.2", "-p", &shop.process.pid()]);
                let waiting = recording.folded.whole().filter(|frames| {
                    script_frames(frames).iter().filter_map(|it| it.line).eq(backtrace.clone())
                });
                let seconds = recording.stats["duration_seconds"].as_f64().unwrap();
                let threads = waiting.total() as f64 / 1e6 / seconds;
                let shown = show(&recording.folded);
                assert!((0.9..1.05).contains(&threads), "{threads} in {backtrace:?}. {shown}");
            }
        });
    }
}

#[test]
fn at_a_system_call() {
    for language in LANGUAGES {
        let answer_often = |shop: &mut Shop| (0..100).for_each(|_| drop(shop.run("warm", 0.0)));
        let flags = ["--event=syscalls:sys_enter_write"];
        let folded = language.debian().start().record(&flags, answer_often).folded;
        assert_mostly(&folded, 80.0, |frames| {
            script_names(frames).first() == Some(&language.top_level)
        });
    }
}

#[test]
fn at_the_very_first_event_of_a_process_or_a_thread_that_was_named() {
    for (language, by) in LANGUAGES.into_iter().flat_map(|it| [(it, "--pid"), (it, "--tid")]) {
        let mut shop = language.debian().start();
        let live = Live::start(&["--event=syscalls:sys_enter_write", by, &shop.process.pid()]);
        shop.run("warm", 0.0);
        let folded = live.finish().folded;
        let is_read = |frames: &[String]| script_names(frames).first() == Some(&language.top_level);
        assert!(folded.whole().filter(is_read).total() > 0, "{by}: {}", show(&folded));
        assert_eq!(folded.mentioning("script frames not read").total(), 0, "{}", show(&folded));
    }
}
