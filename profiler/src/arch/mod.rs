//! All that user space knows about the CPU. Each CPU's module exports the same names.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod cpu;
pub mod path;
pub mod system_calls;

pub use cpu::*;

/// What a PLT stub does.
#[derive(Debug, PartialEq)]
pub enum Stub {
    JumpsThrough {
        slot: u64,
    },
    #[cfg_attr(
        not(target_arch = "x86_64"),
        expect(dead_code, reason = "other CPUs have no such stub")
    )]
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
pub enum Reference {
    /// The instruction reads or writes there.
    Data(u64),
    /// The instruction only takes the address.
    Pointer(u64),
}
