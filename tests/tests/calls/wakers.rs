//! `--wakers` says who ended each wait, and `--sort lock` what was waited for.

use std::process::Command;

use profiler_tests::{Running, succeed};

use crate::support::*;

#[test]
fn only_the_holder_that_others_wait_for_is_named() {
    let locks = locks();
    for mode in ["--mode=lock", "--mode=off-cpu", "--mode=wall"] {
        eprintln!("{mode}");
        for (recording, truth) in [
            launch(&[mode, "--wakers"], &locks, &["two"]),
            attach(&[mode, "--wakers"], locks.start(&["two"])),
        ] {
            // A woken thread's wait for a CPU has no waker.
            let (wanted, folded) = (truth.total("want"), &recording.folded);
            let chain = "contend;want;*;[woken by locks];*;hold_wanted_[w]";
            assert_between(folded, chain, 0.8 * wanted, 1.02 * wanted);
            // Any thread can hold a kernel lock for a moment. One round would be 5%.
            assert_between(folded, "hold_private_[w]", 0.0, 0.02 * wanted);
        }
    }
}

#[test]
fn wakers_add_no_time() {
    let (locks, saved) = (locks(), Saved::new());
    for flags in [&["--mode=wall"][..], &["--mode=wall", "--wakers", "-o", &saved.path]] {
        let (recording, truth) = launch(flags, &locks, &["two"]);
        assert_about(&recording.folded, "contend;want", truth.total("want"));
        assert_about(&recording.folded, "hold_private", truth.total("hold_private"));
        // Each of its four threads lives about as long as the recording.
        let duration = recording.stats["duration_seconds"].as_f64().unwrap() * 1e6;
        assert_between(&recording.folded, "locks", 2.5 * duration, 4.0 * duration);
        let has_wakers = recording.folded.mentioning("[woken by").total() > 0;
        assert_eq!(has_wakers, flags.contains(&"--wakers"), "{}", recording.folded);
    }
    let functions = saved.report(&["--limit=0"]);
    assert!(functions.contains("hold_wanted") && !functions.contains("_[w]"), "{functions}");
}

#[test]
fn a_sleep_is_ended_by_an_interrupt() {
    let (recording, _) = launch(&["--mode=off-cpu", "--wakers"], &locks(), &["two"]);
    let sleeps = recording.folded.with("hold_private;nap;*;[sleeping]");
    // Some kernels leave a wake-up unreported now and then, and that sleep has no waker.
    sleeps.assert_at_least(80.0, "[sleeping];[woken by interrupt]");
    sleeps.mentioning("[woken by").assert_at_least(99.0, "[sleeping];[woken by interrupt]");
}

#[test]
fn a_neighbour_gives_its_name_and_none_of_its_frames() {
    let locks = locks();
    let fifo = locks.dir().join("fifo");
    let fifo = fifo.to_str().unwrap();
    succeed(Command::new("mkfifo").arg(fifo));
    let mut neighbour = Running::start(Command::new(locks.copy_as("ringer")).args(["ring", fifo]));
    neighbour.release();
    let (recording, truth) = launch(&["--mode=off-cpu", "--wakers"], &locks, &["listen", fifo]);
    let (heard, name) = (truth.total("hear"), "[woken by ringer]");
    assert_between(&recording.folded, &format!("hear;*;[sleeping];{name}"), 0.8 * heard, heard);
    let beyond = recording.folded.with(name).filter(|frames| frames.last().unwrap() != name);
    assert_eq!(beyond.total(), 0, "{beyond}");
    assert_absent(&recording.folded, "ring_bell");
}

#[test]
fn a_global_lock_has_one_row_under_its_name() {
    let saved = Saved::new();
    launch(&["--mode=lock", "--wakers", "-o", &saved.path], &locks(), &["two"]);
    let table = saved.report(&["--sort=lock"]);
    assert_eq!(table.lines().filter(|row| row.contains("wanted_lock")).count(), 1, "{table}");
    assert!(!table.contains("private_lock"), "{table}");
}
