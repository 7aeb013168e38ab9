//! Little-endian 64-bit POWER, from the ELF V2 ABI and the kernel's ABI.

mod cursor;
mod rule;
mod unread;

pub use cursor::Cursor;
pub use rule::{Kind, Rule, Saved};
pub use unread::{hotspot, v8};

/// DWARF register numbers.
pub mod register {
    pub const SP: u8 = 1;
    pub const FRAME_POINTER: u8 = 31;
    pub const LINK: u8 = 65;
    pub const COUNT: usize = 32;
}

/// A function may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 288;
/// The numbers of the system calls `futex`, `futex_waitv` and `futex_wait`.
pub const FUTEX_CALLS: [u64; 3] = [221, 449, 455];
/// A call leaves its return address in the link register.
pub(super) const CALLS_PUSH: bool = false;
/// Whether a load or a store can pass an earlier one, in the ways that acquiring and releasing forbid.
pub const REORDERS_ACCESSES: bool = true;
/// Whether a function of an eBPF program can tail-call a runtime's program. If not, Python's walk
/// is built into every program, and no other runtime is read.
pub const HAS_TAIL_CALLS: bool = false;
/// Whether the kernel's own stacks hold the link register too, which can repeat a function.
pub const KERNEL_STACKS_REPEAT: bool = true;

/// Whether an address may lie in the kernel's image or in a module. The image is at the start of
/// the map of all memory, and modules are in the area after that.
#[inline(always)]
pub const fn is_in_kernel_image(address: u64) -> bool {
    address >> 28 == 0xc_0000_0000 || address >> 48 == 0xc008
}

/// Whether `pthread_self` returns `id` in the thread that has this thread pointer.
#[inline(always)]
pub const fn is_pthread(id: u64, thread_pointer: u64) -> bool {
    // glibc's and musl's records of a thread lie just below it, and are smaller than this.
    thread_pointer.wrapping_sub(id) <= 4096
}
