//! The programs that walk Java's and Node's frames pass this kernel's verifier, and walk.

use std::process::Command;

use profiler_tests::{Running, assert_within_budget, record};

/// Records the runtime as it starts, which under emulation takes seconds.
#[track_caller]
fn assert_walks(command: &mut Command, chain: &str, programs: fn(&[&str]) -> bool) {
    let target = Running::start(command);
    let shows_chain = |duration| {
        let recording = record(&["--mode=wall", "--no-inline", duration, "--pid", &target.pid()]);
        eprintln!("{duration}: {}{}", recording.stderr, recording.folded);
        recording.folded.whole().with(chain).total() > 0
    };
    assert!(["-d3", "-d3", "-d8", "-d32"].into_iter().any(shows_chain), "{chain}");
    assert_within_budget(&[&["--mode=wall", "--pid"]], &target.pid(), programs);
}

#[test]
fn java() {
    // It waits for its input, and needs no compiler.
    let mut keytool = Command::new("/usr/lib/jvm/default-java/bin/keytool");
    let chain = "start_thread;*;sun.security.tools.keytool.Main.main_[j]";
    assert_walks(keytool.arg("-printcert"), chain, |names| {
        names.iter().filter(|it| it.starts_with("jvm")).count() == 2
    });
}

#[test]
fn node() {
    let program = "(function spin() { for (;;); })()";
    let chain = "_start;*;spin ([eval])_[j]";
    assert_walks(Command::new("node").args(["-e", program]), chain, |names| {
        names.iter().filter(|it| it.starts_with("v8")).count() == 2
    });
}
