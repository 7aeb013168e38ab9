//! Calls, wakers and probes work on this kernel.

use std::sync::LazyLock;

use profiler_tests::{Recording, SYSTEM_CALL_PREFIX, Workload, record};

static HITS: LazyLock<Workload> = LazyLock::new(|| Workload::c("calls/hits.c", &[]));
static LATENCY: LazyLock<Workload> = LazyLock::new(|| Workload::c("calls/latency.c", &[]));

#[track_caller]
fn assert_timed(call: &str, mode: &str, count: u64, chain: &str, least_micros: u64) {
    let Recording { folded, stats, .. } = record(&["--call", call, "--", LATENCY.path(), mode]);
    assert_eq!(stats["calls"][call]["count"], count, "{stats}");
    assert!(folded.with(chain).total() > least_micros, "{folded}");
    assert_eq!(folded.with("afterwards").total(), 0, "{folded}");
}

#[track_caller]
fn assert_every_hit(event: &str) {
    let folded = record(&["-e", event, "--", HITS.path(), "count", "25"]).folded;
    let count = |caller| folded.with(&format!("_start;*;main;{caller};hit")).total();
    assert_eq!((count("often"), count("seldom"), folded.total()), (75, 25, 100), "{folded}");
}

#[test]
fn a_system_call() {
    assert_timed("clock_nanosleep", "system", 10, "_start;*;main;nap;*;[sleeping]", 150_000);
}

#[test]
fn a_function() {
    assert_timed("serve", "threads", 100, "client;request;serve;brief", 400_000);
}

#[test]
fn wakers() {
    let locks = Workload::c("calls/locks.c", &[]);
    let waits = record(&["--mode=lock", "--wakers", "--", locks.path(), "two"]).folded.with("want");
    waits.assert_at_least(80.0, "want;*;[woken by locks];*;hold_wanted_[w]");
}

#[test]
fn a_tracepoint() {
    assert_every_hit("signal:signal_generate");
}

#[test]
fn a_kprobe() {
    assert_every_hit(&format!("kprobe:{SYSTEM_CALL_PREFIX}getppid"));
}
