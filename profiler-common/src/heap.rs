//! What the kernel keeps about the heap: the blocks that were chosen, until they are freed.
//!
//! A block is counted under its stack as [`State::Allocated`], and again as [`State::Freed`]. Both
//! counts weigh bytes, and have their objects in place of a longest wait.

use bytemuck::{Contiguous, Pod, Zeroable};

use crate::count::{Circumstances, Count, CountKey, Leaf, Name, State};
use crate::stack::StackId;

/// With a longer one, [`draw`] would overflow.
pub const LONGEST_PERIOD: u64 = 1 << 30;

/// The bytes and the objects that an allocation stands for, or zeroes if it is not chosen.
///
/// Its chance is its size over the period, and it weighs the inverse of that. So every size has
/// its true total on average, and no state is shared between calls.
#[inline(always)]
pub fn draw(size: u64, period: u64, mut random: impl FnMut() -> u32) -> (u64, u64) {
    if size >= period {
        (size, 1)
    } else if u64::from(random()) * period < size << 32 {
        // Rounding at random keeps the objects whole, and their mean exact.
        let size = size.max(1);
        (period, (period + u64::from(random()) % size) / size)
    } else {
        (0, 0)
    }
}

/// What a probed function does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Operation {
    /// Frees `block`, and returns `count` times `size` bytes. Any of the three can be absent.
    Heap,
    /// Stores the address of `size` bytes in `block`, and returns 0.
    Store,
    /// `mmap`, with its protection in `count`.
    Map,
    Unmap,
    /// `mremap`, with the old size in `count`.
    Remap,
    /// The probe is on a return instruction.
    Return,
}

/// What the program is told of the place that it fired at. It is the probe's cookie.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Probe {
    /// An [`Operation`].
    pub operation: u8,
    /// Bits from [`manner`].
    pub manner: u8,
    /// Four bits each for `block`, `size`, `count` and `flags`: a register, or [`Self::ABSENT`].
    pub operands: u16,
    /// How far the stack pointer is below where the function's first instruction had it.
    pub pushed_bytes: u16,
    /// About how long the kernel takes over one hit.
    pub cost_ns: u16,
}

impl Probe {
    /// The registers of the first six arguments come first, and then that of the result.
    pub const RESULT: usize = 6;
    pub const ABSENT: usize = 7;

    #[inline(always)]
    pub const fn register(self, operand: usize) -> usize {
        (self.operands >> (4 * operand)) as usize & Self::ABSENT
    }
}

pub mod manner {
    /// The kernel may replace the return address, since nothing is ever thrown through this call.
    pub const RETURN_PROBE: u8 = 1;
    /// The result may lie inside what an inner call returned, so inner calls do not count.
    pub const ENCLOSES: u8 = 2;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct BlockKey {
    /// The program, or [`Self::FREED`].
    pub owner: u64,
    pub place: u64,
}

impl BlockKey {
    /// Owns the blocks that were freed when no count map could take that.
    pub const FREED: u64 = 0;

    /// Part of a mapping can be unmapped, so it must be found from any address in it. Its `level`
    /// is the logarithm of its length, rounded down, and its `cell` is its start shifted by that.
    /// No two mappings share both, and one that holds an address starts at most two cells before.
    #[inline(always)]
    pub const fn of_mapping(owner: u64, level: u64, cell: u64) -> Self {
        Self { owner: owner ^ level << 1, place: cell }
    }

    /// The lowest bits tell a mapping's level, and are the same in every program's own key.
    #[inline(always)]
    pub const fn program(bits: u64) -> u64 {
        bits & !0x7f | 1
    }
}

/// A chosen allocation, or a mapping.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Block {
    pub address: u64,
    pub bytes: u64,
    pub objects: u64,
    pub stack: StackId,
    pub pid: u32,
    pub tid: u32,
    pub process_name: Name,
    pub thread_name: Name,
    pub cgroup: u64,
}

impl Block {
    /// Fills in all but the hash of the labels.
    #[inline(always)]
    pub fn describe(&self, state: State, key: &mut CountKey, count: &mut Count) {
        (key.pid, key.tid, key.stack) = (self.pid, self.tid, self.stack);
        count.count = (state == State::Allocated).into();
        (count.weight, count.longest_ns) = (self.bytes, self.objects);
        let labels = &mut count.labels;
        (labels.process_name, labels.thread_name) = (self.process_name, self.thread_name);
        (labels.cgroup, labels.circumstances) = (self.cgroup, Circumstances::default());
        labels.leaf = Leaf { state: state as u64, detail: Name::default() };
    }
}

/// A thread's call that has yet to return its address.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pending {
    /// The stack pointer at the function's first instruction.
    pub sp: u64,
    pub probe: Probe,
    /// It has no bytes if the call was not chosen. For [`Operation::Store`], its address is where
    /// the real one will be.
    pub block: Block,
}

/// The bits of the word that is kept for each program with a block. The rest are the levels of its
/// mappings.
pub mod owner {
    pub const HAS_EXITED: u64 = 1;
    pub const HAS_EXECED: u64 = 2;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_has_its_true_bytes_and_objects() {
        const PERIOD: u64 = 4096;
        let mut random = fastrand::Rng::with_seed(1);
        for size in [40, 1000, 2731, 4095, 4096, 100_000] {
            let calls = 40_000 * PERIOD / size.min(PERIOD);
            let drawn = (0..calls).map(|_| draw(size, PERIOD, || random.u32(..)));
            let (bytes, objects) = drawn.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            for ratio in [bytes as f64 / (calls * size) as f64, objects as f64 / calls as f64] {
                assert!((0.975..1.025).contains(&ratio), "{size}: {ratio}");
            }
        }
    }
}
