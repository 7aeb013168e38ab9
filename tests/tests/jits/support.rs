//! What the tests of both runtimes do alike.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use profiler_tests::{Folded, Recording, Running, record, succeed};
use serde_json::json;

/// Runs `test` on each program that the variable lists, also after one has failed.
#[track_caller]
pub fn on_each(variable: &str, default: &str, test: impl Fn(&str)) {
    let paths = std::env::var(variable).unwrap_or_else(|_| default.into());
    let fails = |path: &&str| {
        eprintln!("With {path}:");
        catch_unwind(AssertUnwindSafe(|| test(path))).is_err()
    };
    let failed: Vec<_> = paths.split(':').filter(fails).collect();
    assert!(failed.is_empty(), "failed with {failed:#?}");
}

#[track_caller]
pub fn start(command: &mut Command) -> Running {
    eprintln!("{command:?}");
    let mut target = Running::start(command);
    assert_eq!(target.read_line(), "ready");
    target
}

#[track_caller]
pub fn attach(seconds: &str, target: &Running, flags: &[&str]) -> Recording {
    record(&[&["-p", &target.pid(), "-d", seconds], flags].concat())
}

pub fn output_of(program: &str, flag: &str) -> String {
    let output = succeed(Command::new(program).arg(flag));
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Each stack with only its marks, its script functions' names, and the native functions in `kept`.
pub fn outline(folded: &Folded, kept: &[&str]) -> Folded {
    let keep = |frame: &String| {
        let name = frame.trim_end_matches("_[j]").split(" (").next()?;
        let is_mark = frame.starts_with('[') && !frame.contains("0x");
        (frame.ends_with("_[j]") || is_mark || kept.contains(&name)).then(|| name.to_owned())
    };
    let mut stacks = std::collections::BTreeMap::new();
    for (frames, count) in &folded.stacks {
        *stacks.entry(Vec::from_iter(frames.iter().filter_map(keep))).or_default() += count;
    }
    Folded { stacks: stacks.into_iter().collect() }
}

/// Asserts that `percent` or more of the stacks are whole, have every frame of generated code named,
/// and hold `chain`.
#[track_caller]
pub fn assert_mostly(folded: &Folded, percent: f64, chain: &str) {
    assert!(folded.total() >= 50, "too few samples:\n{folded}");
    let is_good = |frames: &[String]| {
        let stack = Folded { stacks: vec![(frames.to_vec(), 1)] }.whole().with(chain);
        stack.total() > stack.with("[unnamed jit code]").total()
    };
    let actual = 100.0 * folded.filter(is_good).total() as f64 / folded.total() as f64;
    eprintln!("{actual:.2}% are whole, named and in {chain:.200}");
    assert!(actual >= percent, "the rest:\n{}", folded.filter(|frames| !is_good(frames)));
}

/// Asserts that one thread spent the whole recording in `chain`.
#[track_caller]
pub fn assert_one_thread(recording: &Recording, chain: &str) {
    let folded = outline(&recording.folded, &[]);
    let seconds = folded.whole().with(chain).total() as f64 / 1e6;
    let threads = seconds / recording.stats["duration_seconds"].as_f64().unwrap();
    assert!((0.9..1.05).contains(&threads), "{chain} has {threads:.2} threads:\n{folded}");
}

/// The numbers in the frames that start with one of `prefixes`.
pub fn numbers_after(prefixes: &[&str], frames: &[String]) -> Vec<u32> {
    let number = |frame: &String| {
        let rest = prefixes.iter().find_map(|prefix| frame.strip_prefix(prefix))?;
        rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    };
    frames.iter().filter_map(number).collect()
}

/// Copies a file with each `old` in it changed to `new`.
pub fn copy_with(from: &str, to: &str, old: &str, new: &str) {
    let edit = format!("s,{old},{new},g");
    let script = "LC_ALL=C sed \"$0\" \"$1\" > \"$2\" && chmod +x \"$2\"";
    succeed(Command::new("sh").args(["-c", script, &edit, from, to]));
}

#[track_caller]
pub fn assert_unknown(recording: &Recording, name: &str, version: &str) {
    let warnings = recording.stderr.lines().filter(|line| line.contains(version));
    assert_eq!(warnings.count(), 1, "{}", recording.stderr);
    let runtime = json!({ "name": name, "version": version, "supported": false });
    assert_eq!(recording.stats["runtimes"], json!([runtime]));
    assert_eq!(recording.folded.mentioning("_[j]").total(), 0, "{}", recording.folded);
    recording.folded.assert_at_least(50.0, "[unnamed jit code]");
}
