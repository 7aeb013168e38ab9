//! What the kernel keeps about the calls that are being timed.
//!
//! Nobody knows a call's length until it ends. So the samples taken inside it are held with its
//! thread, and are counted at its return, under the bucket of its length.

use bytemuck::{Pod, Zeroable};

use crate::count::{Count, CountKey};
use crate::latency;
use crate::word::Word;

/// Calls of different names can be open inside each other, this deep.
pub const MOST_OPEN_CALLS: usize = 4;
/// All system call numbers are below this.
pub const SYSTEM_CALLS: usize = 1024;

/// What is wanted of one system call.
pub mod wanted {
    /// These bits hold one more than its index among the timed calls, or 0.
    pub const CALL: u64 = 0xffff;
    pub const EVENT: u64 = 1 << 16;
}

/// A thread that has made a timed call. The kernel sees words, and user space a copy of them.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Caller<W = Word> {
    /// The outermost comes first.
    pub open: [OpenCall<W>; MOST_OPEN_CALLS],
    pub exec_id: W,
    /// The hash of the sample that was held last, or 0.
    pub last_held: W,
    /// The count and weight of the samples that there was no room to hold.
    pub not_held: [W; 2],
    /// In wall mode, the outermost call's time on a CPU up to its last switch, and its ticks.
    pub run_ns: W,
    pub ticks: W,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct OpenCall<W = Word> {
    /// 0 if no call is open here.
    pub started_ns: W,
    pub index: W,
    /// The stack pointer at the function's first instruction, and the return address that it points
    /// to. Both are 0 for a system call.
    pub sp: W,
    pub return_address: W,
}

pub const CALLER_WORDS: usize = size_of::<Caller>() / 8;

impl Caller<u64> {
    pub fn from_words(words: [u64; CALLER_WORDS]) -> Self {
        let (calls, rest) = words.split_at(4 * MOST_OPEN_CALLS);
        let call = |at: usize| {
            let [started_ns, index, sp, return_address] = calls.as_chunks().0[at];
            OpenCall { started_ns, index, sp, return_address }
        };
        Self {
            open: core::array::from_fn(call),
            exec_id: rest[0],
            last_held: rest[1],
            not_held: [rest[2], rest[3]],
            run_ns: rest[4],
            ticks: rest[5],
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HeldKey {
    pub tid: u64,
    /// A hash of the stack and the labels. It is never 0.
    pub hash: u64,
}

/// The samples of one stack in one open call.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Held {
    /// The hash of the thread's entry before this one, or 0.
    pub previous: u64,
    pub key: CountKey,
    pub count: Count,
}

/// The lengths of the calls of one name, since user space last took them.
#[repr(C)]
pub struct Histogram {
    pub total_ns: Word,
    pub longest_ns: Word,
    pub buckets: [Word; latency::BUCKETS],
}

/// The call that a sample was in. It is all zeroes outside calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct CallLabel(pub u64);

impl CallLabel {
    const RUNNING: u64 = 1 << 32;

    #[inline(always)]
    pub const fn new(index: u64, bucket: usize) -> Self {
        Self((index + 1) | (bucket as u64) << 16)
    }

    /// The call had not returned when the recording ended.
    pub const fn running(self) -> Self {
        Self(self.0 | Self::RUNNING)
    }

    /// The call's index, its bucket, and whether it was still running.
    pub fn parts(self) -> Option<(usize, u16, bool)> {
        let index = usize::from(self.0 as u16).checked_sub(1)?;
        Some((index, (self.0 >> 16) as u16, self.0 & Self::RUNNING != 0))
    }
}

/// What a uprobe's program is told of the place that it fired at.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cookie {
    pub call_index: u16,
    /// How far the stack pointer is below the return address there.
    pub pushed_bytes: u16,
    /// About how long the kernel takes over one hit.
    pub cost_ns: u32,
}

impl Cookie {
    pub const fn bits(self) -> u64 {
        self.call_index as u64 | (self.pushed_bytes as u64) << 16 | (self.cost_ns as u64) << 32
    }

    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self {
            call_index: bits as u16,
            pushed_bytes: (bits >> 16) as u16,
            cost_ns: (bits >> 32) as u32,
        }
    }
}
