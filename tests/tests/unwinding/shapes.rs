//! The shapes that a C stack can take.

use std::collections::BTreeSet;

use profiler_tests::{HIGH_RATE, Recording, SYSTEM_CALL_ENTRY, Workload, bound, by_cpu, record};

use crate::{assert_whole, user_frames};

fn rate_and_millis() -> (&'static str, &'static str) {
    bound((HIGH_RATE, "500"), ("499", "3000"))
}

fn shape(flags: &[&str], name: &str) -> Recording {
    let (rate, millis) = rate_and_millis();
    record(&["-F", rate, "--", Workload::c("shapes.c", flags).path(), millis, name])
}

#[track_caller]
fn assert_chain(recording: &Recording, percent: f64, chain: &str) {
    assert!(
        recording.stat_percent("whole") >= 99.5,
        "{}\n{}",
        recording.stats,
        recording.folded.mentioning("[truncated")
    );
    assert_whole(recording, percent, &format!("shapes;_start;*;main;outer;{chain}"));
}

#[test]
fn through_libc() {
    assert_chain(&shape(&[], "sorting"), 50.0, "sorting;*;compare");
}

#[test]
fn inside_a_system_call() {
    let recording = shape(&[], "system_call");
    assert_chain(&recording, 85.0, "system_call");
    assert_chain(&recording, 5.0, &format!("system_call;*;{SYSTEM_CALL_ENTRY}"));
}

#[test]
fn a_tiny_leaf_keeps_its_caller() {
    for flags in [&[][..], &["-fno-omit-frame-pointer"]] {
        let recording = shape(flags, "prologue");
        // An emulator interrupts only between blocks of code.
        assert_chain(&recording, bound(20.0, 0.1), "prologue;tiny");
        recording.folded.with("tiny").assert_at_least(100.0, "main;outer;prologue;tiny");
    }
}

#[test]
fn a_signal_handler() {
    let recording = shape(&[], "signalled");
    assert_chain(&recording, 70.0, "signalled;*;handler;burn");
    let unnamed = recording.folded.with("handler;burn").mentioning("[vdso]+");
    assert_eq!(unnamed.total(), 0, "{unnamed}");
}

#[test]
fn a_signal_on_its_way_to_a_handler() {
    let recording = shape(&[], "many_signals");
    assert_whole(&recording, 70.0, "main;outer;many_signals");
    assert_eq!(recording.folded.with("never_ran").total(), 0);
}

#[test]
fn a_signal_handler_on_an_alternate_stack() {
    let recording = shape(&[], "alternate_stack");
    assert_whole(&recording, 70.0, "main;outer;alternate_stack;signalled;*;handler;burn");
    recording.folded.whole().with("handler").assert_at_least(100.0, "_start;*;signalled;*;handler");
    assert!(recording.stat_percent("whole") > bound(85.0, 60.0), "{}", recording.stats);
}

#[test]
fn a_call_that_never_returns() {
    let recording = shape(&[], "no_return");
    assert_chain(&recording, 85.0, "no_return;forever;burn");
    assert_eq!(recording.folded.with("never_ran").total(), 0);
}

#[test]
fn plt_stubs_and_lazy_binding_by_each_linker() {
    for linker in ["bfd", "gold", "lld", "mold"] {
        let shapes = Workload::c("shapes.c", &[&format!("-fuse-ld={linker}"), "-Wl,-z,lazy"]);
        for binding in ["LD_BIND_NOT=", "LD_BIND_NOT=1"] {
            let (rate, millis) = rate_and_millis();
            let recording =
                record(&["-F", rate, "--", "env", binding, shapes.path(), millis, "through_plt"]);
            assert_chain(&recording, 85.0, "through_plt");
            let stubs = recording.folded.mentioning("@plt");
            assert_eq!(stubs.whole().total(), stubs.total(), "{linker}: {stubs}");
            assert!(stubs.total() > 0 || binding.ends_with('1'), "{linker}: {}", recording.folded);
        }
    }
}

#[test]
fn the_vdso() {
    let recording = shape(&[], "vdso");
    assert_chain(&recording, 85.0, "vdso");
    let below_libc =
        |frames: &Vec<&str>| frames.iter().rev().position(|&frame| frame == "vdso") >= Some(2);
    assert!(
        user_frames(&recording.folded.whole()).any(|frames| below_libc(&frames)),
        "{}",
        recording.folded
    );
}

#[test]
fn frames_of_odd_sizes() {
    assert_chain(&shape(&[], "with_alloca"), 85.0, "with_alloca;burn");
    assert_chain(&shape(&[], "realigned"), 85.0, "realigned;burn");
    assert_chain(
        &shape(&[], "large_frames"),
        90.0,
        "large_frames;large_frame;large_frame;large_frame;burn",
    );
}

#[test]
fn a_frame_larger_than_the_stack_copy_is_whole_from_the_first_sample() {
    let recording = shape(&[], "huge_frame");
    assert_chain(&recording, 50.0, "huge_frame;sorting;*;compare");
    assert!(recording.stats["reasons"]["beyond the stack copy"].is_null(), "{}", recording.stats);
}

#[test]
fn rules_from_debug_frame_alone() {
    assert_chain(
        &shape(&["-g", "-gz", "-fno-asynchronous-unwind-tables"], "sorting"),
        50.0,
        "sorting;*;compare",
    );
}

#[test]
fn jit_code_with_frame_pointers() {
    assert_chain(&shape(&[], "jit"), 85.0, "jit;[unnamed jit code];burn");
}

#[test]
fn a_jit_trampoline_without_one() {
    assert_chain(&shape(&[], "trampoline"), 85.0, "trampoline;[unnamed jit code];burn");
}

#[test]
fn new_threads_and_vfork() {
    let recording = shape(&[], "cloning");
    assert_chain(&recording, 3.0, "cloning");
    assert_whole(&recording, 10.0, "in_thread;burn");
}

#[test]
fn every_way_of_linking_gives_the_same_stacks() {
    let linkers = ["bfd", "gold", "lld", "mold"].map(|linker| format!("-fuse-ld={linker}"));
    let kinds =
        ["-static", "-static-pie", "-no-pie"].into_iter().chain(linkers.iter().map(String::as_str));
    // Debian's glibc for POWER has no start file for that kind.
    for flag in kinds.filter(|&flag| !(cfg!(target_arch = "powerpc64") && flag == "-static-pie")) {
        let recording = record(&["--", Workload::c("known.c", &[flag]).path(), "split", "300"]);
        let root = by_cpu("_start", "_start", "*;__libc_start_call_main");
        assert_whole(&recording, 95.0, &format!("known;{root};*;main;*;burn"));
        let burning = recording.folded.with("burn");
        let from_main = |frames: Vec<&str>| frames[frames.len() - 3..].join(";");
        let chains: BTreeSet<_> = user_frames(&burning).map(from_main).collect();
        assert_eq!(
            Vec::from_iter(chains),
            ["main;sixty;burn", "main;ten;burn", "main;thirty;burn"],
            "{flag}"
        );
    }
}
