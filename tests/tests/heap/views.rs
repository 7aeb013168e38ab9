//! Each view shows bytes as bytes, and what is held as a level.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use profiler_tests::{Folded, Running, profiler, succeed};
use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

fn folded(args: &[&str]) -> Folded {
    Folded::parse(&output(&[&["report", "--format=folded"], args].concat()))
}

#[track_caller]
fn assert_has_row(table: &str, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    assert!(table.lines().any(has_all), "no row has {words:?}:\n{table}");
}

#[test]
fn a_saved_profile_in_report_diff_and_pprof() {
    let (program, saved, other) = (blocks(), Saved::new(), Saved::new());
    let recording = saved.attach(&[], program.start(&["cache"]));
    assert_has_row(&recording.stderr, &["Allocated 1.29 GiB", "72 MiB", "still held"]);
    let path = saved.path();
    let table = output(&["report", &path]);
    assert_has_row(&table, &["# Heap in use"]);
    assert_has_row(&table, &["55.56%", " leak ", "40 MiB"]);
    assert_has_row(
        &output(&["report", &path, "--sample-type=alloc_space"]),
        &["cache_entry", "1.25 GiB"],
    );
    assert_has_row(&output(&["report", &path, "--format=svg"]), &["leak", "40 MiB, 55.56%"]);

    // A copy keeps all four sample types, and the timeline.
    output(&["report", &path, "-o", &other.path()]);
    assert_eq!(other.read("alloc_objects").total(), 33 * 40);
    let since =
        ["--since", &format!("+{}s", recording.stats["duration_seconds"].as_f64().unwrap() / 2.0)];
    let [early, late] = ["--until", "--since"].map(|end| folded(&[&other.path(), end, since[1]]));
    // The halves can meet in the middle of a step.
    assert!((31 * MIB..=32 * MIB).contains(&early.with("cache_entry").total()), "{early}");
    assert!(late.with("cache_entry").total() <= MIB, "a cache gains nothing:\n{late}");
    assert!(late.with("leak").total() > 0 && early.with("leak").total() > 0, "{early}{late}");
    assert_eq!(early.with("leak").total() + late.with("leak").total(), 40 * MIB);

    for (sample_type, row) in
        [("inuse_space", ["40MB", "leak"]), ("alloc_space", ["1280MB", "cache_entry"])]
    {
        let mut pprof = Command::new("go");
        pprof.args(["tool", "pprof", "-top", "-unit=MB", "-sample_index", sample_type, &path]);
        assert_has_row(&String::from_utf8(succeed(&mut pprof).stdout).unwrap(), &row);
    }

    other.attach(&[], program.start(&["threads"]));
    let diff = output(&["diff", "--by=time", &other.path(), &path]);
    assert_has_row(&diff, &["16 MiB", "72 MiB"]);
}

#[test]
fn top_shows_what_is_held_long_after_it_was_allocated() {
    let program = blocks();
    let mut target = ready(program.start(&["threads"]));
    let mut command = profiler();
    command.args(["top", "--mode=heap", "--interval=100ms", "-d60", "-p", &target.pid()]);
    let mut top = Running::start(&mut command);
    top.read_line();
    work(&mut target);
    let is_held = |line: &String| line.contains(" produce ") && line.ends_with(" 16 MiB");
    assert_eq!(std::iter::repeat_with(|| top.read_line()).filter(is_held).take(5).count(), 5);
}

#[test]
fn the_agent_s_windows_merge_into_a_level_and_not_a_sum() {
    let (program, saved) = (blocks(), Saved::new());
    let mut target = ready(program.start(&["cache"]));
    let folder = saved.0.path().to_str().unwrap();
    let mut command = profiler();
    command.args([
        "agent",
        "--mode=heap",
        "--interval=300ms",
        "--dir",
        folder,
        "-p",
        &target.pid(),
    ]);
    let mut agent = Running::start(command.stderr(Stdio::piped()));
    let mut log = BufReader::new(agent.child.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("recording a window")));
    work(&mut target);
    kill_process(Pid::from_child(&agent.child), Signal::INT).unwrap();
    assert!(agent.child.wait().unwrap().success());

    assert!(std::fs::read_dir(folder).unwrap().count() > 1);
    let held = folded(&[folder]);
    assert_exact(&held, "leak", 40 * MIB);
    assert_exact(&held, "cache_entry", 32 * MIB);
    assert_exact(&folded(&[folder, "--sample-type=alloc_space"]), "cache_entry", 1280 * MIB);
}
