//! V8's frames on x86-64. All keep a frame pointer, but only once they are built.

use super::register::{DI, R9, R12};
use super::{POP_BP, PUSH_BP, RETURN};
use crate::arch::{Activation, stack_word};
use crate::runtimes::v8::State;
use crate::walk::Memory;

/// The registers in which a call passes its function, and the interpreter keeps its place.
pub const FUNCTION_REGISTER: u8 = DI;
pub const BYTECODE_REGISTER: u8 = R12;
pub const OFFSET_REGISTER: u8 = R9;
/// After its epilogue, a frame's frame pointer was this far below the stack pointer.
pub const POPPED_BYTES: u64 = 8;

const MOVE_SP_TO_BP: [u8; 3] = [0x48, 0x89, 0xe5];
const PROLOGUE: [u8; 4] = [PUSH_BP, 0x48, 0x89, 0xe5];
const EPILOGUE: [u8; 2] = [0xe5, POP_BP];
const RETURN_AND_POP: u8 = 0xc2;
/// How far from its prologue or its epilogue a function can run with no frame.
const BEFORE_PROLOGUE: isize = 64;
const AFTER_EPILOGUE: isize = 24;

/// Finds the way out of an interrupted frame, if it is not that of its frame pointer.
/// `has_return_address` says that the word at the stack pointer points into generated code, which an
/// unused slot's can by chance.
#[inline(never)]
pub fn interrupted(
    frame: &mut Activation,
    memory: &mut impl Memory,
    has_return_address: bool,
    may_be_frameless: bool,
) -> Option<State> {
    frame.is_frameless(0);
    if frame.has_code(0, PROLOGUE) {
        return Some(State::NotBegun);
    }
    if frame.has_code(-1, [PUSH_BP]) && frame.has_code(0, MOVE_SP_TO_BP) {
        frame.is_frameless(8);
        return Some(State::NotBegun);
    }
    if frame.has_code(0, [RETURN]) || frame.has_code(0, [RETURN_AND_POP]) {
        return Some(State::TakenDown);
    }
    if has_return_address {
        let has_popped = stack_word(memory, frame.sp.wrapping_sub(8)) == frame.fp;
        if has_popped && (2..AFTER_EPILOGUE).any(|back| frame.has_code(-back, EPILOGUE)) {
            return Some(State::TakenDown);
        }
        if may_be_frameless || (1..BEFORE_PROLOGUE).any(|ahead| frame.has_code(ahead, PROLOGUE)) {
            return Some(State::NotBegun);
        }
    }
    None
}
