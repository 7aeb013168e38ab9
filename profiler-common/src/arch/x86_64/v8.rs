//! V8's frames on x86-64. All keep a frame pointer, but only once they are built.

use bytemuck::{Pod, Zeroable};

use super::Cursor;
use super::generated::{Activation, POP_BP, PUSH_BP, RETURN, register_value, stack_word};
use super::register::{DI, R9, R12};
use crate::walk::Memory;

/// A frame's slots, in bytes below its frame pointer.
pub const CONTEXT_OR_MARKER: u64 = 8;
pub const FUNCTION: u64 = 16;
pub const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;
/// An offset counts from the header of its bytecode. A handler may use the register for other things.
const LIKELY_OFFSETS: core::ops::Range<u64> = 53..1 << 24;

const MOVE_SP_TO_BP: [u8; 3] = [0x48, 0x89, 0xe5];
const PROLOGUE: [u8; 4] = [PUSH_BP, 0x48, 0x89, 0xe5];
const EPILOGUE: [u8; 2] = [0xe5, POP_BP];
const RETURN_AND_POP: u8 = 0xc2;
/// How far from its prologue or its epilogue a function can run with no frame.
const BEFORE_PROLOGUE: isize = 64;
const AFTER_EPILOGUE: isize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Built,
    /// The frame pointer is set, but the slots under it are not.
    Begun,
    NotBegun,
    TakenDown,
}

/// Finds the way out of an interrupted frame. `has_return_address` says that the word at the stack
/// pointer points into generated code, which an unused slot's can by chance.
#[inline(never)]
pub fn interrupted(
    frame: &mut Activation,
    memory: &mut impl Memory,
    has_return_address: bool,
    may_be_frameless: bool,
) -> State {
    frame.is_frameless(0);
    if frame.has_code(0, PROLOGUE) {
        return State::NotBegun;
    }
    if frame.has_code(-1, [PUSH_BP]) && frame.has_code(0, MOVE_SP_TO_BP) {
        frame.is_frameless(8);
        return State::NotBegun;
    }
    if frame.has_code(0, [RETURN]) || frame.has_code(0, [RETURN_AND_POP]) {
        return State::TakenDown;
    }
    if has_return_address {
        let has_popped = stack_word(memory, frame.sp.wrapping_sub(8)) == frame.fp;
        if has_popped && (2..AFTER_EPILOGUE).any(|back| frame.has_code(-back, EPILOGUE)) {
            return State::TakenDown;
        }
        if may_be_frameless || (1..BEFORE_PROLOGUE).any(|ahead| frame.has_code(ahead, PROLOGUE)) {
            return State::NotBegun;
        }
    }
    frame.ends_at_frame_pointer();
    if frame.sp > frame.fp.wrapping_sub(FUNCTION) { State::Begun } else { State::Built }
}

/// Where the function of a frame that is not built is likely to be.
#[inline(always)]
pub fn likely_function(
    frame: &Activation,
    cursor: &Cursor,
    memory: &mut impl Memory,
    state: State,
) -> u64 {
    if state == State::TakenDown {
        stack_word(memory, frame.sp.wrapping_sub(8 + FUNCTION))
    } else {
        register_value(cursor, DI, memory)
    }
}

/// The interpreter's registers. A frame's own record of its offset is written only before a call.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Dispatch {
    bytecode: u64,
    offset: u64,
}

impl Dispatch {
    #[inline(always)]
    pub fn take(&mut self, cursor: &Cursor, memory: &mut impl Memory) {
        self.bytecode = register_value(cursor, R12, memory);
        self.offset = register_value(cursor, R9, memory);
    }

    #[inline(always)]
    pub fn forget(&mut self) {
        self.bytecode = 0;
    }

    /// How far from the address of its `bytecode` an interpreted frame is.
    #[inline(always)]
    pub fn offset(&self, frame: &Activation, memory: &mut impl Memory, bytecode: u64) -> u64 {
        if self.bytecode == bytecode && LIKELY_OFFSETS.contains(&self.offset) {
            return self.offset;
        }
        stack_word(memory, frame.fp.wrapping_sub(BYTECODE_OFFSET)) >> 32
    }
}
