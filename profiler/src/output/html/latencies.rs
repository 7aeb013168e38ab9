//! The lengths of calls, as the page's script reads them. `page/src/profile.js` has the same types.

use profiler_common::latency::BUCKETS;
use serde::Serialize;

use crate::output::calls;
use crate::profile::{Call, CallStats, Meta, SlowerThan, bucket_start_ns};
use crate::text::printable;

/// Unless the user chooses others, the slow calls are those from this percentile on.
const SLOW: SlowerThan = SlowerThan::Percentile(99.0);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Latencies {
    /// Where each bucket starts, and where the last one ends, in nanoseconds.
    edges: Vec<u64>,
    /// The first is of all calls together.
    histograms: Vec<Histogram>,
    groups: Vec<Option<Group>>,
    slower_than: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Histogram {
    name: String,
    summary: String,
    /// Each bucket with its count, in order.
    counts: Vec<(u16, u64)>,
    first_slow_bucket: u16,
}

/// The calls that some samples were taken in.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    histogram: usize,
    bucket: u16,
    is_running: bool,
}

impl Latencies {
    pub fn new<'a>(
        meta: &Meta,
        groups: impl IntoIterator<Item = Option<&'a Call>>,
    ) -> Option<Self> {
        meta.calls.first()?;
        let mut shown = meta.calls_by_time();
        let all = CallStats::together("All calls", &meta.calls);
        if shown.len() > 1 {
            shown.insert(0, &all);
        }
        let group = |call: &Call| Group {
            histogram: shown.iter().rposition(|it| it.name == *call.name).unwrap_or(0),
            bucket: call.bucket,
            is_running: call.is_running,
        };
        Some(Self {
            edges: (0..=BUCKETS as u16).map(bucket_start_ns).collect(),
            histograms: shown.iter().map(|stats| Histogram::new(stats)).collect(),
            groups: groups.into_iter().map(|call| call.map(group)).collect(),
            slower_than: meta.slower_than.as_deref().map(|it| printable(it).into_owned()),
        })
    }
}

impl Histogram {
    fn new(stats: &CallStats) -> Self {
        Self {
            name: printable(&stats.name).into_owned(),
            summary: calls::in_words(stats),
            counts: stats.buckets.iter().map(|(&bucket, &count)| (bucket, count)).collect(),
            first_slow_bucket: SLOW.first_bucket(Some(stats)),
        }
    }
}
