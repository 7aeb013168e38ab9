//! x86-64, from the System V psABI and the kernel's ABI.

mod cursor;
mod generated;
pub mod hotspot;
mod rule;
pub mod v8;

pub use cursor::Cursor;
pub use generated::{Activation, stack_word};
pub use rule::{Kind, Rule, Saved};

/// DWARF register numbers.
pub mod register {
    pub const AX: u8 = 0;
    pub const BX: u8 = 3;
    pub const DI: u8 = 5;
    pub const BP: u8 = 6;
    pub const SP: u8 = 7;
    pub const R9: u8 = 9;
    pub const R12: u8 = 12;
    pub const R13: u8 = 13;
    pub const RETURN_ADDRESS: u8 = 16;
    pub const COUNT: usize = 16;
}

/// A function may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
/// The kernel's image and its modules lie from this address up.
pub const KERNEL_IMAGE_START: u64 = 0xffff_ffff_8000_0000;
/// The numbers of the system calls `futex`, `futex_waitv` and `futex_wait`.
pub const FUTEX_CALLS: [u64; 3] = [202, 449, 455];

/// What `pthread_self` returns in the thread that has this thread pointer, with glibc or musl.
#[inline(always)]
pub const fn pthread_self(thread_pointer: u64) -> u64 {
    thread_pointer
}

/// Keeps an eBPF program's later accesses after the load that it has just made. x86-64 never
/// reorders those, so there is nothing to do.
#[inline(always)]
pub fn order_after_load() {}

/// Keeps an eBPF program's earlier accesses before the store that it is about to make. x86-64
/// never reorders those either.
#[inline(always)]
pub fn order_before_store() {}
