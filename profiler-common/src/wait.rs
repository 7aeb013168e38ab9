//! The table of threads and their open waits.
//!
//! The kernel credits a wait when it ends, and user space credits open ones at each drain. Each
//! takes the time it credits out of [`Thread::credited_until`] atomically, so none is counted twice.

use crate::arch::is_in_kernel_image;
use crate::count::{Circumstances, CountKey, Labels, Leaf, Name, State};
use crate::stack::StackId;
use crate::word::Word;

pub const THREADS_PER_BUCKET: usize = 8;
/// Above this many switches a second on one CPU, short waits are sampled.
pub const WALKS_PER_SECOND: u64 = 20_000;
/// A wait this long is never sampled: it counts once, with its true length.
pub const LONG_WAIT_NS: u64 = 1_000_000;
/// A thread's waits are sampled only after this many short ones in a row.
pub const SHORT_WAITS_BEFORE_SAMPLING: u64 = 256;

/// The flags of the kernel's `contention_begin` tracepoint.
pub mod lock_flag {
    pub const SPIN: u64 = 1;
    pub const READ: u64 = 1 << 1;
    pub const WRITE: u64 = 1 << 2;
    pub const REAL_TIME: u64 = 1 << 3;
    pub const PER_CPU: u64 = 1 << 4;
    pub const MUTEX: u64 = 1 << 5;
}

/// The kernel's thread id picks the bucket, so a neighbour's switch costs one cache line.
#[repr(C)]
pub struct Bucket {
    /// 0 for a free slot.
    pub global_tids: [Word; THREADS_PER_BUCKET],
    pub threads: [Thread; THREADS_PER_BUCKET],
}

#[repr(C)]
pub struct Thread {
    /// 0 while the thread is not waiting. The other fields change only while it is 0.
    pub credited_until: Word,
    pub began_ns: Word,
    pub stack: Word,
    /// A [`crate::count::State`].
    pub state: Word,
    /// For a runnable thread, the CPU that it waits for. Else the address of its lock, or 0.
    pub object: Word,
    pub lock_flags: Word,
    /// How many short waits this one stands for; 0 if sampling passed it over.
    pub scale: Word,
    /// The pid in the upper half, the thread id in the lower.
    pub ids: Word,
    pub process_name: [Word; 2],
    pub thread_name: [Word; 2],
    pub cgroup: Word,
    pub short_waits: Word,
    /// Its time on a CPU so far, and how much of that its ticks have carried.
    pub run_ns: Word,
    pub carried_ns: Word,
    /// The time stolen from it that no tick has carried yet.
    pub stolen_ns: Word,
    /// The true time of its sampled waits less what they were counted as. It is signed.
    pub uncounted_ns: Word,
    /// A wait that has ended but has no stack yet: its weight, then its length and state.
    pub held_back: [Word; 2],
    /// Who ended its last wait, as in [`Circumstances`].
    pub waker: Word,
    pub waker_name: [Word; 2],
}

/// The waits of the threads that the table has no room for, in one word so that it is never torn.
///
/// The low bits count those that are open. The rest are the sum of all their end times less the sum
/// of all their start times, in microseconds, and wrap around.
#[derive(Clone, Copy, Default)]
pub struct Overflow(pub u64);

impl Overflow {
    /// The kernel's thread ids have this many bits.
    pub const THREAD_BITS: u32 = 22;

    /// Add this when a wait starts at that time, and subtract it when one ends.
    #[inline(always)]
    pub const fn of_one_wait(time_ns: u64) -> Self {
        Self(1u64.wrapping_sub((time_ns / 1000) << Self::THREAD_BITS))
    }

    #[inline(always)]
    pub const fn open_waits(self) -> u64 {
        self.0 % (1 << Self::THREAD_BITS)
    }

    /// How many microseconds were waited between two readings, each with its time. It can be a
    /// little below zero, if a wait's end was added just after a reading.
    pub const fn micros_since(self, now_ns: u64, earlier: Self, earlier_ns: u64) -> i64 {
        self.ended_at(now_ns).wrapping_sub(earlier.ended_at(earlier_ns)) as i64 >> Self::THREAD_BITS
    }

    const fn ended_at(self, time_ns: u64) -> u64 {
        self.0.wrapping_sub(self.open_waits().wrapping_mul(Self::of_one_wait(time_ns).0))
    }
}

impl Thread {
    /// The key to count its wait under, which still lacks the hash of the labels.
    #[inline(always)]
    pub fn key(&self) -> CountKey {
        let (ids, stack) = (self.ids.get(), StackId(self.stack.get()));
        CountKey { pid: (ids >> 32) as u32, tid: ids as u32, stack, labels: 0 }
    }

    /// Whether its wait is for a lock that never sleeps. The kernel skips a program that would
    /// interrupt itself, so an interrupt's wait for such a lock may be left open by mistake.
    #[inline(always)]
    pub fn is_spinning(&self) -> bool {
        self.lock_flags.get() & (lock_flag::SPIN | lock_flag::MUTEX) == lock_flag::SPIN
    }

    /// A runnable thread's labels still lack the name of whoever holds its CPU.
    #[inline(always)]
    pub fn labels(&self) -> Labels {
        let name = |words: &[Word; 2]| Name([words[0].get(), words[1].get()]);
        let object = self.object.get();
        // Only locks in the kernel's image and modules have names.
        let lock = if is_in_kernel_image(object) { object } else { 0 };
        Labels {
            process_name: name(&self.process_name),
            thread_name: name(&self.thread_name),
            cgroup: self.cgroup.get(),
            leaf: Leaf { state: self.state.get(), detail: Name([lock, self.lock_flags.get()]) },
            circumstances: Circumstances::default(),
        }
    }

    /// The lock that its wait is for, or 0. Spinlocks with no name are too many to tell apart.
    #[inline(always)]
    pub fn lock(&self) -> u64 {
        let (is_runnable, object) = (self.state.get() == State::Runnable as u64, self.object.get());
        if is_runnable || (self.is_spinning() && !is_in_kernel_image(object)) { 0 } else { object }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overflow_adds_up_open_and_ended_waits_after_a_year_of_uptime() {
        let at = |micros: u64| 32_000_000_000_000_000 + micros * 1000;
        let wait = |micros| Overflow::of_one_wait(at(micros)).0;
        let three_open = Overflow(wait(10).wrapping_add(wait(20)).wrapping_add(wait(30)));
        let one_open = Overflow(three_open.0.wrapping_sub(wait(110)).wrapping_sub(wait(150)));
        assert_eq!([three_open, one_open].map(Overflow::open_waits), [3, 1]);
        assert_eq!(three_open.micros_since(at(100), Overflow(0), 0), 90 + 80 + 70);
        assert_eq!(one_open.micros_since(at(200), three_open, at(100)), 10 + 50 + 100);
    }
}
