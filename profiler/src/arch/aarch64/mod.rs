//! arm64.

pub mod cfi;
mod encoding;
pub mod flow;
pub mod instructions;
pub mod jumps;
pub mod plt;
pub mod undescribed;

use profiler_common::arch::{Kind, Rule, Saved};

pub static PROGRAMS: &[u8] =
    aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/aarch64.bpf.o"));

pub const ARCHITECTURE: object::Architecture = object::Architecture::Aarch64;
pub const ELF_MACHINE: u16 = object::elf::EM_AARCH64;
/// It gives the meaning of the rules for signed return addresses.
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
/// The field of the kernel's `task_struct` that holds the user thread pointer.
pub const THREAD_POINTER_FIELD: &str = "thread.uw.tp_value";
/// The fix for the lock-up in reading stacks adds no call here, so the kernel's code cannot show it.
pub const SHOWS_LOCKUP_FIX: bool = false;
/// Every instruction's size is a multiple of this.
pub const INSTRUCTION_QUANTUM: u8 = 4;

/// `brk #5`.
pub const BREAKPOINT: &[u8] = &[0xa0, 0x00, 0x20, 0xd4];

/// The rule for Go code whose frame has grown to `size` bytes. Its record is at its lower end.
pub fn go_rule(size: i32) -> Rule {
    match (i64::from(size), size as u32) {
        (0, _) => Rule::frameless(0),
        (1..Rule::MAX_OFFSET, size) => {
            Rule { return_address: size, frame_pointer: Saved::InRecord, ..Rule::frameless(size) }
        }
        _ => Rule::of_kind(Kind::Unsupported),
    }
}

/// Whether this kernel function is where a hardware interrupt starts.
pub fn enters_interrupt(function: &str) -> bool {
    ["el1h_64_irq", "el0t_64_irq", "call_on_irq_stack"].iter().any(|it| function.starts_with(it))
}

/// About how long the kernel takes over one hit of a uprobe. Unless it can emulate the instruction
/// it must single-step it, which takes a second exception.
pub fn uprobe_cost_ns(is_emulated: bool) -> u32 {
    if is_emulated { 1000 } else { 3000 }
}
