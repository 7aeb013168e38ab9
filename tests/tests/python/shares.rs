//! Shares of functions and lines, against the workload's own clocks.

use std::collections::HashMap;
use std::fs;

use profiler_tests::{Folded, Recording, Running, profiler, record_with};
use serde_json::json;

use crate::interpreter::{DEBIAN, Python, attach, attach_for, on_each_python, workload};
use crate::stacks::{assert_mostly, script_frames, script_names, show};

/// The clocks of `shares.py`, and their functions.
pub const FUNCTIONS: [(&str, &str); 3] =
    [("sixty", "Till.sixty"), ("thirty", "Till.Drawer.thirty"), ("ten", "main.<locals>.ten")];

/// CPU seconds, by name.
type Clocks = HashMap<String, f64>;

/// What the workload's clocks gained during `recording`.
fn with_clocks(target: &mut Running, recording: fn(&Running) -> Recording) -> (Recording, Clocks) {
    let ask = |target: &mut Running| -> Clocks {
        target.release();
        serde_json::from_str(&target.read_line()).unwrap()
    };
    ask(target);
    (recording(target), ask(target))
}

#[track_caller]
fn assert_share(folded: &Folded, clocks: &Clocks, clock: &str, counts: impl Fn(&[String]) -> bool) {
    let expected = 100.0 * clocks[clock] / clocks.values().sum::<f64>();
    let actual = 100.0 * folded.filter(counts).total() as f64 / folded.total() as f64;
    assert!(
        (actual - expected).abs() <= 4.0,
        "{clock} has {actual:.1}%, and {expected:.1}% by its own clock. {}",
        show(folded)
    );
}

#[track_caller]
fn assert_shares(folded: &Folded, clocks: &Clocks) {
    for (clock, function) in FUNCTIONS {
        let chain = ["<module>", "main", function].map(|it| format!("{it} (python/shares.py)_[j]"));
        assert_share(folded, clocks, clock, |frames| {
            frames.iter().filter(|frame| frame.ends_with("_[j]")).eq(&chain)
        });
    }
}

/// Whether a stack of `shares.py` is in one of its three functions, from the root on.
pub fn is_in_a_share(frames: &[String]) -> bool {
    let names = script_names(frames);
    FUNCTIONS.iter().any(|(_, function)| names == ["<module>", "main", function])
}

#[test]
fn sixty_thirty_ten() {
    on_each_python(|python| {
        let mut target = python.start("shares.py", &[]);
        let (recording, clocks) = with_clocks(&mut target, |target| attach_for("3", target, &[]));
        assert_shares(&recording.folded, &clocks);
        assert_mostly(python, &recording.folded, 99.0, |frames| {
            script_names(frames).starts_with(&["<module>", "main"])
        });
        let version = python.release.clone() + if python.is_free_threaded { "t" } else { "" };
        let runtime = json!({ "name": "cpython", "version": version, "supported": true });
        assert_eq!(recording.stats["runtimes"], json!([runtime]));
        assert!(recording.stat_percent("counted_in_kernel") >= 90.0, "{}", recording.stats);
    });
}

#[test]
fn launched_as_the_command() {
    let (mut profiler, script) = (profiler(), workload("shares.py"));
    profiler.env("PYTHONDONTWRITEBYTECODE", "1");
    let recording = record_with(profiler, &["--", DEBIAN, script.to_str().unwrap(), "3"]);
    let mut clocks: Clocks =
        serde_json::from_str(recording.stdout.lines().last().unwrap()).unwrap();
    clocks.remove("start");
    assert_shares(&recording.folded.filter(is_in_a_share), &clocks);
    // The rest is Python's start, and the moment until the new process is recognised.
    assert_mostly(&Python::debian(), &recording.folded, 90.0, is_in_a_share);
}

#[test]
fn lines() {
    let source = fs::read_to_string(workload("lines.py")).unwrap();
    let source: Vec<_> = source.lines().collect();
    on_each_python(|python| {
        let mut target = python.start("lines.py", &[]);
        let (recording, clocks) =
            with_clocks(&mut target, |target| attach_for("3", target, &["--lines"]));
        for clock in ["bytecode", "call", "builtin"] {
            assert_share(&recording.folded, &clocks, clock, |frames| {
                let work = script_frames(frames).into_iter().find(|frame| frame.name == "work");
                let text = work.and_then(|work| source.get(work.line?.checked_sub(1)?));
                text.is_some_and(|text| text.ends_with(&format!("# {clock}")))
            });
        }
    });
}

/// A thread that is stopped leaves the CPU of its own accord, which this workload does only if
/// one of its pages was reclaimed. Pausing it for each sample would make a thousand.
#[test]
fn the_target_is_never_paused() {
    let python = Python::debian();
    let target = python.start("shares.py", &[]);
    let pauses = || {
        let status = fs::read_to_string(format!("/proc/{}/status", target.pid())).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = pauses();
    let recording = attach(&target, &[]);
    assert!(pauses() - before <= 5, "{} pauses", pauses() - before);
    assert_mostly(&python, &recording.folded, 95.0, is_in_a_share);
}
