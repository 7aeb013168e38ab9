//! The table of threads and their open waits.
//!
//! The kernel credits a wait when it ends, and user space credits open ones at each drain. Each
//! takes the time it credits out of [`Thread::credited_until`] atomically, so none is counted twice.

use crate::arch::KERNEL_IMAGE_START;
use crate::count::{CountKey, Labels, Leaf, Name};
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
    /// For a lock, its address. For a runnable thread, the CPU that it waits for.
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
        let lock = if object >= KERNEL_IMAGE_START { object } else { 0 };
        Labels {
            process_name: name(&self.process_name),
            thread_name: name(&self.thread_name),
            cgroup: self.cgroup.get(),
            leaf: Leaf { state: self.state.get(), detail: Name([lock, self.lock_flags.get()]) },
        }
    }
}
