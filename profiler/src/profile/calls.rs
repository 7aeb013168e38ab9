//! Timed calls: how long they took, and which call a sample was taken in.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Meta;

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
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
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

impl Meta {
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
