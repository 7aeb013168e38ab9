//! x86-64, from the System V psABI and the kernel's ABI.

mod cursor;
pub mod hotspot;
mod rule;
pub mod v8;

pub use cursor::Cursor;
pub use rule::{Kind, Rule, Saved};

/// DWARF register numbers.
pub mod register {
    pub const AX: u8 = 0;
    pub const BX: u8 = 3;
    pub const DI: u8 = 5;
    pub const BP: u8 = 6;
    pub const FRAME_POINTER: u8 = BP;
    pub const SP: u8 = 7;
    pub const R9: u8 = 9;
    pub const R12: u8 = 12;
    pub const R13: u8 = 13;
    pub const RETURN_ADDRESS: u8 = 16;
    pub const COUNT: usize = 16;
}

/// A function may keep data this far below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
/// The numbers of the system calls `futex`, `futex_waitv` and `futex_wait`.
pub const FUTEX_CALLS: [u64; 3] = [202, 449, 455];
/// A call pushes its return address.
pub(super) const CALLS_PUSH: bool = true;
/// Whether a load or a store can pass an earlier one, in the ways that acquiring and releasing forbid.
pub const REORDERS_ACCESSES: bool = false;
/// Whether a function of an eBPF program can tail-call a runtime's program. If not, Python's walk
/// is built into every program, and no other runtime is read.
pub const HAS_TAIL_CALLS: bool = true;
/// Whether the kernel's own stacks can repeat a function that did not call itself.
pub const KERNEL_STACKS_REPEAT: bool = false;

const PUSH_BP: u8 = 0x55;
const POP_BP: u8 = 0x5d;
const RETURN: u8 = 0xc3;

/// Whether an address may lie in the kernel's image or in a module.
#[inline(always)]
pub const fn is_in_kernel_image(address: u64) -> bool {
    address >= 0xffff_ffff_8000_0000
}

/// Whether `pthread_self` returns `id` in the thread that has this thread pointer, with glibc or musl.
#[inline(always)]
pub const fn is_pthread(id: u64, thread_pointer: u64) -> bool {
    id == thread_pointer
}

impl super::Activation {
    /// Whether an interrupted frame has these bytes at this distance from its pc.
    #[inline(always)]
    fn has_code<const N: usize>(&self, distance: isize, bytes: [u8; N]) -> bool {
        // This has no branch, so the verifier sees one path through it.
        self.code::<N>(distance)
            .into_iter()
            .zip(bytes)
            .fold(0, |differences, (a, b)| differences | a ^ b)
            == 0
    }
}
