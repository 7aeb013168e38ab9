//! What a workload measured itself, and how a recording must agree with it.

use std::collections::BTreeMap;

use profiler_tests::{Recording, Running};

use crate::support::{call_stat, show};

/// The most that a latency bucket's ends differ by.
pub const BUCKET: f64 = 1.0625;
/// A workload's clock also counts the way into the probes and out again.
const PROBE_MICROS: f64 = 50.0;

/// The numbers that a workload printed under each name, least first.
#[derive(Debug)]
pub struct Truth(BTreeMap<String, Vec<f64>>);

impl Truth {
    pub fn parse(text: &str) -> Self {
        let mut numbers = BTreeMap::<_, Vec<f64>>::new();
        for (name, number) in text.lines().filter_map(|line| line.split_once(' ')) {
            numbers.entry(name.to_owned()).or_default().push(number.parse().expect(text));
        }
        numbers.values_mut().for_each(|numbers| numbers.sort_by(f64::total_cmp));
        Self(numbers)
    }

    pub fn of(recording: &Recording) -> Self {
        Self::parse(&recording.stdout)
    }

    /// Lets a workload that is ready run to its end.
    pub fn run(target: &mut Running) -> Self {
        target.release();
        let lines = std::iter::repeat_with(|| target.read_line()).take_while(|line| line != "done");
        Self::parse(&Vec::from_iter(lines).join("\n"))
    }

    #[track_caller]
    pub fn all(&self, name: &str) -> &[f64] {
        self.0.get(name).unwrap_or_else(|| panic!("the workload printed no {name}: {self:?}"))
    }

    #[track_caller]
    pub fn total(&self, name: &str) -> f64 {
        self.total_from(name, 0.0)
    }

    /// The time in the calls that took at least `micros`.
    #[track_caller]
    pub fn total_from(&self, name: &str, micros: f64) -> f64 {
        self.all(name).iter().filter(|&&call| call >= micros).sum()
    }

    /// The least and the most that a percentile can be: one rank and one bucket either way.
    #[track_caller]
    pub fn percentile(&self, name: &str, percent: usize) -> (f64, f64) {
        let calls = self.all(name);
        let rank = (calls.len() * percent).div_ceil(100) - 1;
        let margin = usize::from(percent < 100);
        let (below, above) = (rank.saturating_sub(margin), (rank + margin).min(calls.len() - 1));
        (calls[below] / BUCKET - PROBE_MICROS, calls[above] * BUCKET + PROBE_MICROS)
    }

    /// Asserts that `--stats` has the count, total and percentiles of the calls of `name`.
    #[track_caller]
    pub fn assert_stats(&self, recording: &Recording, name: &str) {
        let (count, total) = (self.all(name).len() as f64, self.total(name));
        for (key, (least, most)) in [
            ("count", (count, count)),
            ("running", (0.0, 0.0)),
            ("total_us", (0.95 * total - count * PROBE_MICROS, 1.02 * total)),
            ("p50_us", self.percentile(name, 50)),
            ("p90_us", self.percentile(name, 90)),
            ("p99_us", self.percentile(name, 99)),
            ("max_us", self.percentile(name, 100)),
        ] {
            let actual = call_stat(recording, name, key);
            assert!(
                (least..=most).contains(&actual),
                "{name}'s {key} is {actual}, not {least:.0} to {most:.0}\n{}",
                show(recording)
            );
        }
    }
}
