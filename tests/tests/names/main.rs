//! Every frame gets its right name, or none.

mod addr2line;
mod advice;
mod dead_mount;
mod debug_files;
mod debuginfod;
mod everywhere;
mod hostile;
mod images;
mod jit;
mod languages;
mod manglings;
mod sectionless;
mod symbols;

use std::path::Path;
use std::process::Command;

use profiler_tests::{Folded, Recording, Running, Workload, record, succeed};

const NAMED: &str = "main;exported;outer";
const INLINED: &str = "main;exported;outer;inner_[i]";

/// The least share, in percent, of a workload's samples that are in its hot loop.
const MOST: f64 = 85.0;

fn spin(flags: &[&str]) -> Workload {
    Workload::c("names/spin.c", &[&["-fno-toplevel-reorder"], flags].concat())
}

/// Runs `script` in `dir`, and gives what it printed.
#[track_caller]
fn shell(dir: &Path, script: &str) -> String {
    let output = succeed(Command::new("bash").args(["-euc", script]).current_dir(dir));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Records 200 ms of a build of `spin.c`.
#[track_caller]
fn record_spin(workload: &Workload, flags: &[&str]) -> Recording {
    record(&[flags, &["--", workload.path(), "200"]].concat())
}

/// Records a process that spins until it is dropped.
#[track_caller]
fn record_running(process: &Running) -> Folded {
    record(&["-d", "0.5", "--pid", &process.pid()]).folded
}

#[track_caller]
fn start_ready(command: &mut Command) -> Running {
    let mut running = Running::start(command);
    assert_eq!(running.read_line(), "ready");
    running
}

#[track_caller]
fn assert_no_frame(folded: &Folded, text: &str) {
    let found = folded.mentioning(text);
    assert!(folded.total() > 0, "no samples");
    assert_eq!(found.total(), 0, "{text} is in:\n{found}");
}

/// Asserts that most samples have a frame that contains `text`.
#[track_caller]
fn assert_mostly_mentions(folded: &Folded, text: &str) {
    let share = 100.0 * folded.mentioning(text).total() as f64 / folded.total() as f64;
    assert!(share >= MOST, "{text} is in {share:.1}% of:\n{folded}");
}

/// The number of the line in a workload's source that contains `text`.
fn line_of(source: &str, text: &str) -> usize {
    let source = std::fs::read_to_string(profiler_tests::workloads_dir().join(source)).unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() + 1
}
