//! The Pythons under test, and how a workload is started on one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;

use profiler_tests::{Folded, Recording, Running, record, succeed, workloads_dir};
use serde::Deserialize;

pub const DEBIAN: &str = "/usr/bin/python3";
pub const DEBIAN_HEADERS: &str = "-I/usr/include/python3.11";

const DESCRIBE: &str = "
import importlib.util, json, sys, sysconfig
print(json.dumps({
    'path': sys.executable,
    'prefix': sys.prefix,
    'minor': sys.version_info.minor,
    'release': sys.version.split()[0],
    'is_free_threaded': 't' in sys.abiflags,
    'is_on_musl': 'musl' in open('/proc/self/maps').read(),
    'has_ctypes': bool(importlib.util.find_spec('_ctypes')),
}))";

/// A Python, as it describes itself.
#[derive(Deserialize)]
pub struct Python {
    pub path: String,
    pub prefix: String,
    pub minor: u8,
    pub release: String,
    pub is_free_threaded: bool,
    pub is_on_musl: bool,
    pub has_ctypes: bool,
}

/// Runs `test` on every Python, also after one has failed, and names those that did.
#[track_caller]
pub fn on_each_python(test: impl Fn(&Python)) {
    let paths = std::env::var("PROFILER_PYTHONS").unwrap_or_else(|_| DEBIAN.into());
    let fails = |path: &&str| {
        eprintln!("With {path}:");
        catch_unwind(AssertUnwindSafe(|| test(&Python::at(path)))).is_err()
    };
    let failed: Vec<_> = paths.split(':').filter(fails).collect();
    assert!(failed.is_empty(), "failed with {failed:#?}");
}

impl Python {
    pub fn debian() -> Self {
        Self::at(DEBIAN)
    }

    fn at(path: &str) -> Self {
        serde_json::from_slice(&succeed(command(path).args(["-c", DESCRIBE])).stdout).unwrap()
    }

    /// Starts a workload, without waiting for it to be ready.
    pub fn spawn(&self, script: &str, args: &[&str]) -> Running {
        Running::start(command(&self.path).arg(workload(script)).args(args))
    }

    #[track_caller]
    pub fn start(&self, script: &str, args: &[&str]) -> Running {
        ready(self.spawn(script, args))
    }

    /// The stacks that are whole. Debian's musl has no unwind rules, so there every native walk
    /// stops in libc, and only the Python frames can be whole.
    pub fn whole(&self, folded: &Folded) -> Folded {
        let mut folded = folded.filter(|_| true);
        for (frames, _) in &mut folded.stacks {
            frames.retain(|frame| !(self.is_on_musl && frame == "[truncated: no unwind rules]"));
        }
        folded.whole()
    }
}

/// `program`, where the Python that it runs leaves no cache among the workloads.
pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

pub fn workload(file: &str) -> PathBuf {
    workloads_dir().join("python").join(file)
}

#[track_caller]
pub fn ready(mut target: Running) -> Running {
    let line = target.read_line();
    assert!(line.starts_with("ready"), "{line}");
    target
}

/// Records a running process and its children for a second.
#[track_caller]
pub fn attach(target: &Running, flags: &[&str]) -> Recording {
    attach_for("1", target, flags)
}

#[track_caller]
pub fn attach_for(seconds: &str, target: &Running, flags: &[&str]) -> Recording {
    record(&[&["-p", &target.pid(), "--children", "-d", seconds], flags].concat())
}
