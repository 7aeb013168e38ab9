//! The instructions and fields that the decoders share. Registers are named as in the Power ISA.

pub use crate::arch::words::{placed, signed_field, words};

pub const SP: u32 = 1;
pub const NOP: u32 = 0x6000_0000;
/// `bctr`, and the `mtctr r12` before it when it leads to another function.
pub const JUMP: u32 = 0x4e80_0420;
pub const AIM_AT_FUNCTION: u32 = 0x7d89_03a6;
/// `bcl 20, 31, .+4`, which only reads the pc.
pub const READ_PC: u32 = 0x429f_0005;

/// The primary opcodes.
pub mod opcode {
    /// The first half of an instruction of eight bytes.
    pub const PREFIX: u32 = 1;
    pub const ADD_CONSTANT: u32 = 14;
    pub const BRANCH_IF: u32 = 16;
    pub const SYSTEM_CALL: u32 = 17;
    pub const BRANCH: u32 = 18;
    /// Among others, the branches through the link and count registers.
    pub const CONTROL: u32 = 19;
    /// Most operations on two registers, and moves from special ones.
    pub const EXTENDED: u32 = 31;
    pub const LOAD: u32 = 58;
    pub const STORE: u32 = 62;
}

/// RT or RS.
pub fn first_register(word: u32) -> u32 {
    word >> 21 & 31
}

/// RA.
pub fn second_register(word: u32) -> u32 {
    word >> 16 & 31
}

pub fn extended_opcode(word: u32) -> u32 {
    word >> 1 & 0x3ff
}

/// Whether this is `mflr`, to any register.
pub fn reads_link(word: u32) -> bool {
    word & !(31 << 21) == 0x7c08_02a6
}

/// The bytes by which a `stdu` lowers the stack pointer.
pub fn pushed_bytes(word: u32) -> Option<u16> {
    let is_push = word >> 26 == opcode::STORE && word & 3 == 1 && second_register(word) == SP;
    (-signed_field(word & !3, 0, 16)).try_into().ok().filter(|_| is_push)
}
