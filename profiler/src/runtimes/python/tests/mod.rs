//! Checks against the interpreters themselves.

mod compiled;
mod files;

use std::process::Command;

/// Debian's, and those that `cargo xtask test` installed.
fn interpreters() -> Vec<String> {
    let paths = std::env::var("PROFILER_PYTHONS").unwrap_or_else(|_| "/usr/bin/python3".into());
    paths.split(':').map(str::to_owned).collect()
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
