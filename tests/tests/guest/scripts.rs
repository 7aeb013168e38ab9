//! The programs that walk Ruby's, PHP's and Perl's frames pass this kernel's verifier, and walk.

use std::process::Command;

use profiler_tests::script_stacks::outline;
use profiler_tests::{Running, assert_within_budget, record};

#[track_caller]
fn assert_walks(program: &str, args: &[&str], chain: &str) {
    let mut target = Running::start(Command::new(program).args(args));
    target.read_line();
    // How soon the process is recognised depends on the emulator's speed.
    let shows_chain = |duration| {
        let recording = record(&["--no-inline", duration, "--pid", &target.pid()]);
        eprintln!("{duration}: {}{}", recording.stderr, recording.folded);
        outline(&recording.folded.whole().with("_start")).with(chain).total() >= 5
    };
    assert!(["-d2", "-d8", "-d32"].into_iter().any(shows_chain), "{chain}");
    assert_within_budget(&[&["--mode=wall", "--pid"]], &target.pid(), |names| {
        let is_walk = |name: &&&str| ["ruby", "php", "perl"].iter().any(|it| name.starts_with(it));
        names.iter().filter(is_walk).count() == 2
    });
}

#[test]
fn ruby() {
    let program = "def spin = (1 while true); puts; $stdout.flush; [1].each { spin }";
    let chain = "<main>;Array#each;block in <main>;Object#spin";
    assert_walks("ruby", &["--disable-gems", "-e", program], chain);
}

#[test]
fn php() {
    let program = r#"function spin() { for (;;); } echo "\n"; array_map('spin', [1]);"#;
    assert_walks("php", &["-n", "-r", program], "array_map;spin");
}

#[test]
fn perl() {
    let program = r#"sub spin { 1 while 1 } $| = 1; print "\n"; spin()"#;
    assert_walks("perl", &["-e", program], "<main>;main::spin");
}
