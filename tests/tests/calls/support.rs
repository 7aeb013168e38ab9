//! Workloads, ways to record them, and assertions that show what was recorded.

use std::process::Command;

use profiler_tests::{Announced, Folded, Recording, Running, Workload, profiler, record, succeed};
use tempfile::TempDir;

use crate::truth::Truth;

pub fn latency() -> Workload {
    Workload::c("calls/latency.c", &["-g"])
}

pub fn locks() -> Workload {
    Workload::c("calls/locks.c", &[])
}

pub fn hits() -> Workload {
    Workload::c("calls/hits.c", &[])
}

pub fn growing() -> Workload {
    Workload::build("calls/growing.go", |source, output| {
        let mut go = Command::new("go");
        go.args(["build", "-o"]).arg(output).arg(source);
        go
    })
}

/// The temporary folder may be in memory, where a write never waits.
pub fn folder_on_disk() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

#[track_caller]
pub fn ready(mut target: Running) -> Running {
    assert_eq!(target.read_line(), "ready");
    target
}

/// Records `workload` as the profiler's command.
#[track_caller]
pub fn launch(flags: &[&str], workload: &Workload, args: &[&str]) -> (Recording, Truth) {
    let recording = record(&[flags, &["--", workload.path()], args].concat());
    let truth = Truth::of(&recording);
    (recording, truth)
}

pub fn start_recording(flags: &[&str], target: &Running) -> Announced {
    Announced::start(&[flags, &["-d", "60", "--pid", &target.pid()]].concat())
}

/// Records a workload that is already running, from when it is ready until it exits.
#[track_caller]
pub fn attach(flags: &[&str], target: Running) -> (Recording, Truth) {
    let mut target = ready(target);
    let live = start_recording(flags, &target);
    let truth = Truth::run(&mut target);
    (live.finish(0), truth)
}

/// A place for a saved profile.
pub struct Saved {
    pub path: String,
    _dir: TempDir,
}

impl Saved {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { path: dir.path().join("saved.pb.gz").to_str().unwrap().to_owned(), _dir: dir }
    }

    #[track_caller]
    pub fn report(&self, flags: &[&str]) -> String {
        String::from_utf8(succeed(profiler().args(["report", &self.path]).args(flags)).stdout)
            .unwrap()
    }

    #[track_caller]
    pub fn folded(&self, flags: &[&str]) -> Folded {
        Folded::parse(&self.report(&[flags, &["-o", "-", "--format", "folded"]].concat()))
    }
}

pub fn show(recording: &Recording) -> String {
    format!("{}{}\n{}", recording.stderr, recording.stats, recording.folded)
}

#[track_caller]
pub fn call_stat(recording: &Recording, name: &str, key: &str) -> f64 {
    let value = recording.stats["calls"][name][key].as_f64();
    value.unwrap_or_else(|| panic!("no {key} for {name}\n{}", show(recording)))
}

#[track_caller]
pub fn assert_calls(recording: &Recording, name: &str, count: u32) {
    assert_eq!(call_stat(recording, name, "count"), f64::from(count), "{}", show(recording));
}

#[track_caller]
pub fn assert_between(folded: &Folded, chain: &str, least: f64, most: f64) {
    let actual = folded.with(chain).total() as f64;
    assert!(
        (least..=most).contains(&actual),
        "{chain} has {actual}, not {least:.0} to {most:.0}, of {}:\n{folded}",
        folded.total()
    );
}

/// Asserts that the stacks which hold `chain` come to `expected`, within 10%.
#[track_caller]
pub fn assert_about(folded: &Folded, chain: &str, expected: f64) {
    assert_between(folded, chain, 0.9 * expected, 1.1 * expected);
}

/// Asserts that no frame contains `text`.
#[track_caller]
pub fn assert_absent(folded: &Folded, text: &str) {
    let found = folded.mentioning(text);
    assert_eq!(found.total(), 0, "{text} is there:\n{found}");
}
