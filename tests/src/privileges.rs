//! Runs programs as other users, with chosen capabilities.

use std::process::Command;

use tempfile::TempDir;

use crate::{profiler_path, succeed};

/// The least set that docs/security.md gives, as `setpriv` names them.
pub const LEAST_CAPABILITIES: [&str; 6] =
    ["bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore", "syslog"];

/// `setpriv`, to be followed by a program, in an empty environment.
pub fn as_user(uid: u32, capabilities: &[&str]) -> Command {
    let set: String = capabilities.iter().map(|name| format!(",+{name}")).collect();
    let mut setpriv = Command::new("setpriv");
    setpriv.args([format!("--reuid={uid}"), format!("--regid={uid}"), "--clear-groups".into()]);
    setpriv.args([format!("--inh-caps=-all{set}"), format!("--ambient-caps=-all{set}")]);
    setpriv.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").current_dir("/tmp");
    setpriv
}

/// A copy of the profiler that any user can run, wherever the checkout is.
pub struct PublicProfiler(TempDir);

impl PublicProfiler {
    pub fn install() -> Self {
        let dir = tempfile::tempdir().unwrap();
        succeed(Command::new("install").arg(profiler_path()).arg(dir.path().join("profiler")));
        succeed(Command::new("chmod").arg("755").arg(dir.path()));
        Self(dir)
    }

    pub fn path(&self) -> std::path::PathBuf {
        self.0.path().join("profiler")
    }

    /// As `nobody`, behind `wrapper`: a program with its arguments, or nothing.
    pub fn command(&self, capabilities: &[&str], wrapper: &[&str]) -> Command {
        let mut command = as_user(65534, capabilities);
        command.args(wrapper).arg(self.path());
        command
    }
}

/// Asserts that a recording is refused in a few lines that hold each of `words`.
#[track_caller]
pub fn assert_refused(mut profiler: Command, words: &[&str]) {
    let output = profiler.args(["-d", "0.1", "-o", "-", "--format", "folded"]).output().unwrap();
    let message = crate::stderr(&output);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.lines().count() <= 3 && output.stdout.is_empty(), "{message}");
    for word in words {
        assert!(message.contains(word), "no {word:?} in: {message}");
    }
}
