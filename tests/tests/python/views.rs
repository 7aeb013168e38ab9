//! `--frames`, and what each output makes of a Python recording.

use std::fs;

use profiler_tests::{Running, Workload, profiler, profiler_path, succeed};

use crate::interpreter::{DEBIAN, Python, attach, command, workload};
use crate::shares::{FUNCTIONS, is_in_a_share};
use crate::stacks::{ScriptFrame, assert_mostly, assert_never, script_frames};

/// The function in each row of a table or summary: the first word that is not a number.
pub fn functions_in(table: &str) -> Vec<&str> {
    let is_number = |word: &&str| word.trim_end_matches('%').parse::<f64>().is_ok();
    let rows = table.lines().map(str::split_whitespace).filter_map(|mut words| {
        words.next().filter(|share| share.ends_with('%'))?;
        words.find(|word| !is_number(word))
    });
    rows.collect()
}

#[test]
fn native_frames_read_no_runtime() {
    let recording = attach(&Python::debian().start("shares.py", &[]), &["--frames=native"]);
    assert_never(&recording.folded, |frames| !script_frames(frames).is_empty());
    recording.folded.assert_at_least(95.0, "_start;*;Py_BytesMain;*;_PyEval_EvalFrameDefault");
    let runtimes = recording.stats["runtimes"].as_array();
    assert!(runtimes.is_none_or(Vec::is_empty), "{}", recording.stats);
}

#[test]
fn script_frames_stand_alone() {
    let python = Python::debian();
    let folded = attach(&python.start("shapes.py", &["qsort"]), &["--frames=script"]).folded;
    let expected = [
        "<module> (python/shapes.py)_[j]",
        "qsort (python/shapes.py)_[j]",
        "compare (python/shapes.py)_[j]",
        "spin (python/common.py)_[j]",
    ];
    assert_mostly(&python, &folded, 90.0, |frames| frames[1..] == expected);
}

#[test]
fn mixed_frames_keep_libraries_and_drop_the_interpreter() {
    let python = Python::debian();
    let folded = attach(&python.start("shapes.py", &["qsort"]), &["--frames=mixed"]).folded;
    assert_mostly(&python, &folded, 85.0, |frames| {
        let from_script = frames.iter().skip_while(|frame| ScriptFrame::parse(frame).is_none());
        let from_script: Vec<_> = from_script.map(String::as_str).collect();
        let is_interpreter =
            |frame: &&str| ["Py", "_Py", "python3"].iter().any(|it| frame.starts_with(it));
        from_script.ends_with(&["compare (python/shapes.py)_[j]", "spin (python/common.py)_[j]"])
            && from_script.iter().any(|frame| frame.contains("qsort_r"))
            && !from_script.iter().any(is_interpreter)
    });
}

#[test]
fn the_summary_and_the_table_lead_with_python_functions() {
    let (python, dir) = (Python::debian(), tempfile::tempdir().unwrap());
    let saved = dir.path().join("saved.pb.gz").display().to_string();
    let recording = attach(&python.start("shares.py", &[]), &["-o", &saved]);
    let table = String::from_utf8(succeed(profiler().args(["report", &saved])).stdout).unwrap();
    for text in [&recording.stderr, &table] {
        assert!(functions_in(text).starts_with(&FUNCTIONS.map(|(_, name)| name)), "{text}");
    }
    // Folded text has the interpreter too.
    assert_mostly(&python, &recording.folded, 95.0, |frames| {
        is_in_a_share(frames) && frames.iter().any(|frame| frame == "_PyEval_EvalFrameDefault")
    });
}

#[test]
fn go_reads_files_and_lines_from_pprof() {
    let dir = tempfile::tempdir().unwrap();
    let saved = dir.path().join("saved.pb.gz").display().to_string();
    attach(&Python::debian().start("shares.py", &[]), &["--lines", "-o", &saved]);
    let flags = ["tool", "pprof", "-top", "-lines", "-symbolize=none", &saved];
    let top = String::from_utf8(succeed(command("go").args(flags)).stdout).unwrap();

    let source = fs::read_to_string(workload("shares.py")).unwrap();
    let call = 1 + source.lines().position(|line| line.trim() == "Till().sixty()").unwrap();
    let row = format!(" main {}:{call}\n", workload("shares.py").display());
    assert!(top.contains(&row), "no {row:?} in\n{top}");
}

/// The names of the eBPF programs that a recording with `flags` holds once `target` has run.
fn programs_after(flags: &[&str], target: &[&str]) -> Vec<String> {
    let mut recording = command(profiler_path());
    recording.args(["-q", "--keep-root", "--format=folded", "-o", "/dev/null"]).args(flags);
    recording.args([
        "--",
        "sh",
        "-c",
        r#""$@" </dev/null >/dev/null; echo ran; read -r line"#,
        "sh",
    ]);
    let mut recording = Running::start(recording.args(target));
    recording.read_line();

    let mut names = Vec::new();
    for entry in fs::read_dir(format!("/proc/{}/fdinfo", recording.pid())).unwrap() {
        let info = fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        for id in info.lines().filter_map(|line| line.strip_prefix("prog_id:")) {
            let shown =
                succeed(command("bpftool").args(["--json", "prog", "show", "id", id.trim()]));
            let program: serde_json::Value = serde_json::from_slice(&shown.stdout).unwrap();
            names.extend(program["name"].as_str().map(str::to_owned));
        }
    }
    names
}

#[test]
fn only_a_recording_that_reads_python_loads_its_programs() {
    let (known, script) = (Workload::known(), workload("shares.py"));
    let python = [DEBIAN, script.to_str().unwrap(), "0.7"];
    for (flags, target, expected) in [
        (&[][..], [known.path(), "split", "700"], false),
        (&["--frames=native"], python, false),
        (&[], python, true),
    ] {
        let names = programs_after(flags, &target);
        let has_python = names.iter().any(|name| name.contains("python"));
        assert!(!names.is_empty() && has_python == expected, "{flags:?} {target:?}: {names:?}");
    }
}

#[test]
fn its_programs_are_well_within_the_verifiers_limit() {
    let target = Python::debian().start("shapes.py", &["threads"]);
    let has_python = |names: &[&str]| names.iter().any(|name| name.starts_with("python"));
    let names = profiler_tests::assert_within_verifier_budget(&target.pid(), has_python);
    assert_eq!(names.iter().filter(|name| name.starts_with("python")).count(), 2, "{names:?}");
}
