//! What cannot be recorded gets a message with the cause and the fix.

use std::process::Command;

use profiler_tests::{Running, Workload, profiler, stderr, succeed};

use crate::support::*;

#[track_caller]
fn assert_fails(args: &[&str], code: i32, words: &[&str]) {
    let dir = tempfile::tempdir().unwrap();
    let output = profiler().current_dir(&dir).args(args).output().unwrap();
    let message = stderr(&output);
    assert_eq!(output.status.code(), Some(code), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert_eq!(message.lines().count(), 1, "{message}");
}

#[test]
fn flags_that_mean_nothing_for_the_heap() {
    let own = std::process::id().to_string();
    for (flag, word) in [
        ("-F99", "--period"),
        ("-c9999999999", "at most"),
        ("--call=read", "--focus"),
        ("--min-wait=1ms", "--mode off-cpu"),
        ("--wakers", "--mode off-cpu"),
        ("--stacks=kernel", "no kernel stack"),
    ] {
        assert_fails(&["--mode=heap", "-d1", "-p", &own, flag], 2, &[word]);
    }
    assert_fails(&["--mode=heap", "-d1"], 2, &["needs a target"]);
    assert_fails(&["--sample-type=alloc_space", "-d1", "-p", &own], 2, &["--mode heap"]);
}

#[test]
fn a_stripped_static_program() {
    let program = built("gcc", "heap/blocks.c", &["-static", "-s"]);
    let target = ready(program.start(&[]));
    let words = ["stripped", "--debug-dir", "page-faults"];
    assert_fails(&["--mode=heap", "-d1", "-p", &target.pid()], 1, &words);
    assert_fails(&["--mode=heap", "--", program.path()], 125, &words);
}

#[test]
fn go() {
    let program = Workload::build("calls/growing.go", |source, output| {
        let mut go = Command::new("go");
        go.env("CGO_ENABLED", "0").args(["build", "-o"]).arg(output).arg(source);
        go
    });
    assert_fails(&["--mode=heap", "--", program.path()], 125, &["Go's own heap", "runtime/pprof"]);
}

#[test]
fn a_jvm_has_only_its_native_memory_recorded() {
    let saved = Saved::new();
    let source = saved.0.path().join("Idle.java");
    let body = r#"System.out.println("ready"); System.in.read();"#;
    let class = format!(
        "class Idle {{ public static void main(String[] a) throws Exception {{ {body} }} }}"
    );
    std::fs::write(&source, class).unwrap();
    let target = ready(Running::start(Command::new("java").arg(source)));
    let args = ["--mode=heap", "-d0.1", "-o", &saved.path(), "-p", &target.pid()];
    let message = stderr(&succeed(profiler().args(args)));
    assert_eq!(message.matches("is a JVM").count(), 1, "{message}");
    assert!(message.contains("Flight Recorder"), "{message}");
}
