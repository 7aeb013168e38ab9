//! Little-endian 64-bit POWER.

pub mod cfi;
mod encoding;
pub mod flow;
pub mod instructions;
pub mod jumps;
pub mod numbers;
pub mod plt;
pub mod undescribed;

use profiler_common::arch::{Kind, Rule, Saved};

pub static PROGRAMS: &[u8] =
    aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/powerpc64.bpf.o"));

pub const ARCHITECTURE: object::Architecture = object::Architecture::PowerPc64;
pub const ELF_MACHINE: u16 = object::elf::EM_PPC64;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
/// The field of the kernel's `task_struct` that leads to the user thread pointer.
pub const THREAD_POINTER_FIELD: &str = "thread.regs";
/// The fix for the lock-up in reading stacks adds no call here, so the kernel's code cannot show it.
pub const SHOWS_LOCKUP_FIX: bool = false;
/// Every instruction's size is a multiple of this.
pub const INSTRUCTION_QUANTUM: u8 = 4;

/// `trap`.
pub const BREAKPOINT: &[u8] = &[0x08, 0x00, 0xe0, 0x7f];

/// The rule for Go code whose frame has grown to `size` bytes.
pub fn go_rule(size: i32) -> Rule {
    match u32::try_from(size) {
        Ok(0) => Rule::frameless(0),
        Ok(size) => Rule { return_address: Saved::AtStackPointer, ..Rule::frameless(size) },
        Err(_) => Rule::of_kind(Kind::Unsupported),
    }
}

/// Whether this kernel function is where a hardware interrupt starts.
pub fn enters_interrupt(function: &str) -> bool {
    ["do_IRQ", "timer_interrupt", "doorbell_exception"].contains(&function)
}

/// About how long the kernel takes over one hit of a uprobe. It emulates most instructions.
pub fn uprobe_cost_ns(is_emulated: bool) -> u32 {
    if is_emulated { 1000 } else { 3000 }
}
