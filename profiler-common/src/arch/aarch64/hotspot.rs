//! HotSpot's frames on arm64, from its interpreter's and its compilers' prologues and epilogues.

use core::ops::Range;

use super::{Cursor, without_signature};
use crate::arch::generated::{Activation, register_value, stack_word};
use crate::runtimes::hotspot::{Interpreted, Stub};
use crate::runtimes::steps::Target;
use crate::walk::Memory;

/// An interpreted frame's slots, in bytes below its frame pointer.
const SENDER_SP: u64 = 8;
const METHOD: u64 = 24;
const BYTECODE_POINTER: u64 = 72;
/// Before 9, a frame has no slots for its class's mirror.
const BYTECODE_POINTER_IN_8: u64 = 56;
const BYTECODE_REGISTER: u8 = 22;

/// `sub sp, sp, #N` and `add sp, sp, #N`, without their constant.
const GROW: u32 = 0xd100_03ff;
const SHRINK: u32 = 0x9100_03ff;
const CONSTANT: u32 = 0xfff << 10;
pub(super) const PUSH_RECORD: u32 = 0xa9bf_7bfd;
pub(super) const POP_RECORD: u32 = 0xa8c1_7bfd;
pub(super) const RETURN: u32 = 0xd65f_03c0;
/// A method polls for a safepoint between taking its frame down and returning.
const LONGEST_EPILOGUE: isize = 6;
const LONGEST_PROLOGUE: isize = 8;

/// Finds the way out of an interpreted frame. One that is not built yet has its caller's frame pointer.
#[inline(always)]
pub fn interpreted(
    frame: &mut Activation,
    cursor: &Cursor,
    memory: &mut impl Memory,
    _code: Range<u64>,
    major: u16,
) -> Interpreted {
    let slot = if major == 8 { BYTECODE_POINTER_IN_8 } else { BYTECODE_POINTER };
    let bytecode_pointer = match frame.is_interrupted() {
        true => register_value(cursor, BYTECODE_REGISTER, memory),
        false => stack_word(memory, frame.fp.wrapping_sub(slot)),
    };
    frame.ends_at_frame_pointer();
    frame.restores_sp(stack_word(memory, frame.fp.wrapping_sub(SENDER_SP)));
    Interpreted { method: stack_word(memory, frame.fp.wrapping_sub(METHOD)), bytecode_pointer }
}

/// Finds the way out of a compiled method, whose frame has a fixed size. Returns whether the frame
/// is in place, rather than being built or taken down.
#[inline(never)]
pub fn compiled(
    frame: &mut Activation,
    _memory: &mut impl Memory,
    _code: &Range<u64>,
    frame_bytes: u64,
    is_in_prologue: bool,
) -> bool {
    frame.ends_at(frame.sp.wrapping_add(frame_bytes));
    if !frame.is_interrupted() {
        return true;
    }
    // These have no branches, so the verifier sees one path through them.
    let (mut grown, mut has_shrunk, mut has_returned) = (0, false, false);
    for back in 1..=LONGEST_PROLOGUE {
        let instruction = frame.instruction(-back);
        has_returned |= instruction == RETURN;
        let is_near = !has_returned & (back <= LONGEST_EPILOGUE);
        has_shrunk |= is_near & ((instruction & !CONSTANT == SHRINK) | (instruction == POP_RECORD));
        let by_constant =
            u32::from(instruction & !CONSTANT == GROW) * ((instruction & CONSTANT) >> 10);
        grown += by_constant + 16 * u32::from(instruction == PUSH_RECORD);
    }
    if is_in_prologue {
        frame.is_frameless(grown.into());
    } else if frame.instruction(0) == POP_RECORD {
        frame.ends_at(frame.sp.wrapping_add(16));
    } else if has_shrunk {
        frame.is_frameless(0);
    } else {
        return true;
    }
    false
}

/// Corrects the way out of a stub that was interrupted, and so may have no frame.
#[inline(never)]
pub fn interrupted_stub(
    frame: &mut Activation,
    _cursor: &Cursor,
    memory: &mut impl Target,
    _code: &Range<u64>,
    kind: Stub,
) {
    let recorded = without_signature(stack_word(memory, frame.fp.wrapping_add(8)));
    let is_own_call = frame.link.abs_diff(frame.pc) < 1024;
    if frame.instruction(-1) == PUSH_RECORD {
        frame.is_frameless(16);
    } else if kind == Stub::Adapter || frame.link != recorded && !is_own_call {
        frame.is_frameless(0);
    }
}

/// C1 pushes two arguments for its subtype check, beyond its frame's size.
#[inline(never)]
pub fn skip_pushed_arguments(frame: &mut Activation, target: &mut impl Target) {
    /// The top bits of `ldp xA, xB, [sp], #16`.
    const POP_PAIR: u32 = 0xa8c1_03e0;
    let mut next = [0; 4];
    target.read(frame.link, &mut next);
    if u32::from_le_bytes(next) & 0xffff_83e0 == POP_PAIR {
        frame.restores_sp(frame.caller_sp().wrapping_add(16));
    }
}
