//! Waits for work, which outweigh the contention that a user is looking for.

use profiler_tests::Folded;

use crate::support::*;
use crate::truth::Truth;

const IDLE: [&str; 4] = ["idle_worker", "idle_poller", "idle_acceptor", "idle_joiner"];

#[track_caller]
fn assert_only_contention(folded: &Folded, truth: &Truth) {
    let wanted = truth.total("want");
    assert_between(folded, "contend;want", 0.8 * wanted, 1.02 * wanted);
    // An idle thread may queue for a CPU or a kernel lock on its way to sleep.
    IDLE.iter().for_each(|idle| assert_between(folded, idle, 0.0, wanted / 10.0));
}

#[test]
fn hidden_when_recording() {
    let locks = locks();
    for mode in ["--mode=off-cpu", "--mode=wall", "--mode=lock"] {
        eprintln!("{mode}");
        let (recording, truth) = launch(&[mode, "--hide-idle"], &locks, &["pool"]);
        assert_only_contention(&recording.folded, &truth);
    }
}

#[test]
fn hidden_in_a_report() {
    let saved = Saved::new();
    let (_, truth) = launch(&["--mode=off-cpu", "-o", &saved.path], &locks(), &["pool"]);
    let all = saved.folded(&[]);
    IDLE.iter().for_each(|idle| assert_between(&all, idle, 400_000.0, f64::MAX));
    assert_only_contention(&saved.folded(&["--hide-idle"]), &truth);
}

#[test]
fn the_summary_lists_contention_first() {
    let summary = launch(&["--mode=lock"], &locks(), &["pool"]).0.stderr;
    let contention = summary.find("want >").expect(&summary);
    assert!(summary.find("idle_").is_none_or(|idle| contention < idle), "{summary}");
}
