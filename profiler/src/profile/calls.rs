//! Timed calls: how long they took, and which call a sample was taken in.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use profiler_common::latency;

use super::Meta;

const MILLION: u128 = 1_000_000;

/// The call that a sample was taken in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Call {
    pub name: Box<str>,
    /// The call's length, as a bucket of [`profiler_common::latency`].
    pub bucket: u16,
    /// The call had not returned when the recording ended, so `bucket` is its length so far.
    pub is_running: bool,
}

/// The lengths of all calls of one name, whichever of them the samples cover.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CallStats {
    pub name: String,
    /// The number of finished calls in each bucket of [`profiler_common::latency`].
    pub buckets: BTreeMap<u16, u64>,
    pub total_ns: u64,
    pub max_ns: u64,
    /// The calls that had not returned when the profile ended. No figure above includes them.
    pub running: u64,
    pub longest_running_ns: u64,
}

/// Which calls `--slower-than` keeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SlowerThan {
    Length(Duration),
    /// In percent, so `p99` is 99.0. Each name has its own.
    Percentile(f64),
}

impl SlowerThan {
    /// The first bucket that is kept. It holds the threshold, so no call that slow is lost.
    pub fn first_bucket(self, stats: Option<&CallStats>) -> u16 {
        match self {
            Self::Length(length) => bucket_of(length.as_nanos().try_into().unwrap_or(u64::MAX)),
            // Of 500 calls, p99 keeps the slowest five, and not the 495th with all that are like it.
            Self::Percentile(percent) => (stats)
                .and_then(|stats| {
                    let faster = (stats.millionths(percent) / MILLION) as u64;
                    stats.bucket_at(faster.saturating_add(1).min(stats.count()))
                })
                .unwrap_or(0),
        }
    }
}

impl fmt::Display for SlowerThan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Length(length) => write!(f, "{length:?}"),
            Self::Percentile(percent) => write!(f, "p{percent}"),
        }
    }
}

pub fn bucket_of(ns: u64) -> u16 {
    latency::bucket(ns) as u16
}

/// The shortest length in a bucket. The next bucket's is where this one ends.
pub fn bucket_start_ns(bucket: u16) -> u64 {
    latency::start_ns(usize::from(bucket).min(latency::BUCKETS))
}

impl Meta {
    /// The calls that took the most time come first.
    pub fn calls_by_time(&self) -> Vec<&CallStats> {
        let mut calls = Vec::from_iter(&self.calls);
        calls.sort_by_key(|it| Reverse(it.total_ns.saturating_add(it.longest_running_ns)));
        calls
    }

    /// Adds another profile's calls. Only those of the profile that ends last are still running.
    pub(super) fn merge_calls(&mut self, other: &Self, other_ends_later: bool) {
        let mut later = other.calls.clone();
        if !other_ends_later {
            std::mem::swap(&mut self.calls, &mut later);
        }
        self.calls.iter_mut().for_each(|it| (it.running, it.longest_running_ns) = (0, 0));
        self.add_calls(later);
    }

    /// Adds to the figures of each name. The running calls are replaced: a call that outlasts
    /// two profiles is one call, so the later profile's word stands.
    pub fn add_calls(&mut self, calls: impl IntoIterator<Item = CallStats>) {
        for more in calls {
            match self.calls.binary_search_by(|known| known.name.cmp(&more.name)) {
                Ok(index) => self.calls[index].add(more),
                Err(index) => self.calls.insert(index, more),
            }
        }
    }
}

