//! Reads the kernel's table of threads, for the waits that are still open.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use profiler_common::count::{Count, CountKey, State};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;
use profiler_common::wait::{Bucket, LONG_WAIT_NS, Thread};

use super::Plan;
use super::sys::SharedArray;
use crate::clock;

/// A shorter wait for a CPU is left for its end, when the kernel knows best who caused it.
const STARVED_NS: u64 = 200_000_000;

pub struct Waits {
    buckets: SharedArray<Bucket>,
    min_wait_ns: u64,
    credits_open_waits: bool,
    labels_locks: bool,
}

impl Waits {
    pub fn new(buckets: SharedArray<Bucket>, plan: &Plan) -> Self {
        let Plan { min_wait_ns, credits_open_waits, labels_locks, .. } = *plan;
        Self { buckets, min_wait_ns, credits_open_waits, labels_locks }
    }

    pub(super) fn threads(&self) -> impl Iterator<Item = &Thread> {
        (self.buckets.iter())
            .flat_map(|bucket| bucket.global_tids.iter().zip(&bucket.threads))
            .filter_map(|(tid, thread)| (tid.load(Relaxed) != 0).then_some(thread))
    }

    /// Whether a thread is still in the wait that was given `token`.
    pub fn is_still_waiting(&self, global_tid: u32, token: StackId) -> bool {
        let bucket = self.buckets.get(global_tid as usize % self.buckets.len());
        (bucket.into_iter().flat_map(|bucket| &bucket.threads))
            .filter(|thread| thread.key().stack == token)
            .any(|thread| thread.credited_until.load(SeqCst) != 0)
    }

    /// Whether sampling skipped the walk of a wait that has since turned out to be long.
    pub fn has_unwalked_wait(&self) -> bool {
        let long_ago = clock::now_ns().saturating_sub(10 * LONG_WAIT_NS);
        self.threads().any(|thread| {
            thread.key().stack == StackId::without_frames(Reason::SwitchRate)
                && (1..long_ago).contains(&thread.credited_until.load(Relaxed))
        })
    }

    /// Takes the time up to `now` out of the thread's open wait, if that has grown long. The wait
    /// itself is counted once: by the kernel when it ends, or here when the recording does.
    pub(super) fn credit(
        &self,
        thread: &Thread,
        now: u64,
        is_last: bool,
    ) -> Option<(CountKey, Count)> {
        let credited_until = thread.credited_until.load(SeqCst);
        let (key, mut labels) = (thread.key(), thread.labels());
        labels.circumstances.lock = if self.labels_locks { thread.lock() } else { 0 };
        let length = now.checked_sub(thread.began_ns.load(Relaxed))?;
        let shortest = match labels.leaf.state() {
            _ if is_last => 0,
            _ if !self.credits_open_waits => return None,
            State::Runnable => STARVED_NS,
            _ => 10 * LONG_WAIT_NS,
        };
        let is_due = (1..now).contains(&credited_until) && length >= shortest.max(self.min_wait_ns);
        if !is_due || thread.is_spinning() {
            return None;
        }
        // If the wait has ended meanwhile, the kernel has counted it, and what was read may be torn.
        thread.credited_until.compare_exchange(credited_until, now, SeqCst, SeqCst).ok()?;
        let weight = now - credited_until;
        Some((key, Count { count: is_last.into(), weight, longest_ns: length, labels }))
    }
}
