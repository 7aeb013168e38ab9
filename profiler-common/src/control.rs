//! Words that both sides map, so that neither needs a system call to reach the other.

use crate::cache::Tables;
use crate::call::SYSTEM_CALLS;
use crate::reason::Reason;
use crate::scratch::Spaces;
use crate::word::Word;

#[repr(C, align(64))]
pub struct Control {
    pub phase: Word,
    /// When sampling began, on the monotonic clock.
    pub started_ns: Word,
    /// Nonzero while the task iterator is to open waits for the threads that it finds blocked. Only
    /// at the start is it known that they have waited since `started_ns`.
    pub adopts_sleepers: Word,
    /// The launcher's exec count, which the command shares until it execs.
    pub launcher_exec_id: Word,
    /// A [`Skipping`].
    pub skipping: Word,
    /// An [`Overflow`](crate::wait::Overflow).
    pub overflow: Word,
    /// Nonzero if the table of heap blocks has some that user space is to remove.
    pub has_dead_blocks: Word,
    /// Entries in each count map. They are written often, so they get a cache line of their own.
    pub entries: Entries,
}

/// Whether walks may be skipped. That takes one more program, which is attached only when needed.
#[repr(u64)]
pub enum Skipping {
    NotNeeded,
    Wanted,
    Allowed,
}

#[repr(C, align(64))]
pub struct Entries(pub [Word; 2]);

#[repr(C)]
pub struct Shared {
    pub control: Control,
    pub cache: Tables,
    /// What is [`wanted`](crate::call::wanted) of each.
    pub system_calls: [Word; SYSTEM_CALLS],
}

/// Whether to sample, which count map to use, and the epoch of the seen set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Phase(pub u64);

impl Phase {
    const ON: u64 = 1;
    const SIDE: u64 = 2;
    const EPOCH: u64 = 4;

    #[inline(always)]
    pub const fn is_on(self) -> bool {
        self.0 & Self::ON != 0
    }

    #[inline(always)]
    pub const fn side(self) -> usize {
        (self.0 / Self::SIDE % 2) as usize
    }

    #[inline(always)]
    pub const fn epoch(self) -> u64 {
        self.0 / Self::EPOCH
    }

    pub const fn turned(self, on: bool) -> Self {
        Self(self.0 & !Self::ON | on as u64)
    }

    pub const fn flipped(self) -> Self {
        Self(self.0 ^ Self::SIDE)
    }

    pub const fn in_next_epoch(self) -> Self {
        Self(self.0 + Self::EPOCH)
    }
}

/// The part of each CPU's state that user space sees.
#[repr(C)]
pub struct CpuStatus {
    pub scratch: Spaces,
    /// The samples that have passed the filter here. It is counted apart from all that is done with
    /// them afterwards, so that user space can check that it has accounted for each one.
    pub admitted: Word,
    /// Set by user space for CPUs that `--cpu` leaves out.
    pub ignored: Word,
    /// The kernel's pid of the process now running here. Kept only in the waiting modes.
    pub running_pid: Word,
    pub missed_ticks: Word,
    /// An estimate of the time that probes have cost the targets.
    pub probe_cost_ns: Word,
    /// Samples that no count map could take, by reason, and their weight.
    pub lost: [[Word; 2]; Reason::SLOTS],
}

/// The kernel's text for one of its addresses, ending in a zero byte; or the bytes there.
#[repr(C)]
pub struct Description(pub [Word; 80]);
