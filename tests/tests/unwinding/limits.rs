//! Depth, and walks that cannot go on.

use profiler_tests::{Workload, bound, record};

use crate::assert_whole;

#[test]
fn five_hundred_frames_are_whole_and_counted_in_the_kernel() {
    let recording = record(&["--", Workload::known().path(), "deep", "4000", "500"]);
    assert!(recording.stat_percent("whole") >= 99.9, "{}", recording.stats);
    assert!(
        recording.stat_percent("counted_in_kernel") >= bound(98.0, 80.0),
        "{}",
        recording.stats
    );
    let chain = format!("known;_start;*;main;{}burn", "descend;".repeat(500));
    recording.folded.with("burn").assert_at_least(100.0, &chain);
}

#[test]
fn a_thousand_and_twenty_four_frames_are_whole() {
    let recording = record(&["--", Workload::known().path(), "deep", "300", "1019"]);
    assert_whole(&recording, 95.0, &format!("_start;*;main;{}burn", "descend;".repeat(1019)));
}

#[test]
fn five_thousand_frames_keep_the_innermost() {
    let recording = record(&["--", Workload::known().path(), "deep", "500", "5000"]);
    let burning = recording.folded.with("burn");
    // An emulator can fill the ring of copies before the first walk is done.
    burning.assert_at_least(bound(100.0, 95.0), "known;[truncated: too deep];descend");
    let too_deep = burning.with("[truncated: too deep]");
    too_deep.assert_at_least(100.0, &format!("{}burn", "descend;".repeat(1024)));
    assert!(recording.stderr.contains("too deep"), "{}", recording.stderr);
}

/// On arm64, musl keeps frame pointers.
#[cfg(target_arch = "x86_64")]
#[test]
fn code_with_neither_rules_nor_frame_pointers() {
    let shapes = Workload::build("shapes.c", |source, output| {
        let mut gcc = std::process::Command::new("musl-gcc");
        gcc.args(["-O2", "-static"]).arg(source).arg("-o").arg(output);
        gcc
    });
    let comparing = record(&["--", shapes.path(), "400", "sorting"]).folded.with("compare");
    comparing.assert_at_least(100.0, "shapes;[truncated: no unwind rules];*;compare");
    // The frame in libc that called it, and nothing made up beyond.
    assert!(crate::user_frames(&comparing).all(|frames| frames.len() == 4), "{comparing}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_process() {
    let recording = record(&["--", Workload::c("known.c", &["-m32"]).path(), "split", "400"]);
    recording.folded.assert_at_least(90.0, "known;[truncated: 32-bit process];burn");
}

#[test]
fn a_corrupt_stack() {
    let millis = bound("400", "3000");
    let recording = record(&["--", Workload::c("shapes.c", &[]).path(), millis, "corrupt"]);
    recording
        .folded
        .with("burn")
        .assert_at_least(100.0, "shapes;[truncated: corrupt stack];corrupt;burn");
    assert!(recording.stat_percent("counted_in_kernel") > bound(90.0, 50.0), "{}", recording.stats);
}

/// On the other CPUs such code leaves the chain alone, so its frames are skipped with no mark.
#[cfg(target_arch = "x86_64")]
#[test]
fn frame_pointers_alone_are_marked_where_there_are_none() {
    let known = Workload::c("known.c", &["-fomit-frame-pointer"]);
    let recording = record(&["--unwind", "fp", "--", known.path(), "deep", "300", "5"]);
    recording.folded.with("burn").assert_at_least(100.0, "known;[truncated: no frame pointer]");
}
