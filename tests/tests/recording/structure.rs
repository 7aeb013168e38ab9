//! What the profiler promises of its own make-up, seen from outside.

use std::process::Command;

use profiler_tests::*;

#[test]
fn each_program_is_well_within_the_verifiers_limit() {
    assert_native_programs_within_budget();
}

#[test]
fn the_thread_that_serves_the_rings_touches_no_file() {
    let (dir, known) = (tempfile::tempdir().unwrap(), Workload::known());
    let (log, mut strace) = (dir.path().join("calls"), Command::new("strace"));
    let calls = "--trace=%file,poll,ppoll,prctl";
    strace.args(["--follow-forks", "--output-separately", "--seccomp-bpf", calls, "-o"]);
    strace.arg(&log).arg(profiler_path());
    let target = known.start(&["wall", "60000"]);
    let recording = record_with(strace, &["--mode=wall", "-d1.5", "--pid", &target.pid()]);
    assert!(recording.folded.with("main;compute").total() > 0, "{}", recording.folded);

    let logs = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
    let logs: Vec<_> = logs.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let thread = |name| logs.iter().find(|log| log.contains(&format!("PR_SET_NAME, \"{name}\"")));
    assert!(thread("unwinder").unwrap().contains("map_files"));
    // Loading comes before its first wait.
    let is_wait = |line: &&str| line.starts_with("poll(") || line.starts_with("ppoll(");
    let running: Vec<_> =
        thread("collector").unwrap().lines().skip_while(|it| !is_wait(it)).collect();
    assert!(running.iter().any(is_wait));
    let others = running.iter().filter(|line| !is_wait(line) && line.contains('('));
    assert_eq!(Vec::from_iter(others), Vec::<&&str>::new());
}
