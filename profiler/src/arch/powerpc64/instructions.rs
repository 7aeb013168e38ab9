//! Decodes machine code, as far as placing probes needs.
//!
//! Functions hold data: their jump tables, and a table for tracebacks after their last instruction.
//! Neither looks like a return, and no probe goes anywhere else after the start.

use gimli::{CfaRule, Register};

use super::encoding::*;
use crate::arch::{Flow, Instruction, Probing};

/// Decodes `code`, which is loaded at `address`.
pub fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let (mut words, mut previous, mut is_traceback) = (placed(code, address).peekable(), 0, false);
    std::iter::from_fn(move || {
        let (word, address) = words.next()?;
        // The table starts with a zero, and can end in the function's name.
        is_traceback |= word == 0;
        let word = if is_traceback { 0 } else { word };
        let is_long = word >> 26 == opcode::PREFIX && words.next().is_some();
        let flow = flow(word, address, previous);
        previous = word;
        Some(Instruction {
            address,
            length: if is_long { 8 } else { 4 },
            optional_prefix_bytes: 0,
            flow,
            probing: probing(word, flow),
            is_nop: word == NOP,
            is_landing_mark: false,
            stack_growth: stack_growth(word),
            reference: None,
        })
    })
}

/// Once `code` has run from a function's start: which argument is in each of the registers for
/// the first six, and in that for the result.
pub fn arguments_after(code: &[u8]) -> [Option<u8>; 7] {
    let are_intact = placed(code, 0).all(|(word, _)| word == NOP || finds_toc(word));
    std::array::from_fn(|index| (are_intact && index < 6).then_some(index as u8))
}

/// Whether the stack is as the caller left it, which it must be for a tail call.
pub fn is_frame_empty(cfa: &CfaRule<usize>) -> bool {
    matches!(cfa, CfaRule::RegisterAndOffset { register: Register(1), offset: 0 })
}

/// A return may have a condition. `previous` is the instruction before.
pub(super) fn flow(word: u32, address: u64, previous: u32) -> Flow {
    let (links, is_relative) = (word & 1 == 1, word & 2 == 0);
    let target = |bits| address.wrapping_add_signed(4 * signed_field(word, 2, bits));
    match (word >> 26, extended_opcode(word)) {
        _ if word == READ_PC => Flow::Next,
        (opcode::BRANCH | opcode::BRANCH_IF, _) | (opcode::CONTROL, 16 | 528 | 560) if links => {
            Flow::Call
        }
        (opcode::SYSTEM_CALL, _) => Flow::Call,
        (opcode::BRANCH, _) if is_relative => Flow::Jump(target(24)),
        (opcode::BRANCH_IF, _) if is_relative => Flow::Branch(target(14)),
        (opcode::CONTROL, 16) => Flow::Return,
        // The ABI passes a function its own address in r12, so other registers lead to cases.
        (opcode::CONTROL, 528) if is_aim(previous) && previous != AIM_AT_FUNCTION => Flow::Switch,
        (opcode::BRANCH | opcode::BRANCH_IF, _) | (opcode::CONTROL, 528 | 560) => {
            Flow::IndirectJump
        }
        (0, _) => Flow::Stop,
        // `trap`
        (opcode::EXTENDED, 4) if first_register(word) == 31 => Flow::Stop,
        _ => Flow::Next,
    }
}

/// Whether this is `mtctr`, from any register.
fn is_aim(word: u32) -> bool {
    (word ^ AIM_AT_FUNCTION) & !(31 << 21) == 0
}

/// Whether it is one of the two instructions that find the table of contents at a function's
/// *global entry point*. Calls from the same file skip them, and so would miss a probe there.
fn finds_toc(word: u32) -> bool {
    // `addis r2, r12`, `lis r2` and `addi r2, r2`; or `ld r2, -8(r12)` and `add r2, r2, r12`.
    matches!(word >> 16, 0x3c4c | 0x3c40 | 0x3842) || matches!(word, 0xe84c_fff8 | 0x7c42_6214)
}

/// This keeps to what every version of the kernel handles.
fn probing(word: u32, flow: Flow) -> Probing {
    match (word >> 26, extended_opcode(word)) {
        _ if finds_toc(word) => Probing::Refused,
        // Data, prefixes and traps.
        (0..=3 | opcode::SYSTEM_CALL, _) | (opcode::EXTENDED, 4 | 68) => Probing::Refused,
        // The loads and stores of an atomic update, which an exception would restart for ever.
        (opcode::EXTENDED, 20 | 52 | 84 | 116 | 276 | 150 | 182 | 214 | 694 | 726) => {
            Probing::Refused
        }
        _ if flow == Flow::Return && first_register(word) & 0x14 != 0x14 => Probing::Refused,
        _ if flow != Flow::Next || reads_link(word) => Probing::Emulated,
        // Comparisons, sums and logic with a constant, and `or`, which is also `mr`.
        (10..=15 | 24..=29, _) | (opcode::EXTENDED, 444) => Probing::Emulated,
        _ => Probing::Stepped,
    }
}

fn stack_growth(word: u32) -> Option<u16> {
    let (first, second) = (first_register(word), second_register(word));
    let moves = match word >> 26 {
        opcode::STORE if word & 3 == 1 && second == SP => return pushed_bytes(word),
        // The other half is not at hand.
        opcode::PREFIX => true,
        // The first field of these is no general register that they write.
        10 | 11 | 16..=19 | 36 | 38 | 44 | 48 | 50 | 52 | 54 | opcode::STORE => false,
        opcode::EXTENDED if matches!(extended_opcode(word), 0 | 32) => false,
        // These leave their base as it is.
        14 | 15 | 32 | 34 | 40 | 42 => first == SP,
        opcode::LOAD if word & 3 != 1 => first == SP,
        _ => first == SP || second == SP,
    };
    (!moves).then_some(0)
}
