//! Whole stacks without frame pointers, and an honest mark where they cannot be had.

mod limits;
mod places;
mod runtimes;
mod shapes;

use profiler_tests::{Folded, Recording, bound, is_emulated};

/// The share of all samples that are whole and hold `chain`.
#[track_caller]
fn assert_whole(recording: &Recording, percent: f64, chain: &str) {
    let all = at_work(&recording.folded);
    let actual = 100.0 * all.whole().with(chain).total() as f64 / all.total() as f64;
    // An emulator is slower still at the system calls that read the workload's clock.
    let percent = bound(percent, percent * 0.8);
    assert!(actual >= percent, "{chain}: {actual:.2}%\n{}\n{all}", recording.stats);
}

/// All the stacks. But an emulator takes as long to start and end a process as the workloads run,
/// so there the whole stacks of that are left out.
fn at_work(folded: &Folded) -> Folded {
    let is_start_or_end = |frames: &[String]| {
        let has = |name: &str| frames.iter().any(|frame| frame == name);
        let is_start = has("_start") || has("_dl_start_user");
        let is_loader = is_start && !has("main") && !has("Py_BytesMain");
        let is_kernel = frames[1..].iter().all(|it| it.ends_with("_[k]"));
        (frames[0] == "env" || is_loader || is_kernel) && !frames[1].starts_with('[')
    };
    folded.filter(|frames| !(is_emulated() && is_start_or_end(frames)))
}

/// The user frames of each stack, without those that are inlined.
fn user_frames(folded: &Folded) -> impl Iterator<Item = Vec<&str>> {
    let is_plain = |frame: &&str| !frame.ends_with("_[k]") && !frame.ends_with("_[i]");
    folded
        .stacks
        .iter()
        .map(move |(frames, _)| frames.iter().map(String::as_str).filter(is_plain).collect())
}
