//! On a CPU where Java's and Node's frames are not read, the user is told, and native code is walked.

use std::process::Command;

use profiler_tests::{Running, record};

#[track_caller]
fn assert_native_only(command: &mut Command, runtime: &str, chain: &str) {
    let target = Running::start(command);
    let shows_chain = |duration| {
        let recording = record(&["--mode=wall", "--no-inline", duration, "--pid", &target.pid()]);
        eprintln!("{duration}: {}{}{}", recording.stderr, recording.stats, recording.folded);
        assert_eq!(recording.folded.mentioning("_[j]").total(), 0);
        let is_it = |it: &serde_json::Value| it["name"] == runtime && it["supported"] == false;
        recording.stats["runtimes"].as_array().is_some_and(|all| all.iter().any(is_it))
            && recording.folded.whole().with(chain).total() > 0
    };
    assert!(["-d3", "-d3", "-d8", "-d32"].into_iter().any(shows_chain), "{chain}");
}

#[test]
fn java() {
    let mut keytool = Command::new("/usr/lib/jvm/default-java/bin/keytool");
    let chain = "start_thread;*;[unnamed jit code]";
    assert_native_only(keytool.arg("-printcert"), "hotspot", chain);
}

#[test]
fn node() {
    let mut node = Command::new("node");
    assert_native_only(node.args(["-e", "setInterval(() => {}, 1e6)"]), "node", "_start;*;uv_run");
}
