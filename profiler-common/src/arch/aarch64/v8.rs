//! V8's frames on arm64. All keep a frame pointer, but only once they are built.

use super::hotspot::{POP_RECORD, PUSH_RECORD, RETURN};
use super::without_signature;
use crate::arch::generated::{Activation, stack_word};
use crate::runtimes::v8::State;
use crate::walk::Memory;

/// The registers in which a call passes its function, and the interpreter keeps its place.
pub const FUNCTION_REGISTER: u8 = 1;
pub const BYTECODE_REGISTER: u8 = 20;
pub const OFFSET_REGISTER: u8 = 19;
/// After its epilogue, a frame's frame pointer was this far below the stack pointer.
pub const POPPED_BYTES: u64 = 16;

/// How far from its prologue or its epilogue a function can run with no frame, in instructions.
const BEFORE_PROLOGUE: isize = 16;
const AFTER_EPILOGUE: isize = 6;
/// Few built-ins are larger than this.
const SAME_BUILTIN_BYTES: u64 = 4096;

/// Finds the way out of an interrupted frame, if it is not that of its frame pointer.
/// `has_return_address` says that the link register points into generated code.
#[inline(never)]
pub fn interrupted(
    frame: &mut Activation,
    memory: &mut impl Memory,
    has_return_address: bool,
    may_be_frameless: bool,
) -> Option<State> {
    // These have no branches, so the verifier sees one path through them.
    let (mut will_push, mut has_popped, mut is_cut) = (false, false, false);
    for ahead in 0..BEFORE_PROLOGUE {
        // A call ahead shows that the prologue is another function's.
        is_cut |= (frame.instruction(ahead) == RETURN) | (frame.instruction(ahead) >> 26 == 0x25);
        will_push |= !is_cut & (frame.instruction(ahead) == PUSH_RECORD);
    }
    is_cut = false;
    for back in 1..=AFTER_EPILOGUE {
        is_cut |= frame.instruction(-back) == RETURN;
        has_popped |= !is_cut & (frame.instruction(-back) == POP_RECORD);
    }
    let recorded = without_signature(stack_word(memory, frame.fp.wrapping_add(8)));
    let is_callers = frame.link != recorded && frame.link.abs_diff(frame.pc) > SAME_BUILTIN_BYTES;
    frame.is_frameless(if frame.instruction(-1) == PUSH_RECORD { 16 } else { 0 });
    if has_popped || frame.instruction(0) == RETURN {
        return Some(State::TakenDown);
    }
    let is_leaf = has_return_address && may_be_frameless && is_callers;
    (will_push || frame.instruction(-1) == PUSH_RECORD || is_leaf).then_some(State::NotBegun)
}
