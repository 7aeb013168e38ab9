//! Runs the profiler.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::Folded;

/// `$PROFILER_BIN`, or the binary that cargo built beside this test.
pub fn profiler_path() -> PathBuf {
    let beside_test =
        || std::env::current_exe().unwrap().parent().unwrap().with_file_name("profiler");
    let path = std::env::var_os("PROFILER_BIN").map_or_else(beside_test, PathBuf::from);
    assert!(path.exists(), "{} is not built; run `cargo xtask test`", path.display());
    path
}

/// The profiler, in an environment that does not change what it does.
pub fn profiler() -> Command {
    let mut command = Command::new(profiler_path());
    for name in ["SUDO_UID", "SUDO_GID", "SUDO_USER", "DEBUGINFOD_URLS"] {
        command.env_remove(name);
    }
    command
}

/// Runs `command` to its end, and asserts that it succeeded.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, stderr(&output));
    output
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub struct Recording {
    pub folded: Folded,
    pub stats: serde_json::Value,
    pub stdout: String,
    pub stderr: String,
}

/// Records with `args`, and checks that the accounting balances.
#[track_caller]
pub fn record(args: &[&str]) -> Recording {
    record_with(profiler(), args)
}

/// As [`record`], where `command` ends in the profiler: under `unshare`, say.
#[track_caller]
pub fn record_with(mut command: Command, args: &[&str]) -> Recording {
    let dir = tempfile::tempdir().unwrap();
    let output = succeed(command.args(Recording::output_args(dir.path())).args(args));
    Recording::read(dir.path(), &output)
}

impl Recording {
    /// The flags that make the profiler write what [`Self::read`] reads.
    pub fn output_args(dir: &Path) -> [PathBuf; 4] {
        ["-o".into(), dir.join("out.folded"), "--stats".into(), dir.join("stats.json")]
    }

    #[track_caller]
    pub fn read(dir: &Path, output: &Output) -> Self {
        let text = |name| std::fs::read_to_string(dir.join(name)).unwrap();
        let recording = Self {
            folded: Folded::parse(&text("out.folded")),
            stats: serde_json::from_str(&text("stats.json")).unwrap(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: stderr(output),
        };
        let [samples, whole, truncated, lost] =
            ["samples", "whole", "truncated", "lost"].map(|key| recording.stat(key));
        assert_eq!(samples, whole + truncated + lost, "{}", recording.stats);
        assert_eq!(samples, recording.stat("admitted"), "{}", recording.stats);
        if recording.stats["mode"] == "cpu" {
            assert_eq!(samples, recording.folded.total(), "{}", recording.stats);
            assert_eq!(whole, recording.folded.whole().total(), "{}", recording.stats);
        }
        recording
    }

    #[track_caller]
    pub fn stat(&self, key: &str) -> u64 {
        self.stats[key].as_u64().unwrap_or_else(|| panic!("no {key} in {}", self.stats))
    }

    /// A figure from `--stats`, as a percentage of the samples.
    #[track_caller]
    pub fn stat_percent(&self, key: &str) -> f64 {
        assert!(self.stat("samples") > 0, "no samples: {}", self.stderr);
        100.0 * self.stat(key) as f64 / self.stat("samples") as f64
    }
}
