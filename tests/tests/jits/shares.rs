//! Shares of functions and lines, against the workloads' own clocks.

use profiler_tests::{Folded, Recording, Running, assert_near, workloads_dir};

use crate::support::attach;

pub const CLOCKS: [&str; 3] = ["sixty", "thirty", "ten"];

/// Also returns the percentage that each of the workload's clocks gained meanwhile.
pub fn record_shares(seconds: &str, target: &mut Running, flags: &[&str]) -> (Recording, [f64; 3]) {
    let ask = |target: &mut Running| -> [f64; 3] {
        target.release();
        serde_json::from_str(&target.read_line()).unwrap()
    };
    ask(target);
    let (recording, clocks) = (attach(seconds, target, flags), ask(target));
    (recording, clocks.map(|clock| 100.0 * clock / clocks.iter().sum::<f64>()))
}

#[track_caller]
pub fn assert_shares(folded: &Folded, chains: [String; 3], expected: [f64; 3]) {
    let actual = chains.map(|chain| folded.percent(&chain));
    eprintln!("{actual:.1?}, and {expected:.1?} by its own clocks");
    if actual.iter().zip(expected).any(|(actual, expected)| (actual - expected).abs() > 5.0) {
        eprintln!("{folded}");
    }
    actual.into_iter().zip(expected).for_each(|(it, expected)| assert_near(it, expected, 5.0));
}

/// The number of the workload's line that ends with this comment.
pub fn line_of(file: &str, comment: &str) -> usize {
    let source = std::fs::read_to_string(workloads_dir().join(file)).unwrap();
    source.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() + 1
}
