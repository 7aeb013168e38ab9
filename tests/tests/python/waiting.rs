//! Threads that are off the CPU have their Python frames too. The counts are microseconds.

use profiler_tests::Recording;

use crate::interpreter::{Python, attach, on_each_python, ready};
use crate::stacks::{outline, show};

const GIL: &str = "[waiting for the GIL]";

/// The time in whole stacks whose outline holds `chain`, over the duration.
fn threads_in(python: &Python, recording: &Recording, chain: &str) -> f64 {
    let micros = outline(&python.whole(&recording.folded)).with(chain).total();
    micros as f64 / 1e6 / recording.stats["duration_seconds"].as_f64().unwrap()
}

#[track_caller]
fn assert_threads(python: &Python, recording: &Recording, chain: &str, least: f64, most: f64) {
    let actual = threads_in(python, recording, chain);
    assert!(
        (least..=most).contains(&actual),
        "{chain} has {actual:.3} of the duration, not {least} to {most}. {}",
        show(&recording.folded)
    );
}

#[test]
fn threads_that_were_blocked_before_the_recording() {
    on_each_python(|python| {
        let target = python.start("waits.py", &[]);
        for mode in ["--mode=off-cpu", "--mode=wall"] {
            eprintln!("{mode}");
            let recording = attach(&target, &[mode]);
            for function in ["Thread.run;Vault.stuck", "Thread.run;listen"] {
                assert_threads(python, &recording, &format!("{function};[sleeping]"), 0.97, 1.03);
            }
            assert_threads(python, &recording, "<module>;nap", 0.9, 1.03);
            assert_threads(python, &recording, GIL, 0.0, 0.01);
        }
    });
}

#[test]
fn a_lock_that_was_wanted_before_the_recording() {
    on_each_python(|python| {
        let recording = attach(&python.start("waits.py", &[]), &["--mode=lock"]);
        assert_threads(python, &recording, "Thread.run;Vault.stuck;[futex]", 0.97, 1.03);
        assert_threads(python, &recording, "listen", 0.0, 0.0);
        assert_threads(python, &recording, GIL, 0.0, 0.01);
    });
}

#[test]
fn two_of_three_busy_threads_wait_for_the_gil() {
    on_each_python(|python| {
        let target = ready(ready(python.start("shapes.py", &["threads"])));
        for mode in ["--mode=off-cpu", "--mode=wall", "--mode=lock"] {
            eprintln!("{mode}");
            let recording = attach(&target, &[mode]);
            if python.is_free_threaded {
                assert_threads(python, &recording, GIL, 0.0, 0.0);
            } else if python.is_on_musl {
                // The native walk stops in libc, so the GIL shows only for a moment outside it.
                assert_threads(python, &recording, GIL, 0.0, 0.05);
            } else {
                // On a busy machine they also wait for a CPU, and for the one that is next.
                assert_threads(python, &recording, &format!("Thread.run;*;{GIL}"), 1.2, 3.0);
            }
            // The main thread may need a few more turns to get there.
            assert_threads(python, &recording, "start_and_join;Thread.join", 0.85, 1.03);
            assert_threads(python, &recording, &format!("Thread.join;*;{GIL}"), 0.0, 0.15);
        }
    });
}
