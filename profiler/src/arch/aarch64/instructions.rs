//! Decodes machine code, as far as placing probes needs. Every instruction has four bytes.

use gimli::{AArch64, CfaRule};

use super::encoding::{LANDING_MARK, NOP, signed_field, words};
use crate::arch::{Flow, Instruction, Probing, Reference};

const SP: u32 = 31;

/// Decodes `code`, which is loaded at `address`, up to the first word that no program would run.
pub fn decode(code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let mut last_sum = None;
    // No instruction has zero in these bits.
    let valid = words(code).take_while(|word| word >> 26 & 7 != 0 || word >> 25 & 1 != 0);
    valid.zip(0..).map(move |(word, index): (u32, u64)| {
        let address = address.wrapping_add(4 * index);
        let flow = flow(word, address, last_sum);
        if word >> 24 == 0x8b {
            last_sum = Some(word & 31);
        } else if flow != Flow::Next {
            last_sum = None;
        }
        Instruction {
            address,
            length: 4,
            optional_prefix_bytes: 0,
            flow,
            probing: probing(word, flow),
            is_nop: word == NOP,
            is_landing_mark: word == LANDING_MARK,
            stack_growth: stack_growth(word),
            reference: reference(word, address),
        }
    })
}

/// Once `code` has run from a function's start: which argument is in each of the registers for
/// the first six, and in that for the result.
pub fn arguments_after(code: &[u8]) -> [Option<u8>; 7] {
    let are_intact = words(code).all(|word| word == NOP || word == LANDING_MARK);
    std::array::from_fn(|index| (are_intact && index < 6).then_some(index as u8))
}

/// Whether the stack is as the caller left it, which it must be for a tail call.
pub fn is_frame_empty(cfa: &CfaRule<usize>) -> bool {
    matches!(cfa, CfaRule::RegisterAndOffset { register: AArch64::SP, offset: 0 })
}

/// `last_sum` is the register that another was last added to, as a jump table's base is.
pub(super) fn flow(word: u32, address: u64, last_sum: Option<u32>) -> Flow {
    let target = |lowest, bits| address.wrapping_add_signed(4 * signed_field(word, lowest, bits));
    match word >> 24 {
        0x14..=0x17 => Flow::Jump(target(0, 26)),
        0x94..=0x97 => Flow::Call,
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(target(5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(target(5, 14)),
        0xd6 | 0xd7 => match word >> 21 & 7 {
            0 if last_sum == Some(word >> 5 & 31) => Flow::Switch,
            0 => Flow::IndirectJump,
            1 => Flow::Call,
            2 => Flow::Return,
            _ => Flow::Stop,
        },
        // `svc`
        0xd4 if word & 0xe0_001f == 1 => Flow::Call,
        0xd4 => Flow::Stop,
        _ => Flow::Next,
    }
}

/// This keeps to what every version of the kernel handles.
fn probing(word: u32, flow: Flow) -> Probing {
    let is_exclusive = word >> 24 & 0x3f == 0x08;
    let is_memory_copy = word & 0x3b20_0c00 == 0x1900_0400;
    let is_hint = word & 0xffff_f01f == NOP;
    // Of the hints, these wait for an event.
    let is_wait = is_hint && (1..=5).contains(&(word >> 5 & 0x7f));
    // Only the branches through a register that check no signature are emulated.
    let is_signed = matches!(word >> 24, 0xd6 | 0xd7) && word & 0x100_0800 != 0;
    let is_system = matches!(word >> 24, 0xd4 | 0xd5) && !is_hint;
    if is_exclusive || is_memory_copy || is_wait || is_signed || is_system {
        Probing::Refused
    } else if flow != Flow::Next || word >> 24 & 0x1f == 0x10 {
        Probing::Emulated
    } else if word >> 24 & 0x3b == 0x18 {
        // A load from a literal is emulated with the kernel's own access to memory.
        Probing::Refused
    } else {
        Probing::Stepped
    }
}

fn stack_growth(word: u32) -> Option<u16> {
    let (target, base) = (word & 31, word >> 5 & 31);
    let is_load_or_store = word >> 25 & 5 == 4;
    if word & 0xffc0_03ff == 0xd100_03ff {
        Some((word >> 10 & 0xfff) as u16)
    } else if word & 0xffc0_03e0 == 0xa980_03e0 {
        // `stp xA, xB, [sp, #-N]!`
        (-8 * signed_field(word, 15, 7)).try_into().ok()
    } else if is_load_or_store {
        // With a plain offset, these leave their base as it is.
        (base != SP || matches!(word >> 23 & 0x77, 0x52 | 0x72 | 0x73)).then_some(0)
    } else {
        let sets_flags = word >> 29 & 1 == 1;
        (target != SP || sets_flags || word >> 24 == 0xd5).then_some(0)
    }
}

fn reference(word: u32, address: u64) -> Option<Reference> {
    let distance = 4 * signed_field(word, 5, 19);
    match word >> 24 {
        // `adr`
        top if top & 0x9f == 0x10 => {
            Some(Reference::Pointer(address.wrapping_add_signed(distance + i64::from(top >> 5))))
        }
        top if top & 0x3b == 0x18 => Some(Reference::Data(address.wrapping_add_signed(distance))),
        _ => None,
    }
}
