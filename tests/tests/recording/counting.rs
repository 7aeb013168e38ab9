//! Every sample is counted, or accounted for.

use profiler_tests::{HIGH_RATE, Workload, assert_near, profiler, record, stderr, succeed};

use crate::{assert_split, known_with_frame_pointers};

#[test]
fn many_distinct_stacks_then_one_hot_function() {
    let known = known_with_frame_pointers();
    let script = r#""$0" maze 6400 24 40; "$0" deep 1600 1"#;
    let recording = record(&["-F", HIGH_RATE, "--", "sh", "-c", script, known.path()]);
    assert_eq!(recording.stat("lost"), 0, "{}", recording.stats);
    assert!(recording.folded.stacks.len() > 19_000, "{}", recording.folded.stacks.len());
    assert_near(recording.folded.percent("main;descend;burn"), 20.0, 2.0);
    assert!(
        recording.stat_percent("whole") > 99.9
            && recording.stat_percent("counted_in_kernel") > 99.0,
        "{}",
        recording.stats
    );
}

#[test]
fn tiny_buffers_lose_samples_openly() {
    let known = Workload::known();
    let recording = record(&[
        "-F",
        "9973",
        "--buffer-size",
        "4K",
        "--",
        known.path(),
        "maze",
        "1000",
        "24",
        "600",
    ]);
    assert!(recording.stat("lost") > 1000, "{}", recording.stats);
    assert_eq!(recording.folded.mentioning("[lost: ").total(), recording.stat("lost"));
    let reasons = recording.stats["reasons"].as_object().unwrap().values();
    assert_eq!(
        reasons.map(|count| count.as_u64().unwrap()).sum::<u64>(),
        recording.stat("lost") + recording.stat("truncated")
    );
    assert!(
        recording.stderr.contains("were lost") && recording.stderr.contains("--buffer-size"),
        "{}",
        recording.stderr
    );
}

#[test]
fn the_rate_sets_the_number_of_samples() {
    let known = Workload::known();
    for (pace, expected) in [(&["-F", "500"][..], 500.0), (&["-c", "500000"], 2000.0), (&[], 997.0)]
    {
        let recording = record(&[pace, &["--", known.path(), "split", "1000"]].concat());
        assert_near(
            (recording.stat("samples") + recording.stat("missed")) as f64,
            expected,
            expected * 0.15,
        );
    }
}

#[test]
fn frame_pointers_alone_give_the_same_shares() {
    let known = known_with_frame_pointers();
    let recording =
        record(&["--unwind", "fp", "-F", HIGH_RATE, "--", known.path(), "split", "1500"]);
    assert_split(&recording.folded, 2.5);
    assert!(recording.stat_percent("whole") > 98.0, "{}", recording.stats);
}

#[test]
fn each_half_of_a_stack_can_be_kept_alone() {
    let shapes = Workload::c("shapes.c", &[]);
    let half = |half| record(&["--stacks", half, "--", shapes.path(), "400", "system_call"]).folded;
    let (user, kernel) = (half("user"), half("kernel"));
    user.assert_at_least(95.0, "main;outer;system_call");
    assert_eq!(user.mentioning("_[k]").total(), 0);
    assert!(
        kernel.percent("do_syscall_64_[k]") > 5.0 && kernel.percent("shapes;[user]") > 0.0,
        "{kernel}"
    );
    assert_eq!(kernel.with("main").total(), 0);
}

#[test]
fn by_default_it_writes_one_flame_graph_and_a_summary() {
    let (known, dir) = (Workload::known(), tempfile::tempdir().unwrap());
    let output = succeed(profiler().current_dir(&dir).env("TMPDIR", dir.path()).args([
        "--",
        known.path(),
        "split",
        "300",
    ]));
    let files: Vec<_> =
        dir.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(files, ["flamegraph.svg"]);
    let svg = std::fs::read_to_string(dir.path().join("flamegraph.svg")).unwrap();
    assert!(svg.contains("CPU time: ") && svg.contains("known split 300") && svg.contains("sixty"));
    for text in
        ["samples", "whole", "truncated", "lost", "unnamed", "%  burn", "Wrote flamegraph.svg"]
    {
        assert!(stderr(&output).contains(text), "no {text:?} in {}", stderr(&output));
    }
    assert!(output.stdout.is_empty());
}

#[test]
fn no_samples_is_a_success_with_a_reason() {
    let recording = record(&["--comm", "no such name", "-d", "0.1"]);
    assert_eq!(recording.stat("samples"), 0);
    assert!(recording.stderr.contains("no samples") && recording.stderr.contains("off-cpu"));
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let mut script = std::process::Command::new("script");
    let command = format!(
        "{} --comm nobody -d 0.5 -o /dev/null --format folded",
        profiler_tests::profiler_path().display()
    );
    let output = succeed(script.args(["-qec", &command, "/dev/null"]).env("TERM", "xterm"));
    let screen = String::from_utf8_lossy(&output.stdout);
    assert!(screen.contains("[===") && screen.contains("] 0 samples"), "{screen:?}");
}

#[test]
fn twice_verbose_shows_the_ebpf_log() {
    let recording = record(&["-vv", "--", Workload::known().path(), "split", "100"]);
    assert!(recording.stderr.contains("missed at"), "{}", recording.stderr);
}
