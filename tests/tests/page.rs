//! The `html` and `svg` outputs in headless Chromium. The cases are in `profiler/page/test`.

use std::path::Path;
use std::process::Command;

use profiler_tests::{profiler_path, stderr, succeed};

#[test]
fn the_page_passes_its_browser_tests() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../profiler/page");
    let npm = |args: &[&str]| {
        let mut npm = Command::new("npm");
        npm.args(args).current_dir(&dir).env("PROFILER_BIN", profiler_path());
        npm.env_remove("SUDO_UID").env_remove("SUDO_GID").env_remove("DEBUGINFOD_URLS");
        npm
    };
    if !dir.join("node_modules").exists() {
        succeed(&mut npm(&["ci", "--no-audit", "--no-fund", "--ignore-scripts"]));
    }
    let output = npm(&["test"]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{report}\n{}", stderr(&output));
}
