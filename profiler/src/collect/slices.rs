//! Says when each time slice ends, in a recording whose slices are shorter than its drains.

use std::time::Duration;

use crate::config::Slicing;

/// The next slice lasts at least this many times as long as it took to end one.
const LEAST_REST: u64 = 5;
/// Each open wait takes memory in every slice, so thousands of blocked threads make slices longer.
const NS_PER_OPEN_WAIT: u64 = 10_000;

pub struct SliceTimer {
    slicing: Slicing,
    started_ns: u64,
    drain_interval: Duration,
    /// It is `u64::MAX` once slices are so long that the drains alone will do.
    pub due_ns: u64,
}

impl SliceTimer {
    pub fn new(slicing: Slicing, started_ns: u64, drain_interval: Duration) -> Self {
        let mut timer = Self { slicing, started_ns, drain_interval, due_ns: 0 };
        timer.schedule(started_ns, started_ns, 0);
        timer
    }

    /// Ending the last slice took from `began_ns` to `now_ns`.
    pub fn schedule(&mut self, began_ns: u64, now_ns: u64, open_waits: usize) {
        let rest_ns = (LEAST_REST * (now_ns - began_ns)).max(NS_PER_OPEN_WAIT * open_waits as u64);
        let elapsed_ns = now_ns + rest_ns - self.started_ns;
        let length = self.slicing.length_at(Duration::from_nanos(elapsed_ns));
        self.due_ns = match length < self.drain_interval {
            true => self.started_ns + (elapsed_ns + 1).next_multiple_of(length.as_nanos() as u64),
            false => u64::MAX,
        };
    }
}
