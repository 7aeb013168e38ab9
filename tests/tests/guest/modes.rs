//! Each mode's programs pass this kernel's verifier and give the right stacks.

use std::process::Command;

use profiler_tests::*;

use crate::KNOWN;

#[test]
fn each_program_is_well_within_the_verifiers_limit() {
    assert_native_programs_within_budget();
}

#[test]
fn cpu() {
    let folded = record(&["--", KNOWN.path(), "split", "2000"]).folded.with("burn");
    folded.assert_at_least(99.0, "known;_start;*;main;*;burn");
    for (function, share) in [("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)] {
        // Five standard deviations.
        assert_near(folded.percent(function), share, 250.0 / (folded.total() as f64).sqrt());
    }
}

#[test]
fn deep_stacks_are_counted_in_the_kernel() {
    let chain = format!("_start;*;main;{}burn", "descend;".repeat(500));
    // How soon the cache is filled depends on the emulator's speed.
    let mostly_in_kernel = |millis| {
        let recording = record(&["-F49", "--", KNOWN.path(), "deep", millis, "500"]);
        let in_burn = recording.folded.with("burn");
        in_burn.assert_at_least(98.0, &chain);
        recording.stat("counted_in_kernel") > in_burn.total() / 2
    };
    assert!(["2000", "8000", "32000"].into_iter().any(mostly_in_kernel));
}

/// These rest on the kernel's signal frame, its saved registers and its vDSO.
#[test]
fn stacks_through_signals_system_calls_and_the_vdso() {
    let shapes = Workload::c(
        "shapes.c",
        if cfg!(target_arch = "aarch64") { &["-mbranch-protection=standard"] } else { &[] },
    );
    for (shape, function, chain) in [
        ("signalled", "handler", "signalled;*;handler"),
        ("system_call", &*format!("system_call;*;{SYSTEM_CALL_ENTRY}"), "system_call"),
        ("vdso", "vdso", "vdso"),
    ] {
        let recording = record(&["--no-inline", "-F199", "--", shapes.path(), "1500", shape]);
        assert!(recording.stat_percent("whole") > 90.0, "{shape}: {}", recording.stats);
        let inside = recording.folded.with(function);
        assert!(inside.total() >= 5, "too little of {function}:\n{}", recording.folded);
        inside.assert_at_least(95.0, &format!("_start;*;main;outer;{chain}"));
    }
}

#[test]
fn debians_own_programs_are_whole() {
    let hashing = "my %seen; $seen{$_ % 1000} .= $_ for 1..1000000";
    let packing = "head -c 1000000 /usr/bin/perl | xz >/dev/null";
    for (name, command) in [("perl", ["perl", "-e", hashing]), ("xz", ["sh", "-c", packing])] {
        let folded =
            record(&[&["--frames=native", "--no-inline", "-F499", "--"][..], &command].concat())
                .folded
                .with(name);
        assert!(folded.total() >= 100, "{folded}");
        assert!(
            folded.whole().total() * 100 >= folded.total() * 99,
            "{}",
            folded.mentioning("[truncated")
        );
    }
}

#[test]
fn off_cpu() {
    let recording = record(&["--mode=off-cpu", "--", Workload::c("waits.c", &[]).path(), "naps"]);
    let (folded, by_its_clock) = (recording.folded, recording.stdout.trim().parse().unwrap());
    assert!(folded.with("_start;*;main;nap;*;[sleeping]").total() > 900_000, "{folded}");
    // Its clock also counts the way into each sleep and out again, which is slow here.
    assert_near(folded.with("_start;*;main;nap").total() as f64, by_its_clock, by_its_clock / 5.0);
}

#[test]
fn wall_shows_a_thread_that_never_wakes() {
    let target = KNOWN.start(&["wall", "600000"]);
    let threads = || std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap().count();
    while threads() < 2 {
        std::thread::yield_now();
    }
    let folded = record(&["--mode=wall", "-d2", "--pid", &target.pid()]).folded;
    assert!(folded.with("stuck;*;[sleeping]").total() > 1_900_000, "{folded}");
    assert!(folded.with("_start;*;main;nap;*;[sleeping]").total() > 200_000, "{folded}");
    assert!(folded.with("main;compute;burn").total() > 0, "{folded}");
}

/// These kernels have no tracepoint where a thread resumes, so the walk is made as its call returns.
#[test]
fn a_long_wait_in_a_storm_has_its_stack() {
    // An emulator spends a millisecond of each pause on the CPU, so these are longer than usual.
    let clocks = Workload::c("clocks.c", &[]);
    let recording = record(&["--mode=off-cpu", "--", clocks.path(), "rally", "3000", "12"]);
    let paused: f64 = recording.stdout.split_whitespace().last().unwrap().parse().unwrap();
    assert_near(recording.folded.with("play;take_a_breath").total() as f64, paused, paused / 4.0);
}

#[test]
fn lock_shows_a_futex_wait() {
    let folded = record(&["--mode=lock", "--", KNOWN.path(), "wall", "1000"]).folded;
    assert!(folded.with("stuck").mentioning("[futex").total() > 700_000, "{folded}");
}

#[test]
fn lock_on_the_whole_machine_under_heavy_contention() {
    let contend = r#"while perf bench sched messaging --thread --pipe -g 2 -l 50; do :; done"#;
    // Whatever is in the namespace dies with its first process.
    let unshare = ["--pid", "--kill-child", "sh", "-c", contend];
    let mut load = Running::start(Command::new("unshare").args(unshare));
    for buffers in ["--buffer-size=16M", "--buffer-size=64K"] {
        let recording = record(&["--mode=lock", "--no-inline", "-d3", buffers]);
        let is_kernel_lock = |frames: &[String]| {
            frames.last().is_some_and(|leaf| leaf.starts_with('[') && !leaf.starts_with("[futex"))
        };
        let locks = recording.folded.filter(is_kernel_lock);
        // On POWER, no copy of a stack fits in the smallest buffers.
        let is_too_small = cfg!(target_arch = "powerpc64") && buffers.ends_with("64K");
        assert!(
            if is_too_small { locks } else { locks.whole() }.total() > 0,
            "{}",
            recording.stats
        );
    }
    assert!(load.child.try_wait().unwrap().is_none(), "the load has ended");
}

/// Only a kernel built with `CONFIG_KALLSYMS_ALL`, as most of Debian's are, has names for its variables.
#[test]
fn lock_names_a_lock_that_has_a_symbol() {
    let forks = "for cpu in 0 1; do (for _ in $(seq 400); do (:); done) & done; wait";
    let folded = record(&["--mode=lock", "--no-inline", "--", "sh", "-c", forks]).folded;
    let is_named = |frames: &[String]| {
        frames.last().is_some_and(|leaf| leaf.starts_with('[') && leaf.ends_with("_lock]"))
    };
    let has_symbol =
        std::fs::read_to_string("/proc/kallsyms").unwrap().contains(" tasklist_lock\n");
    assert!(folded.mentioning("[rwlock").total() > 0, "{folded}");
    assert_eq!(folded.filter(is_named).total() > 0, has_symbol, "{folded}");
}

#[test]
fn page_faults() {
    // Less than a huge page.
    let pages = (1 << 20) / rustix::param::page_size();
    let size = format!("bs={}", pages * rustix::param::page_size());
    let touch = ["dd", "if=/dev/zero", "of=/dev/null", &size, "count=1"];
    let recording = record(&[&["-e", "page-faults", "-c1", "--"], &touch[..]].concat());
    assert_near(recording.folded.mentioning("vfs_read").total() as f64, pages as f64, 3.0);
}

/// Only a guest is sure to have an idle CPU.
#[test]
fn idle_cpus_only_on_request() {
    let idle =
        |flags: &[&str]| record(&[flags, &["--comm", "no such name", "-d", "1"]].concat()).folded;
    assert_eq!(idle(&[]).total(), 0);
    idle(&["--idle"]).assert_at_least(100.0, "[idle]");
}
