//! Real toolchains and runtimes.

use std::process::Command;

use profiler_tests::{Recording, Workload, bound, by_cpu, record};

use crate::assert_whole;

fn go(source: &str, flags: &[&str]) -> Recording {
    let program = Workload::build(source, |source, output| {
        let mut go = Command::new("go");
        go.arg("build").args(flags).arg("-o").arg(output).arg(source);
        go
    });
    record(&["--", program.path()])
}

#[test]
fn go_with_a_leaf_that_has_no_frame() {
    for flags in [&[][..], &["-ldflags=-s -w"], &["-buildmode=pie"]] {
        let recording = go("chain.go", flags);
        // With a link register, such a leaf is marked as truncated while Go preempts it, which
        // starts as its signal handler returns.
        let is_preempting = |it: &String| it == "runtime.asyncPreempt" || it.contains("sigreturn");
        let is_judged =
            |frames: &[String]| cfg!(target_arch = "x86_64") || !frames.iter().any(is_preempting);
        let leaf = recording.folded.with("main.leaf").filter(is_judged);
        leaf.assert_at_least(100.0, "main.outer;main.leaf");
        assert_whole(&recording, 90.0, "runtime.main;main.main;main.outer;main.leaf");
        assert!(
            recording.stat_percent("whole") >= bound(98.0, 90.0),
            "{}",
            recording.folded.mentioning("[truncated")
        );
    }
}

#[test]
fn go_calling_c_on_another_stack() {
    // Only on x86-64 does Debian's Go leave a link from C's stack to the goroutine's.
    let short = "runtime.asmcgocall;in_c;leaf";
    let chain = by_cpu("runtime.main;main.main;main.outer;*;in_c;leaf", short, short);
    let recording = go("chain_cgo.go", &[]);
    recording.folded.with("leaf").assert_at_least(98.0, chain);
    if cfg!(target_arch = "powerpc64") {
        recording.folded.with("leaf").assert_at_least(98.0, "[truncated: no frame pointer]");
    } else {
        // Go's own threads take the rest. In an emulator, whose CPUs take turns, they spin for long.
        assert_whole(&recording, bound(60.0, 25.0), chain);
    }
}

/// The guests of other CPUs have no Rust.
#[cfg(target_arch = "x86_64")]
#[test]
fn rustc() {
    use profiler_tests::{profiler, record_with, workloads_dir};
    let dir = tempfile::tempdir().unwrap();
    let mut in_dir = profiler();
    in_dir.current_dir(&dir);
    let source = workloads_dir().join("generics.rs");
    let recording =
        record_with(in_dir, &["--", "rustc", "-O", "--edition=2024", source.to_str().unwrap()]);
    assert!(recording.stat("samples") > 300, "{}", recording.stats);
    assert!(
        recording.stat_percent("whole") >= 99.0,
        "{}",
        recording.folded.mentioning("[truncated")
    );
    assert!(recording.folded.whole().mentioning("rustc_interface").total() > 50);
    assert!(recording.folded.whole().mentioning("llvm::").total() > 50);
}

#[test]
fn debians_python() {
    let round = "json.loads(json.dumps([{'a': i} for i in range(30000)]))";
    let script = &format!("import json\nfor _ in range({}): {round}", bound(40, 8));
    // With script frames, those of its first milliseconds would be marked as missing.
    let recording = record(&["--frames=native", "--", "/usr/bin/python3", "-c", script]);
    assert!(
        recording.stat_percent("whole") >= 99.5,
        "{}",
        recording.folded.mentioning("[truncated")
    );
    // Only the build for x86-64 has a symbol for `_start`.
    let root = by_cpu("_start", "__libc_start_main", "__libc_start_main");
    assert_whole(&recording, 90.0, &format!("{root};*;Py_BytesMain"));
}
