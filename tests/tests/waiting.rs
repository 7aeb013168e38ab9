//! The off-cpu, wall and lock modes. Their counts are microseconds.

use std::process::Command;

use profiler_tests::{Announced, Recording, Running, Workload, assert_near, record};
use rustix::process::Signal;

fn waits() -> Workload {
    Workload::c("waits.c", &[])
}

fn micros(recording: &Recording, chain: &str) -> f64 {
    recording.folded.with(chain).total() as f64
}

fn duration_micros(recording: &Recording) -> f64 {
    recording.stats["duration_seconds"].as_f64().unwrap() * 1e6
}

#[track_caller]
fn assert_within(actual: f64, expected: f64, percent: f64) {
    assert_near(actual, expected, expected * percent / 100.0);
}

/// The microseconds that a hypervisor has taken from CPU 0, which `/proc/stat` gives in hundredths
/// of a second.
fn stolen_from_cpu_0() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let times = stat.lines().find_map(|line| line.strip_prefix("cpu0 ")).unwrap();
    times.split(' ').nth(7).unwrap().parse::<f64>().unwrap() * 1e4
}

/// By the scheduler's counters. A thread that blocks waits twice: to be woken, and then for a CPU.
fn waits_of_command(live: &Announced) -> f64 {
    let read = |path| std::fs::read_to_string(path).unwrap();
    let command = read(format!("/proc/{0}/task/{0}/children", live.child.id()).into());
    let threads = std::fs::read_dir(format!("/proc/{}/task", command.trim())).unwrap();
    let waits = threads.map(|thread| {
        let status = read(thread.unwrap().path().join("status"));
        let count = |key| {
            status.lines().find_map(|line| line.strip_prefix(key)?.trim().parse::<f64>().ok())
        };
        2.0 * count("voluntary_ctxt_switches:").unwrap()
            + count("nonvoluntary_ctxt_switches:").unwrap()
    });
    waits.sum()
}

fn hog_on_cpu_0(known: &Workload) -> Running {
    Running::start(Command::new("taskset").args([
        "-c",
        "0",
        &known.copy_as("hog"),
        "deep",
        "60000",
        "3",
    ]))
}

#[test]
fn a_thread_blocked_throughout() {
    let relay = Workload::c("relay.c", &[]);
    let mut blocked = relay.start(&["wait"]);
    blocked.read_line();
    let recording = record(&["--mode", "off-cpu", "--pid", &blocked.pid(), "-d", "1.5"]);
    assert_within(
        micros(&recording, "relay;_start;*;main;*;[sleeping]"),
        duration_micros(&recording),
        1.0,
    );
    assert!(recording.folded.mentioning("pipe_read_[k]").total() > 0, "{}", recording.folded);
    assert_eq!((recording.stat("samples"), recording.stat("whole")), (1, 1));
    assert_eq!(recording.stats["unit"], "microseconds");
}

#[test]
fn a_hundred_sleeps_while_moving_between_cpus() {
    let recording = record(&["--mode", "off-cpu", "--", waits().path(), "naps"]);
    assert_within(micros(&recording, "main;nap;*;[sleeping]"), 1_020_000.0, 4.0);
    assert_within(micros(&recording, "main;nap"), recording.stdout.trim().parse().unwrap(), 2.0);
    assert_eq!(recording.folded.mentioning("bpf_").total(), 0, "{}", recording.folded);
    // On a busy machine, a thread can be preempted on its way to sleep.
    assert!((95..=100).contains(&naps_in_summary(&recording)), "{}", recording.stderr);
}

#[test]
fn every_sleep_that_the_kernel_counts_is_counted() {
    let recording = record(&["--mode", "off-cpu", "--", waits().path(), "dozes"]);
    let slept: u32 = recording.stdout.trim().parse().unwrap();
    assert_eq!(naps_in_summary(&recording), slept, "{}", recording.stderr);
}

fn naps_in_summary(recording: &Recording) -> u32 {
    let row = recording.stderr.lines().find(|line| line.contains("nap > usleep [sleeping]"));
    let count = row.and_then(|row| row.split_whitespace().next()?.replace(',', "").parse().ok());
    count.unwrap_or_else(|| panic!("no row of naps:\n{}", recording.stderr))
}

#[test]
fn wall_time_adds_up_for_each_thread() {
    let known = Workload::known();
    let target = known.start(&["wall", "60000"]);
    let recording =
        record(&["--mode", "wall", "--pid", &target.pid(), "-d", "3", "--group-by", "thread"]);
    let duration = duration_micros(&recording);
    assert_within(micros(&recording, &format!("known-{0};known-{0}", target.pid())), duration, 3.0);
    assert_within(micros(&recording, "stuck;*;[sleeping]"), duration, 3.0);
    assert_within(recording.folded.total() as f64, 2.0 * duration, 3.0);
    assert_near(micros(&recording, "main;compute") / duration, 0.25, 0.08);
    assert_near(micros(&recording, "main;nap") / duration, 0.75, 0.08);
}

