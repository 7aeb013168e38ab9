//! The machine changes under the profiler, or withholds something.

use std::process::Command;

use profiler_tests::*;

use crate::{KNOWN, Setting, assert_whole, change_machine};

const CPU_1: &str = "/sys/devices/system/cpu/cpu1/online";

#[test]
fn a_reused_pid_is_another_process() {
    let twins = Twins::build();
    let mut first = Running::start(Command::new(&twins.alpha).args(["wait", "1000"]));
    first.read_line();
    let pid = first.child.id();
    let by_name = Live::start(&["--comm=alpha,beta", "--group-by=pid", "-F199"]);
    let by_pid = Live::start(&["--pid", &first.pid(), "-F199"]);
    first.release();
    first.child.wait().unwrap();

    // A new thread anywhere could take the pid first.
    let reuse = |_| {
        change_machine("/proc/sys/kernel/ns_last_pid", &(pid - 1).to_string());
        let mut second = Running::start(Command::new(&twins.beta).args(["wait", "1000"]));
        second.read_line();
        (second.child.id() == pid).then_some(second)
    };
    let mut second = (0..20).find_map(reuse).expect("the pid to come free");
    second.release();
    second.child.wait().unwrap();

    let (by_name, by_pid) = (by_name.finish(), by_pid.finish().folded);
    Twins::assert_no_wrong_name(&by_name);
    for name in ["alpha", "beta"] {
        assert_whole(&by_name.folded.with(&format!("{name}-{pid}")), &format!("spin_{name}"));
    }
    assert_whole(&by_pid, "spin_alpha");
    assert_eq!(by_pid.mentioning("beta").total(), 0, "{by_pid}");
}

/// Events return to a CPU at a drain, so the first second or two may go unsampled.
fn assert_cpu_1_is_sampled(live: Live) {
    succeed(Command::new("taskset").args(["-c", "1", KNOWN.path(), "split", "3500"]));
    assert_whole(&live.finish().folded, "burn");
}

#[test]
fn a_cpu_is_offline_at_the_start() {
    KNOWN.path();
    let offline = Setting::file(CPU_1, "0");
    let live = Live::start(&["--comm=known", "-F199"]);
    drop(offline);
    assert_cpu_1_is_sampled(live);
}

#[test]
fn a_cpu_is_replugged() {
    KNOWN.path();
    let live = Live::start(&["--comm=known", "-F199"]);
    drop(Setting::file(CPU_1, "0"));
    assert_cpu_1_is_sampled(live);
}

#[test]
fn throttling_is_reported() {
    KNOWN.path();
    // The kernel lowers it by itself when an emulated counter's interrupts take long.
    let _usual = Setting::sysctl("perf_event_max_sample_rate", "100000");
    let live = Live::start(&["--comm=known", "-F1999"]);
    // One sample for each of the kernel's 250 ticks a second.
    let _limit = Setting::sysctl("perf_event_max_sample_rate", "100");
    succeed(Command::new(KNOWN.path()).args(["split", "2000"]));
    let recording = live.finish();
    assert!(recording.stat("throttled") > 0, "{}", recording.stats);
    assert!(recording.stat("missed") > recording.stat("samples"), "{}", recording.stats);
    assert!(recording.stderr.contains("throttled"), "{}", recording.stderr);
}

#[test]
fn hidden_kernel_addresses_leave_user_frames_and_a_warning() {
    let _hidden = Setting::sysctl("kptr_restrict", "2");
    let recording = record(&["--", KNOWN.path(), "split", "1000"]);
    assert_whole(&recording.folded, "burn");
    assert_eq!(recording.folded.mentioning("syscall_64").total(), 0, "{}", recording.folded);
    assert!(recording.stderr.contains("kptr_restrict"), "{}", recording.stderr);
}

/// Of the CPUs that QEMU emulates, only this one counts its cycles.
#[cfg(target_arch = "aarch64")]
#[test]
fn cycles_give_the_shares_by_frequency_and_by_period() {
    for pace in ["--frequency=499", "--period=100000"] {
        let folded = record(&["-e", "cycles", pace, "--", KNOWN.path(), "split", "2000"])
            .folded
            .with("burn");
        assert!(folded.total() >= 300, "{folded}");
        folded.assert_at_least(99.0, "known;_start;*;main;*;burn");
        for (function, share) in [("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)] {
            assert_near(folded.percent(function), share, 250.0 / (folded.total() as f64).sqrt());
        }
    }
}

/// The emulated POWER has counters that open, and never overflow.
#[cfg(target_arch = "x86_64")]
#[test]
fn no_hardware_counters() {
    let mut cycles = profiler();
    cycles.args(["-e", "cycles"]);
    assert_refused(cycles, &["cycles", "cpu-clock"]);
}
