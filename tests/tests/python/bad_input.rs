//! What a process holds is never trusted: a wrong name is worse than none.

use std::fs;

use profiler_tests::{Running, Workload, record, succeed};
use serde_json::json;

use crate::interpreter::{
    DEBIAN, DEBIAN_HEADERS, Python, attach, attach_for, command, ready, workload,
};
use crate::stacks::{
    assert_mostly, assert_mostly_in, assert_never, is_truncated, script_frames, script_names, show,
};

/// Where the minor version is in Debian's executable: the third byte of `Py_Version`.
fn position_of_minor_version() -> usize {
    let flags = ["--file-offsets", "--section=.rodata", "--disassemble=Py_Version", DEBIAN];
    let listing = String::from_utf8(succeed(command("objdump").args(flags)).stdout).unwrap();
    let offset = listing.split_once("(File Offset: 0x").unwrap().1.split_once(')').unwrap().0;
    usize::from_str_radix(offset, 16).unwrap() + 2
}

#[test]
fn an_unknown_version_gets_native_frames_and_one_warning() {
    let dir = tempfile::tempdir().unwrap();
    let (mut bytes, position) = (fs::read(DEBIAN).unwrap(), position_of_minor_version());
    assert_eq!(bytes[position..][..2], [11, 3]);
    bytes[position] = 99;
    fs::write(dir.path().join("bytes"), bytes).unwrap();
    succeed(command("install").args(["bytes", "future"]).current_dir(&dir));
    let start =
        || ready(Running::start(command(dir.path().join("future")).arg(workload("shares.py"))));
    let targets = [start(), start()];

    let recording = record(&["-q", "-d1", "-p", &targets[0].pid(), "-p", &targets[1].pid()]);
    let version = Python::debian().release.replace("3.11", "3.99");
    let warnings = recording.stderr.lines().filter(|line| line.contains(&version));
    assert_eq!(warnings.count(), 1, "{}", recording.stderr);
    let runtime = json!({ "name": "cpython", "version": version, "supported": false });
    assert_eq!(recording.stats["runtimes"], json!([runtime]));
    assert_never(&recording.folded, |frames| !script_frames(frames).is_empty());
    assert!(recording.stat_percent("whole") >= 99.0, "{}", recording.folded);
    recording.folded.assert_at_least(95.0, "_start;*;Py_BytesMain;*;_PyEval_EvalFrameDefault");
}

#[test]
fn a_corrupt_chain_is_marked_and_never_gives_a_wrong_name() {
    let python = Python::debian();
    let library = Workload::c("python/corrupt.c", &["-shared", "-fPIC", DEBIAN_HEADERS]);
    let record_damage = |damage| {
        eprintln!("The damage: {damage}");
        let target = python.start("corrupt.py", &[library.path(), damage]);
        let folded = attach_for("0.5", &target, &[]).folded;
        assert!(folded.with("burn").total() >= 30, "{}", show(&folded));
        folded.with("burn")
    };
    assert_mostly_in(&python, &record_damage("nothing"), 90.0, "<module>;outer;inner");
    for damage in ["unmapped", "cut", "cycle", "longer_cycle", "impostor"] {
        assert_never(&record_damage(damage), |frames| {
            !is_truncated(frames) || !["outer", "inner"].ends_with(&script_names(frames))
        });
    }
}

#[test]
fn a_huge_name_is_bounded() {
    let python = Python::debian();
    let folded = attach(&python.start("names.py", &["huge"]), &[]).folded;
    assert_never(&folded, |frames| frames.iter().any(|frame| frame.len() > 10_000));
    assert_mostly(
        &python,
        &folded,
        90.0,
        |frames| matches!(script_names(frames)[..], ["<module>", "huge", name, "spin"] if name.starts_with("longяяя")),
    );
}

#[test]
fn separators_and_escape_codes_stay_text() {
    let (python, dir) = (Python::debian(), tempfile::tempdir().unwrap());
    let files = ["out.svg", "out.txt"].map(|name| dir.path().join(name).display().to_string());
    let recording =
        attach(&python.start("names.py", &["odd"]), &["-o", &files[0], "-o", &files[1]]);
    let frame = "a:b�c�[31md�e�f<script> (g:h/i�j�[2J.py)_[j]".to_owned();
    assert_mostly(&python, &recording.folded, 90.0, |frames| frames.contains(&frame));

    let [svg, table] = files.map(|file| fs::read_to_string(file).unwrap());
    assert!(svg.contains("f&lt;script&gt;") && !svg.contains("f<script>"));
    for text in [svg, table, recording.stderr] {
        assert!(!text.contains(['\x1b', '\0']) && !text.contains("b\nc"), "{text:.2000}");
    }
}