impl CallStats {
    /// The figures of several names as one.
    pub fn together<'a>(name: &str, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self { name: name.to_owned(), ..Self::default() };
        for part in parts {
            let running = all.running.saturating_add(part.running);
            let longest_running_ns = all.longest_running_ns.max(part.longest_running_ns);
            all.add(Self { running, longest_running_ns, ..part.clone() });
        }
        all
    }

    /// The number of finished calls.
    pub fn count(&self) -> u64 {
        self.buckets.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// The length that `percent` of the finished calls did not exceed, to within half a bucket.
    pub fn percentile_ns(&self, percent: f64) -> Option<u64> {
        let rank = self.millionths(percent).div_ceil(MILLION) as u64;
        let bucket = self.bucket_at(rank)?;
        let middle = bucket_start_ns(bucket).midpoint(bucket_start_ns(bucket + 1));
        Some(if rank == self.count() { self.max_ns } else { middle.min(self.max_ns) })
    }

    /// That share of the calls, in millionths of a call. Floats would put 99.9% of 1,000 past 999.
    fn millionths(&self, percent: f64) -> u128 {
        u128::from(self.count()) * (percent * 1e4).round() as u128
    }

    /// The bucket of the call with this rank, where the fastest has rank 1.
    fn bucket_at(&self, rank: u64) -> Option<u16> {
        let mut seen = 0u64;
        self.buckets.iter().find_map(|(&bucket, &count)| {
            seen = seen.saturating_add(count);
            (seen >= rank.max(1)).then_some(bucket)
        })
    }

    fn add(&mut self, later: Self) {
        for (bucket, count) in later.buckets {
            let sum = self.buckets.entry(bucket).or_default();
            *sum = sum.saturating_add(count);
        }
        self.total_ns = self.total_ns.saturating_add(later.total_ns);
        self.max_ns = self.max_ns.max(later.max_ns);
        (self.running, self.longest_running_ns) = (later.running, later.longest_running_ns);
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::profile::{Merger, Profile};

    fn stats(lengths: &[(u64, u64)]) -> CallStats {
        CallStats {
            name: "work".into(),
            buckets: lengths.iter().map(|&(ns, count)| (bucket_of(ns), count)).collect(),
            max_ns: lengths.iter().map(|&(ns, _)| ns).max().unwrap_or(0),
            ..CallStats::default()
        }
    }

    #[test]
    fn percentiles_are_within_half_a_bucket_of_the_sorted_lengths() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut lengths: Vec<_> =
                (0..rng.usize(1..2000)).map(|_| rng.u64(100..200) << rng.u32(..20)).collect();
            lengths.sort_unstable();
            let each: Vec<_> = lengths.iter().map(|&ns| stats(&[(ns, 1)])).collect();
            let all = CallStats::together("work", &each);
            for percent in [50, 90, 99, 100] {
                let exact = lengths[(lengths.len() * percent).div_ceil(100) - 1];
                let ours = all.percentile_ns(percent as f64).unwrap();
                assert!(ours.abs_diff(exact) <= exact / 32 + 1, "seed {seed}: {ours}, {exact}");
            }
        }
        assert_eq!(stats(&[]).percentile_ns(50.0), None);
    }

    #[test]
    fn a_percentile_keeps_the_slowest_share() {
        let calls = stats(&[(1000, 990), (50_000, 9), (900_000, 1)]);
        for (percent, ns) in
            [(0.0, 1000), (98.9, 1000), (99.0, 50_000), (99.9, 900_000), (100.0, 900_000)]
        {
            assert_eq!(SlowerThan::Percentile(percent).first_bucket(Some(&calls)), bucket_of(ns));
        }
    }

    #[test]
    fn only_the_last_profile_has_running_calls_in_whatever_order_they_merge() {
        let window = |second, running| {
            let start = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second));
            let calls = vec![CallStats { running, ..stats(&[(1000, 10)]) }];
            Profile { meta: Meta { start, calls, ..Meta::default() }, ..Profile::default() }
        };
        for order in [[(1, 5), (2, 4), (3, 2)], [(2, 4), (3, 2), (1, 5)]] {
            let mut merger = Merger::default();
            for (second, running) in order {
                merger.add(window(second, running), "a window").unwrap();
            }
            let merged = &merger.finish().meta.calls[0];
            assert_eq!((merged.count(), merged.running), (30, 2));
        }
    }
}
