//! `--call` on system calls.

use profiler_tests::record;

use crate::support::*;

#[test]
fn by_name_with_or_without_the_prefix() {
    let latency = latency();
    let flags = ["--call=clock_nanosleep", "--call=sys:getppid"];
    for (recording, truth) in
        [launch(&flags, &latency, &["system"]), attach(&flags, latency.start(&["system"]))]
    {
        truth.assert_stats(&recording, "clock_nanosleep");
        assert_calls(&recording, "getppid", 100);
        assert_eq!(recording.stats["calls"].as_object().unwrap().len(), 2, "{}", recording.stats);
        assert_about(&recording.folded, "_start;*;main;nap", truth.total("clock_nanosleep"));
        assert_absent(&recording.folded, "afterwards");
    }
}

#[test]
fn all_of_them_each_under_its_own_name() {
    let (recording, truth) = launch(&["--call=sys:all"], &latency(), &["system"]);
    truth.assert_stats(&recording, "clock_nanosleep");
    assert_calls(&recording, "getppid", 100);
    assert_calls(&recording, "getpgid", 50);
    assert_about(&recording.folded, "_start;*;main;nap", truth.total("clock_nanosleep"));
    assert_absent(&recording.folded, "afterwards");
}

#[test]
fn a_thread_that_was_already_blocked_is_in_its_call_from_the_start() {
    let latency = latency();
    let target = ready(latency.start(&["system"]));
    let blocked = |call| record(&["--call", call, "-d", "0.5", "--pid", &target.pid()]);
    let reading = blocked("read");
    let duration = reading.stats["duration_seconds"].as_f64().unwrap() * 1e6;
    assert_about(&reading.folded, "main;begin;*;[sleeping]", duration);
    assert_eq!(call_stat(&reading, "read", "running"), 1.0, "{}", show(&reading));
    let writing = blocked("write");
    assert_eq!(writing.folded.total(), 0, "{}", show(&writing));
}

#[test]
fn another_process_s_calls_are_not_counted() {
    let (latency, hits) = (latency(), hits());
    let mut neighbour = ready(hits.start(&["serve"]));
    neighbour.release();
    let (recording, _) = launch(&["--call=getppid"], &latency, &["system"]);
    assert_calls(&recording, "getppid", 100);
    assert_absent(&recording.folded, "often");
}
