//! `-e` counts every hit of a tracepoint or a probe.

use std::process::Command;

use profiler_tests::{Recording, Workload, profiler_path, record_with, stderr, succeed};

use crate::support::*;

const ARGS: [&str; 2] = ["count", "1000"];

/// Runs a program in a mount namespace of its own, after `script`.
fn after_mounting(script: &str) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-c", &format!(r#"{script}; exec "$@""#), "sh"]);
    unshare
}

fn perf_stat(event: &str, hits: &Workload) -> u64 {
    let mut perf = after_mounting("mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null");
    perf.args(["perf", "stat", "-x,", "-e", event, "--", hits.path()]).args(ARGS);
    let counts = stderr(&succeed(&mut perf));
    let line = counts.lines().find(|line| line.contains(event));
    line.and_then(|line| line.split(',').next()?.parse().ok()).expect(&counts)
}

#[track_caller]
fn assert_every_hit(recording: &Recording) {
    assert_eq!(recording.folded.total(), 4000, "{}", show(recording));
    // Until the kernel has the first rules, hits this fast can fill the ring in a few milliseconds.
    let cut = recording.folded.mentioning("[truncated: copy ring full]").total() as f64;
    assert!(cut < 1000.0, "{}", show(recording));
    assert_between(&recording.folded, "_start;*;main;often;hit", 3000.0 - cut, 3000.0);
    assert_between(&recording.folded, "_start;*;main;seldom;hit", 1000.0 - cut, 1000.0);
}

#[test]
fn tracepoints_agree_with_perf_stat_and_need_no_tracefs() {
    let hits = hits();
    for event in ["signal:signal_generate", "syscalls:sys_enter_getppid"] {
        let by_perf = perf_stat(event, &hits);
        let mut unmounted = after_mounting("umount -l /sys/kernel/tracing /sys/kernel/debug 2>&-");
        unmounted.arg(profiler_path());
        let recording = record_with(unmounted, &["-e", event, "--", hits.path(), ARGS[0], ARGS[1]]);
        assert_eq!(recording.folded.total(), by_perf, "{}", show(&recording));
        assert_every_hit(&recording);
        assert_eq!(recording.stats["event"], event);
        assert_every_hit(&attach(&["-e", event], hits.start(&ARGS)).0);
    }
}

#[test]
fn a_uprobe() {
    let hits = hits();
    let flags = ["-e", &format!("uprobe:{}:hit", hits.path())];
    assert_every_hit(&launch(&flags, &hits, &ARGS).0);
    assert_every_hit(&attach(&flags, hits.start(&ARGS)).0);
}

#[test]
fn a_usdt_probe_behind_a_semaphore() {
    let hits = hits();
    let flags = ["-e", &format!("usdt:{}:shop:sale", hits.path())];
    for (recording, truth) in [launch(&flags, &hits, &ARGS), attach(&flags, hits.start(&ARGS))] {
        assert_eq!(truth.all("enabled"), [4000.0], "{}", show(&recording));
        assert_every_hit(&recording);
    }
}

#[test]
fn a_period_takes_one_sample_for_so_many_hits() {
    let hits = hits();
    // Each CPU may be left with part of a period.
    let slack = std::thread::available_parallelism().unwrap().get().min(20) as f64;
    for event in ["syscalls:sys_enter_getppid", &format!("uprobe:{}:hit", hits.path())] {
        let (recording, _) = launch(&["-e", event, "-c", "10"], &hits, &ARGS);
        assert_between(&recording.folded, "often;hit", 300.0 - slack, 300.0 + slack);
        assert_between(&recording.folded, "seldom;hit", 100.0 - slack, 100.0 + slack);
    }
}
