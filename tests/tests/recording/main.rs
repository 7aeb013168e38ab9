//! `profiler record`, in cpu mode.

mod counting;
mod endings;
mod events;
mod processes;
mod refusals;
mod rescue;
mod structure;
mod targets;

use profiler_tests::{Folded, Workload, assert_near};

fn known_with_frame_pointers() -> Workload {
    Workload::c("known.c", &["-fno-omit-frame-pointer"])
}

/// For 5,000 samples, 2.5 points are more than three standard deviations.
#[track_caller]
fn assert_split(folded: &Folded, slack: f64) {
    for (function, share) in [("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)] {
        assert_near(folded.percent(&format!("main;{function};burn")), share, slack);
    }
}

/// The distinct root frames, sorted.
fn roots(folded: &Folded) -> Vec<&str> {
    let roots: std::collections::BTreeSet<_> =
        folded.stacks.iter().map(|(frames, _)| &*frames[0]).collect();
    roots.into_iter().collect()
}
