//! A real server, judged by its own statistics.

use profiler_tests::{Redis, Running, record};
use rustix::process::Signal;

use crate::support::*;

/// The sum of a field over lines such as `cmdstat_get:calls=2,usec=9`.
fn sum(statistics: &str, command: &str, field: &str) -> f64 {
    let lines = statistics.lines().filter(|line| line.starts_with(&format!("cmdstat_{command}")));
    let fields = lines.flat_map(|line| line.split([':', ',']));
    fields.filter_map(|it| it.strip_prefix(field)?.strip_prefix('=')?.parse::<f64>().ok()).sum()
}

#[test]
fn an_occasional_keys_command_under_load() {
    let redis = Redis::start();
    redis.ask("debug populate 300000");
    let live = start_recording(&["--call=call", "--slower-than=10ms"], &redis.server);
    let mut load =
        Running::start(&mut redis.client("redis-benchmark", "--csv -n 30000 -t get,set"));
    for _ in 0..3 {
        redis.ask("keys *");
    }
    assert!(load.child.wait().unwrap().success());
    let own = redis.ask("info commandstats");
    live.signal(Signal::INT);
    let recording = live.finish(0);

    let calls = sum(&own, "", "calls");
    assert!(calls > 60_000.0, "{own}");
    // Its count has the command before the recording and lacks the last one, so they cancel.
    assert_calls(&recording, "call", calls as u32);
    assert_about(&recording.folded, "_start;*;main;*;call;keysCommand", sum(&own, "keys", "usec"));
    // A quick command that is preempted for long enough is a slow call too.
    let unhindered =
        recording.folded.filter(|frames| !frames.iter().any(|frame| frame == "[waiting for cpu]"));
    unhindered.assert_at_least(90.0, "keysCommand");
    let quick = unhindered
        .filter(|frames| frames.iter().any(|frame| frame == "getCommand" || frame == "setCommand"));
    assert!(quick.total() * 50 < recording.folded.total(), "{quick}");
}

#[test]
fn an_idle_server_s_event_loop_and_thread_pool_can_be_hidden() {
    let redis = Redis::start();
    let pid = redis.server.pid();
    let waits =
        |flags: &[&str]| record(&[flags, &["--mode=off-cpu", "-d0.5", "-p", &pid]].concat());
    let all = waits(&[]).folded;
    assert_between(&all, "bioProcessBackgroundJobs", 900_000.0, f64::MAX);
    assert_between(&all, "aeMain", 400_000.0, f64::MAX);
    assert_between(&waits(&["--hide-idle"]).folded, "[sleeping]", 0.0, all.total() as f64 / 100.0);
}
