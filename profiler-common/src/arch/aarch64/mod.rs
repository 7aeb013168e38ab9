//! arm64, from Arm's procedure call standard and the kernel's ABI.

mod cursor;
pub mod hotspot;
mod rule;
pub mod v8;

pub use cursor::Cursor;
pub use rule::{Kind, Rule, Saved};

/// DWARF register numbers.
pub mod register {
    pub const FRAME_POINTER: u8 = 29;
    pub const LINK: u8 = 30;
    pub const SP: u8 = 31;
    pub const COUNT: usize = 32;
}

/// Go saves a frame pointer just below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 16;
/// The numbers of the system calls `futex`, `futex_waitv` and `futex_wait`.
pub const FUTEX_CALLS: [u64; 3] = [98, 449, 455];
/// A call leaves its return address in the link register.
pub(super) const CALLS_PUSH: bool = false;
/// glibc's and musl's records of a thread are smaller than this.
const LARGEST_THREAD_RECORD: u64 = 4096;

/// Whether an address may lie in the kernel's image or in a module.
#[inline(always)]
pub const fn is_in_kernel_image(address: u64) -> bool {
    address >= 0xffff_8000_0000_0000
}

/// Whether `pthread_self` returns `id` in the thread that has this thread pointer. A thread's
/// record lies just below that.
#[inline(always)]
pub const fn is_pthread(id: u64, thread_pointer: u64) -> bool {
    thread_pointer.wrapping_sub(id) <= LARGEST_THREAD_RECORD
}

/// Whether a load or a store can pass an earlier one, in the ways that acquiring and releasing forbid.
pub const REORDERS_ACCESSES: bool = true;
/// Whether a function of an eBPF program can tail-call a runtime's program. If not, Python's walk
/// is built into every program, and no other runtime is read.
pub const HAS_TAIL_CALLS: bool = true;
/// Whether the kernel's own stacks can repeat a function that did not call itself.
pub const KERNEL_STACKS_REPEAT: bool = false;

/// A signed return address has its signature in the bits that no user address has.
#[inline(always)]
pub const fn without_signature(address: u64) -> u64 {
    address & ((1 << 48) - 1)
}

impl super::Activation {
    /// The instruction of an interrupted frame that is this many from its pc.
    #[inline(always)]
    fn instruction(&self, distance: isize) -> u32 {
        u32::from_le_bytes(self.code(4 * distance))
    }
}
