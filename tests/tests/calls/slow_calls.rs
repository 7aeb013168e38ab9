//! `--slower-than` keeps the slow calls whole, and nothing of the others.

use profiler_tests::Folded;

use crate::support::*;
use crate::truth::{BUCKET, Truth};

/// On a busy machine a usual call can be slow too, and the workload's clock then says so.
#[track_caller]
fn assert_slow_calls_alone(folded: &Folded, truth: &Truth, least_micros: f64) {
    let (crunch, doze) = (truth.total("crunch"), truth.total("doze"));
    assert_about(folded, "_start;*;main;request;serve;slow;crunch", crunch);
    assert_about(folded, "_start;*;main;request;serve;slow;doze", doze);
    let sleeps = 40_000.0 * truth.all("doze").len() as f64;
    assert_about(folded, "doze;nap;*;[sleeping]", sleeps);
    let slow_calls = truth.all("doze").len();
    let others = truth.all("serve").iter().rev().skip(slow_calls);
    let also_slow: f64 = others.filter(|&&call| call >= least_micros / BUCKET).sum();
    assert_between(folded, "usual", 0.0, also_slow);
    assert_absent(folded, "afterwards");
}

#[test]
fn five_slow_calls_in_five_hundred() {
    let (latency, flags) = (latency(), ["--call", "serve", "--slower-than", "50ms"]);
    for (recording, truth) in
        [launch(&flags, &latency, &["rare"]), attach(&flags, latency.start(&["rare"]))]
    {
        truth.assert_stats(&recording, "serve");
        assert_slow_calls_alone(&recording.folded, &truth, 50_000.0);
        assert_eq!(recording.stats["mode"], "wall");
        for word in ["serve", "500", "p50", "p90", "p99"] {
            assert!(recording.stderr.contains(word), "no {word} in:\n{}", recording.stderr);
        }
    }
}

#[test]
fn the_threshold_can_be_chosen_afterwards() {
    let saved = Saved::new();
    let (recording, truth) = launch(&["--call", "serve", "-o", &saved.path], &latency(), &["rare"]);
    for folded in [&recording.folded, &saved.folded(&[])] {
        assert_about(folded, "main;request;serve", truth.total("serve"));
        assert_absent(folded, "afterwards");
    }
    assert_slow_calls_alone(&saved.folded(&["--slower-than", "50ms"]), &truth, 50_000.0);
}

/// The 99th percentile lies among the seven middling calls.
#[test]
fn a_percentile_when_recording_and_in_a_report() {
    let (latency, saved) = (latency(), Saved::new());
    let (filtered, first) = launch(&["--call=serve", "--slower-than=p99"], &latency, &["tiers"]);
    first.assert_stats(&filtered, "serve");
    let (_, second) = launch(&["--call=serve", "-o", &saved.path], &latency, &["tiers"]);
    for (folded, truth) in
        [(filtered.folded, first), (saved.folded(&["--slower-than=p99"]), second)]
    {
        assert_slow_calls_alone(&folded, &truth, truth.percentile("serve", 99).0);
    }
}

#[test]
fn cpu_and_off_cpu_modes_each_have_their_half() {
    let latency = latency();
    let half = |mode| launch(&[mode, "--call=serve", "--slower-than=50ms"], &latency, &["rare"]);
    let (off_cpu, truth) = half("--mode=off-cpu");
    truth.assert_stats(&off_cpu, "serve");
    assert_about(&off_cpu.folded, "serve;slow;doze", truth.total("doze"));
    let running = off_cpu.folded.with("crunch").filter(|frames| {
        !frames.iter().any(|frame| frame == "[waiting for cpu]" || frame == "[disk wait]")
    });
    assert_eq!(running.total(), 0, "{running}");

    let (cpu, truth) = half("--mode=cpu");
    truth.assert_stats(&cpu, "serve");
    cpu.folded.assert_at_least(97.0, "serve;slow;crunch");
    // These are samples, and a busy machine gives the calls less than a whole CPU.
    assert_between(&cpu.folded, "crunch", 100.0, 1.1 * truth.total("crunch") / 1e3);
}

#[test]
fn a_slow_call_made_of_thousands_of_short_waits() {
    let (recording, truth) =
        launch(&["--call=serve", "--slower-than=100ms"], &latency(), &["fidget"]);
    truth.assert_stats(&recording, "serve");
    // The ticks miss most of its running time, since its timers fall in step with them.
    let length = truth.total_from("serve", 1e5);
    assert_between(&recording.folded, "main;request;serve;fidget", 0.95 * length, 1.05 * length);
    assert_between(&recording.folded, "fidget;nap;*;[sleeping]", 3000.0 * 20.0, f64::MAX);
    assert_absent(&recording.folded, "usual");
}

#[test]
fn a_call_of_seconds_keeps_its_hundreds_of_stacks() {
    let (recording, truth) = launch(&["--call=serve", "--slower-than=1s"], &latency(), &["wander"]);
    truth.assert_stats(&recording, "serve");
    let whole = recording.folded.whole();
    assert_about(&whole, "_start;*;serve;wander", truth.total("serve"));
    let path = |(frames, _): &(Vec<String>, u64)| {
        Vec::from_iter(frames.iter().filter(|it| *it == "left" || *it == "right").cloned())
    };
    for (leaf, least) in [("turn;nap", 512), ("turn;burn", 480)] {
        let paths = std::collections::BTreeSet::from_iter(whole.with(leaf).stacks.iter().map(path));
        assert!(paths.len() >= least, "{} paths to {leaf}\n{}", paths.len(), show(&recording));
    }
}
