//! Workloads, and recordings that can be read as each sample type.

use std::process::Command;

use profiler_tests::{Announced, Folded, Recording, Running, Workload, profiler, record, succeed};
use rustix::process::Signal;
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;

pub fn blocks() -> Workload {
    built("gcc", "heap/blocks.c", &[])
}

pub fn built(compiler: &str, source: &str, flags: &[&str]) -> Workload {
    Workload::build(source, |source, output| {
        let mut command = Command::new(compiler);
        command.args(["-O2", "-fno-builtin", "-pthread"]).arg(source).args(flags);
        command.arg("-o").arg(output);
        command
    })
}

#[track_caller]
pub fn ready(mut target: Running) -> Running {
    assert_eq!(target.read_line(), "ready");
    target
}

/// Has a target that is ready do its work.
#[track_caller]
pub fn work(target: &mut Running) {
    target.release();
    assert_eq!(target.read_line(), "done");
}

/// A folder with a saved profile.
pub struct Saved(pub TempDir);

impl Saved {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> String {
        self.0.path().join("heap.pb.gz").to_str().unwrap().to_owned()
    }

    pub fn start(&self, flags: &[&str], target: &Running) -> Announced {
        Announced::start(
            &[&["--mode=heap", "-o", &self.path(), "-p", &target.pid()], flags].concat(),
        )
    }

    /// Records a running workload while it does its work.
    #[track_caller]
    pub fn attach(&self, flags: &[&str], target: Running) -> Recording {
        let mut target = ready(target);
        let live = self.start(flags, &target);
        work(&mut target);
        stop(live)
    }

    #[track_caller]
    pub fn launch(&self, flags: &[&str], command: &[&str]) -> Recording {
        record(&[&["--mode=heap", "-o", &self.path()], flags, &["--"], command].concat())
    }

    #[track_caller]
    pub fn read(&self, sample_type: &str) -> Folded {
        Folded::parse(&output(&[
            "report",
            &self.path(),
            "--format=folded",
            "--sample-type",
            sample_type,
        ]))
    }
}

#[track_caller]
pub fn stop(live: Announced) -> Recording {
    live.signal(Signal::INT);
    live.finish(0)
}

#[track_caller]
pub fn output(args: &[&str]) -> String {
    String::from_utf8(succeed(profiler().args(args)).stdout).unwrap()
}

#[track_caller]
pub fn assert_within(percent: u64, folded: &Folded, chain: &str, expected: u64) {
    let actual = folded.with(chain).total();
    assert!(
        actual.abs_diff(expected) * 100 <= expected * percent,
        "{chain}: {actual} is not within {percent}% of {expected}:\n{folded}"
    );
}

#[track_caller]
pub fn assert_exact(folded: &Folded, chain: &str, expected: u64) {
    assert_within(0, folded, chain, expected);
}

/// For a workload that leaked 100 MiB, and allocated and freed 1,000.
#[track_caller]
pub fn assert_leak_found(recording: &Recording, saved: &Saved, [leak, harmless]: [&str; 2]) {
    assert_within(10, &recording.folded, leak, 100 * MIB);
    recording.folded.assert_at_least(95.0, leak);
    assert_exact(&recording.folded, harmless, 0);
    let allocated = saved.read("alloc_space");
    assert_within(10, &allocated, leak, 100 * MIB);
    assert_within(5, &allocated, harmless, 1000 * MIB);
}