#[test]
fn wall_time_includes_threads_briefer_than_a_tick() {
    let recording =
        record(&["--mode", "wall", "--", Workload::c("lifetimes.c", &[]).path(), "brief", "2000"]);
    let running = micros(&recording, "briefly") - micros(&recording, "briefly;*;[waiting for cpu]");
    assert_within(running, 1_000_000.0, 20.0);
    assert!(
        micros(&recording, "lifetimes;[kernel];[waiting for cpu]") > 0.0,
        "{}",
        recording.folded
    );
}

#[test]
fn a_hog_on_the_same_core_is_named_but_not_recorded() {
    let known = Workload::known();
    let _hog = hog_on_cpu_0(&known);
    let beside_hog = |args: &[&str]| {
        let recording = record(&[&["--mode", "off-cpu", "--"], args].concat());
        assert_eq!(
            recording.folded.with("descend").total() + recording.folded.with("hog").total(),
            0
        );
        recording
    };
    let preempted = beside_hog(&["taskset", "-c", "0", known.path(), "split", "500"]);
    assert!(
        micros(&preempted, "main;*;[waiting for cpu];[behind hog]") > 50_000.0,
        "{}",
        preempted.folded
    );
    // A batch task never preempts on waking, so it waits out the hog's turn.
    let woken =
        beside_hog(&["chrt", "--batch", "0", "taskset", "-c", "0", known.path(), "wall", "1000"]);
    assert!(
        micros(&woken, "main;nap;*;[waiting for cpu];[behind hog]") > 10_000.0,
        "{}",
        woken.folded
    );
}

#[test]
fn running_and_queueing_agree_with_the_scheduler() {
    let (known, waits) = (Workload::known(), waits());
    let _hog = hog_on_cpu_0(&known);
    // The temporary folder may be in memory, where a write never waits.
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = dir.path().join("synced");
    let stolen_before = stolen_from_cpu_0();
    let recording = record(&[
        "--mode",
        "wall",
        "--",
        "taskset",
        "-c",
        "0",
        waits.path(),
        "writer",
        file.to_str().unwrap(),
    ]);
    // A virtual disk's work often takes the CPU from the very thread that asked for it.
    let stolen = stolen_from_cpu_0() - stolen_before;
    let (ran, queued) = recording.stdout.trim().split_once(' ').unwrap();
    let [ran, queued] = [ran, queued].map(|micros| micros.parse::<f64>().unwrap());
    let writing = recording.folded.with("write_and_sync");
    let [in_queue, on_disk, asleep, stolen_in_profile] =
        ["[waiting for cpu]", "[disk wait]", "[sleeping]", "[stolen]"]
            .map(|state| writing.with(state).total() as f64);
    let running = writing.total() as f64 - in_queue - on_disk - asleep - stolen_in_profile;
    println!("ran {running} of {ran} µs; {stolen_in_profile} of the CPU's {stolen} µs were stolen");
    assert_within(running, ran, 5.0);
    assert_near(in_queue, queued, queued / 10.0 + stolen);
    assert!(on_disk > 0.0, "{writing}");
}

#[test]
fn a_minimum_leaves_only_the_slow_call() {
    let recording =
        record(&["--mode", "off-cpu", "--min-wait", "150ms", "--", waits().path(), "rare"]);
    recording.folded.assert_at_least(100.0, "main;slow_call;nap;*;[sleeping]");
    assert_within(recording.folded.total() as f64, 600_000.0, 5.0);
    assert_eq!(recording.stat("samples"), 3);
}

#[test]
fn a_storm_of_short_waits_is_reweighted_and_the_deadlock_after_it_has_its_stack() {
    let waits = waits();
    let mut live =
        Announced::start(&["--mode", "wall", "-d", "600", "--", waits.path(), "chatter", "200000"]);
    live.read_line();
    // This is the length of the deadlock, not a wait for something to happen.
    std::thread::sleep(std::time::Duration::from_millis(500));
    let waits_by_scheduler = waits_of_command(&live);
    live.signal(Signal::TERM);
    let recording = live.finish(128 + 15);
    assert_within(recording.folded.total() as f64, 2.0 * duration_micros(&recording), 3.0);
    assert!(
        micros(&recording, "deadlock;receive;*;[sleeping]") > 900_000.0,
        "{}",
        recording.folded
    );
    assert_within(recording.stat("samples") as f64, waits_by_scheduler, 10.0);
}

#[test]
fn lock_mode_counts_a_futex_wait_but_not_a_sleep() {
    let recording = record(&["--mode", "lock", "--", waits().path(), "mutex"]);
    assert_within(micros(&recording, "take_lock;*;[futex]"), 500_000.0, 10.0);
    assert!(micros(&recording, "nap") < 5_000.0, "{}", recording.folded);
}

#[test]
fn lock_mode_counts_kernel_locks_by_kind() {
    let recording = record(&["--mode", "lock", "--", waits().path(), "mappings", "20000"]);
    assert!(micros(&recording, "remap;*;[rwsem write]") > 1000.0, "{}", recording.folded);
    assert!(recording.stat_percent("whole") > 95.0, "{}", recording.stats);
}
