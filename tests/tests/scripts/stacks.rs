//! Asserts on the script frames in folded stacks.

use profiler_tests::Folded;
pub use profiler_tests::script_stacks::*;

/// Asserts that `percent` or more of all the stacks are whole and `good`.
#[track_caller]
pub fn assert_mostly(folded: &Folded, percent: f64, good: impl Fn(&[String]) -> bool) {
    assert_whole_and(folded, &folded.whole(), percent, good);
}

/// The same, for stacks whose script functions are exactly those in `chain`.
#[track_caller]
pub fn assert_mostly_in(folded: &Folded, percent: f64, chain: &str) {
    eprintln!("Expecting {chain:.300}");
    assert_mostly(folded, percent, |frames| script_names(frames).join(";") == chain);
}

/// The stacks that the workload had while it ran this shape.
pub fn of_shape(folded: &Folded, shape: &str) -> Folded {
    folded.filter(|frames| frames[0] == shape)
}
