//! `--call` on functions, in whichever thread or process calls them.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::*;

#[test]
fn in_several_threads_and_in_forked_children() {
    let latency = latency();
    for mode in ["threads", "forks"] {
        eprintln!("{mode}");
        for (recording, truth) in [
            launch(&["--call=serve"], &latency, &[mode]),
            attach(&["--call=serve", "--children"], latency.start(&[mode])),
        ] {
            truth.assert_stats(&recording, "serve");
            assert_about(&recording.folded, "client;request;serve;brief", truth.total("serve"));
            recording.folded.assert_at_least(98.0, "serve");
        }
    }
}

#[test]
fn a_wrapper_lasts_until_its_tail_call_returns() {
    let (recording, truth) = launch(&["--call=wrapper"], &latency(), &["wrapper"]);
    truth.assert_stats(&recording, "wrapper");
    assert_about(&recording.folded, "main;*;wrapped", truth.total("wrapper"));
    assert_absent(&recording.folded, "afterwards");
}

#[test]
fn nested_calls_are_each_timed_and_their_time_is_counted_once() {
    let saved = Saved::new();
    let calls = ["--call=serve", "--call=slow", "--call=doze", "--call=clock_nanosleep"];
    let (recording, truth) =
        launch(&[&calls[..], &["-o", &saved.path]].concat(), &latency(), &["rare"]);
    truth.assert_stats(&recording, "serve");
    truth.assert_stats(&recording, "doze");
    assert_calls(&recording, "slow", 5);
    assert_calls(&recording, "clock_nanosleep", 5);
    assert_about(&recording.folded, "latency", truth.total("serve"));
    // Each sleep is shorter than this, but its outermost call is not.
    assert_about(&saved.folded(&["--slower-than=80ms"]), "serve;slow;doze", truth.total("doze"));
}

#[test]
fn a_call_that_is_still_running_is_shown() {
    let latency = latency();
    let mut target = ready(latency.start(&["stuck"]));
    let live = start_recording(&["--call=serve", "--slower-than=200ms"], &target);
    let released = Instant::now();
    target.release();
    assert_eq!(target.read_line(), "stuck");
    // This is the length of the call, not a wait for something to happen.
    std::thread::sleep(Duration::from_millis(500));
    live.signal(Signal::INT);
    let recording = live.finish(0);
    let most = released.elapsed().as_micros() as f64;
    assert_between(&recording.folded, "main;request;serve;stuck;*;[sleeping]", 450_000.0, most);
    assert_absent(&recording.folded, "usual");
    assert_eq!(call_stat(&recording, "serve", "running"), 1.0, "{}", show(&recording));
    assert!(recording.stderr.contains("running"), "{}", recording.stderr);
}

#[test]
fn a_thread_that_exits_ends_its_call() {
    let (recording, truth) = launch(&["--call=serve"], &latency(), &["quit"]);
    assert_calls(&recording, "serve", 1);
    assert_eq!(call_stat(&recording, "serve", "running"), 0.0, "{}", show(&recording));
    assert_about(&recording.folded, "quitter;serve;quit;nap", truth.total("quit"));
    let longest = call_stat(&recording, "serve", "max_us");
    assert!(longest < truth.total("quit") + 50_000.0, "{}", show(&recording));
}
