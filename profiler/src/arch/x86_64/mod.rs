//! x86-64.

pub mod cfi;
pub mod flow;
pub mod instructions;
pub mod jumps;
pub mod plt;
pub mod undescribed;

use profiler_common::arch::{Kind, Rule, Saved};

pub static PROGRAMS: &[u8] =
    aya::include_bytes_aligned!(concat!(env!("CARGO_MANIFEST_DIR"), "/ebpf/x86_64.bpf.o"));

pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;
pub const ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
pub const ELF_MACHINE: u16 = object::elf::EM_X86_64;
/// The field of the kernel's `task_struct` that holds the user thread pointer.
pub const THREAD_POINTER_FIELD: &str = "thread.fsbase";
/// Whether the fix for the lock-up in reading stacks shows in the kernel's code.
pub const SHOWS_LOCKUP_FIX: bool = true;
/// Every instruction's size is a multiple of this.
pub const INSTRUCTION_QUANTUM: u8 = 1;

/// `int3`.
pub const BREAKPOINT: &[u8] = &[0xcc];

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

/// The rule for Go code whose frame has grown to `size` bytes.
pub fn go_rule(size: i32) -> Rule {
    match i64::from(size) {
        0 => Rule::frameless(0),
        1..Rule::MAX_OFFSET => Rule { bp: Saved::PUSHED_FIRST, ..Rule::frameless(size) },
        _ => Rule::of_kind(Kind::Unsupported),
    }
}

/// Whether this kernel function is where a hardware interrupt starts.
pub fn enters_interrupt(function: &str) -> bool {
    ["asm_common_interrupt", "asm_sysvec_", "fred_extint"].iter().any(|it| function.starts_with(it))
}

/// About how long the kernel takes over one hit of a uprobe. Unless it can emulate the instruction
/// it must single-step it, and under a hypervisor that is far slower.
pub fn uprobe_cost_ns(is_emulated: bool) -> u32 {
    let is_virtual = std::arch::x86_64::__cpuid(1).ecx >> 31 == 1;
    match (is_emulated, is_virtual) {
        (true, _) => 1000,
        (false, false) => 2000,
        (false, true) => 12_000,
    }
}
