//! All that user space knows about the CPU. Each CPU's module exports the same names.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "powerpc64", path = "powerpc64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
pub mod path;
pub mod system_calls;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
#[cfg(any(test, not(target_arch = "x86_64")))]
mod words;

pub use cpu::*;

/// What a PLT stub does.
#[derive(Debug, PartialEq)]
#[allow(dead_code, reason = "no CPU has every kind")]
pub enum Stub {
    JumpsThrough {
        slot: u64,
    },
    /// The slot is this far from the start of `.got`.
    JumpsThroughGot {
        offset: i64,
    },
    BindsLazily {
        relocation: usize,
    },
}

/// What placing a probe needs to know of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    /// A branch may skip this many bytes, as glibc's do to leave a `lock` out.
    pub optional_prefix_bytes: u8,
    pub flow: Flow,
    pub probing: Probing,
    pub is_nop: bool,
    /// Whether it only marks a place that indirect branches may lead to.
    pub is_landing_mark: bool,
    /// The bytes by which it grows the stack. `None` if it moves the stack pointer in another way.
    pub stack_growth: Option<u16>,
    pub reference: Option<Reference>,
}

/// Where execution goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// To the next instruction, after work that can take any time.
    Call,
    Return,
    Jump(u64),
    /// To this address, or to the next instruction.
    Branch(u64),
    /// Through a jump table.
    Switch,
    IndirectJump,
    Stop,
}

impl Flow {
    /// Where it leads, if it is a direct jump.
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Jump(target) | Self::Branch(target) => Some(target),
            _ => None,
        }
    }
}

/// What the kernel does with an instruction that has a uprobe on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probing {
    Emulated,
    /// It single-steps a copy, which costs about ten times as much.
    Stepped,
    Refused,
}

/// A fixed address in an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_arch = "powerpc64", expect(dead_code, reason = "it has no such operands"))]
pub enum Reference {
    /// The instruction reads or writes there.
    Data(u64),
    /// The instruction only takes the address.
    Pointer(u64),
}
