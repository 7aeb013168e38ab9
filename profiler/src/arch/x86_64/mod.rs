//! x86-64.

pub mod cfi;
pub mod jumps;
pub mod plt;
pub mod undescribed;

use profiler_common::arch::{Kind, Rule, Saved};

pub const ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
pub const ELF_MACHINE: u16 = object::elf::EM_X86_64;
/// The field of the kernel's `task_struct` that holds the user thread pointer.
pub const THREAD_POINTER_FIELD: &str = "thread.fsbase";

/// `int3`.
pub const BREAKPOINT: u8 = 0xcc;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

/// The rule for Go code whose frame has grown to `size` bytes.
pub fn go_rule(size: i32) -> Rule {
    match i64::from(size) {
        0 => Rule::frameless(0),
        1..Rule::MAX_OFFSET => Rule { bp: Saved::PUSHED_FIRST, ..Rule::frameless(size) },
        _ => Rule::of_kind(Kind::Unsupported),
    }
}
