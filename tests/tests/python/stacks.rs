//! Asserts on the Python frames in folded stacks.

use profiler_tests::Folded;
pub use profiler_tests::script_stacks::*;

use crate::interpreter::Python;

/// Asserts that `percent` or more of all the stacks are whole and `good`.
#[track_caller]
pub fn assert_mostly(
    python: &Python,
    folded: &Folded,
    percent: f64,
    good: impl Fn(&[String]) -> bool,
) {
    assert_whole_and(folded, &python.whole(folded), percent, good);
}

/// The same, for stacks whose Python functions are exactly those in `chain`.
#[track_caller]
pub fn assert_mostly_in(python: &Python, folded: &Folded, percent: f64, chain: &str) {
    eprintln!("Expecting {chain:.300}");
    assert_mostly(python, folded, percent, |frames| script_names(frames).join(";") == chain);
}
