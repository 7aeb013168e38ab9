//! Whole stacks without frame pointers, and an honest mark where they cannot be had.

mod limits;
mod places;
mod runtimes;
mod shapes;

use profiler_tests::{Folded, Recording};

/// The share of all samples that are whole and hold `chain`.
#[track_caller]
fn assert_whole(recording: &Recording, percent: f64, chain: &str) {
    let matching = recording.folded.whole().with(chain).total();
    let actual = 100.0 * matching as f64 / recording.folded.total() as f64;
    assert!(actual >= percent, "{chain}: {actual:.2}%\n{}\n{}", recording.stats, recording.folded);
}

/// The user frames of each stack, without those that are inlined.
fn user_frames(folded: &Folded) -> impl Iterator<Item = Vec<&str>> {
    let is_plain = |frame: &&str| !frame.ends_with("_[k]") && !frame.ends_with("_[i]");
    folded
        .stacks
        .iter()
        .map(move |(frames, _)| frames.iter().map(String::as_str).filter(is_plain).collect())
}
