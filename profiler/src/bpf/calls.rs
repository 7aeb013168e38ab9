//! Reads what the kernel keeps about timed calls: their lengths, and those that are still open.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use profiler_common::call::{CALLER_WORDS, CallLabel, Caller, Held, HeldKey, Histogram};
use profiler_common::latency;

use super::sys::{HashTable, SharedArray};
use crate::profile::CallStats;

pub struct Calls {
    pub(super) names: Vec<String>,
    pub(super) min_call_ns: u64,
    pub(super) histograms: SharedArray<Histogram>,
    pub(super) callers: HashTable<u32, [u64; CALLER_WORDS]>,
    pub(super) held: HashTable<HeldKey, Held>,
}

/// The calls as of one drain.
#[derive(Default)]
pub struct Snapshot {
    /// Each name's calls that have ended since the last drain, and those that are running.
    pub stats: Vec<CallStats>,
    /// The samples in the calls that are running.
    pub held: Vec<Held>,
    /// By thread id: each outermost call that is running, if it is already slow enough to be wanted.
    pub running: HashMap<u32, CallLabel>,
}

impl Calls {
    pub(super) fn take(&self, now_ns: u64) -> io::Result<Snapshot> {
        let mut stats: Vec<_> = (self.histograms.iter().zip(&self.names))
            .map(|(histogram, name)| CallStats { name: name.clone(), ..take_lengths(histogram) })
            .collect();
        let mut running = HashMap::default();
        for (tid, words) in self.callers.read_all()? {
            let open = Caller::from_words(words).open.into_iter().enumerate();
            for (depth, call) in open.filter(|(_, call)| call.started_ns != 0) {
                let Some(stats) = stats.get_mut(call.index as usize) else { continue };
                let length = now_ns.saturating_sub(call.started_ns);
                stats.running += 1;
                stats.longest_running_ns = stats.longest_running_ns.max(length);
                if depth == 0 && length >= self.min_call_ns {
                    running
                        .insert(tid, CallLabel::new(call.index, latency::bucket(length)).running());
                }
            }
        }
        let held = self.held.read_all()?.into_iter().map(|(_, held)| held).collect();
        Ok(Snapshot { stats, held, running })
    }
}

fn take_lengths(histogram: &Histogram) -> CallStats {
    // The kernel adds to the total last, so while that is 0 there is nothing else to look at.
    let total_ns = histogram.total_ns.swap(0, Relaxed);
    if total_ns == 0 {
        return CallStats::default();
    }
    let used = (0..).zip(&histogram.buckets).filter(|(_, count)| count.get() != 0);
    let buckets = used.map(|(bucket, count)| (bucket, count.swap(0, Relaxed))).collect();
    CallStats {
        buckets,
        total_ns,
        max_ns: histogram.longest_ns.swap(0, Relaxed),
        ..CallStats::default()
    }
}
