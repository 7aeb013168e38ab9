//! HotSpot's frames on x86-64, from its interpreter's and its compilers' prologues and epilogues.

use core::ops::Range;

use super::register::{AX, BX, R13};
use super::{Cursor, POP_BP, PUSH_BP, RETURN};
use crate::arch::{Activation, register_value, stack_word};
use crate::frame::Frame;
use crate::runtimes::hotspot::{Interpreted, Stub};
use crate::runtimes::steps::Target;
use crate::walk::Memory;

/// An interpreted frame's slots, in bytes below its frame pointer.
const SENDER_SP: u64 = 8;
const METHOD: u64 = 24;
const BYTECODE_POINTER: u64 = 64;
/// Before 9, a frame has no slot for its class's mirror.
const BYTECODE_POINTER_IN_8: u64 = 56;
/// The arguments and locals of a method take less than this.
const LARGEST_EXTENSION: u64 = 1 << 19;
/// A stub with no frame pushes at most this many registers.
const MOST_PUSHES: u64 = 6;

const MOVE_SP_TO_BP: [u8; 3] = [0x48, 0x8b, 0xec];
const POP: u8 = 0x58;
const EXTENDED_REGISTER: u8 = 0x41;
const LEAVE: u8 = 0xc9;
const POP_R13: [u8; 2] = [0x41, 0x5d];
const MOVE_BX_TO_SP: [u8; 3] = [0x48, 0x8b, 0xe3];

/// Finds the way out of an interpreted frame. `code` is the code cache.
#[inline(always)]
pub fn interpreted(
    frame: &mut Activation,
    cursor: &Cursor,
    memory: &mut impl Memory,
    code: Range<u64>,
    major: u16,
) -> Interpreted {
    let bytecode_pointer;
    if frame.is_interrupted() {
        bytecode_pointer = register_value(cursor, R13, memory);
        if is_unbuilt(frame, cursor, memory, &code, bytecode_pointer) {
            return Interpreted { method: 0, bytecode_pointer };
        }
    } else {
        let slot = if major == 8 { BYTECODE_POINTER_IN_8 } else { BYTECODE_POINTER };
        bytecode_pointer = stack_word(memory, frame.fp.wrapping_sub(slot));
    }
    frame.ends_at_frame_pointer();
    frame.restores_sp(stack_word(memory, frame.fp.wrapping_sub(SENDER_SP)));
    let slot = frame.fp.wrapping_sub(METHOD);
    let method = if slot < frame.sp { 0 } else { stack_word(memory, slot) };
    Interpreted { method, bytecode_pointer }
}

/// From a call until its frame is built, `r13` holds the caller's stack pointer.
#[inline(never)]
fn is_unbuilt(
    frame: &mut Activation,
    cursor: &Cursor,
    memory: &mut impl Memory,
    code: &Range<u64>,
    r13: u64,
) -> bool {
    let is_entering = r13.wrapping_sub(frame.sp) < LARGEST_EXTENSION;
    let is_leaving = frame.has_code(-1, [LEAVE]) && frame.has_code(0, POP_R13);
    let has_left = frame.has_code(-2, POP_R13) && frame.has_code(0, MOVE_BX_TO_SP);
    frame.is_frameless(0);
    if is_leaving || has_left {
        frame.restores_sp(register_value(cursor, BX, memory));
        if has_left {
            frame.returns_to(r13);
        }
    } else if frame.has_code(-3, MOVE_BX_TO_SP) && code.contains(&r13) {
        frame.returns_to(r13);
        frame.restores_sp(frame.sp);
    } else if is_entering {
        if (frame.sp..r13).contains(&frame.fp) {
            frame.ends_at_frame_pointer();
        } else if !code.contains(&stack_word(memory, frame.sp)) {
            // The return address is held here while the locals are pushed.
            frame.returns_to(register_value(cursor, AX, memory));
        }
        frame.restores_sp(r13);
    } else {
        return false;
    }
    true
}

/// Finds the way out of a compiled method, whose frame has a fixed size. Returns whether the frame
/// is in place, rather than being built or taken down.
#[inline(never)]
pub fn compiled(
    frame: &mut Activation,
    memory: &mut impl Memory,
    code: &Range<u64>,
    frame_bytes: u64,
    is_in_prologue: bool,
) -> bool {
    frame.ends_at(frame.sp.wrapping_add(frame_bytes));
    if !frame.is_interrupted() {
        return true;
    }
    // A frame that is in place is aligned, so a lone return address shows that there is none.
    if !frame.sp.is_multiple_of(16) {
        if code.contains(&stack_word(memory, frame.sp)) {
            frame.is_frameless(0);
            return false;
        }
        frame.ends_at(frame.sp.wrapping_add(frame_bytes + 8));
        return true;
    }
    let grows_stack =
        frame.has_code(0, [0x48, 0x83, 0xec]) || frame.has_code(0, [0x48, 0x81, 0xec]);
    let saves_bp = frame.has_code(0, [0x48, 0x89, 0x6c]) || frame.has_code(0, [0x48, 0x89, 0xac]);
    if frame.has_code(0, [POP_BP])
        || is_in_prologue && (grows_stack || frame.has_code(0, MOVE_SP_TO_BP))
    {
        frame.is_frameless(8);
        return false;
    }
    if is_in_prologue && saves_bp {
        frame.saved_fp_at = 0;
    }
    !is_in_prologue
}

/// Corrects the way out of a stub that was interrupted, and so may have no frame.
#[inline(never)]
pub fn interrupted_stub(
    frame: &mut Activation,
    cursor: &Cursor,
    memory: &mut impl Target,
    code: &Range<u64>,
    kind: Stub,
) {
    let top = stack_word(memory, frame.sp);
    // The JVM's own C++ calls a few, such as the one that flushes the instruction cache.
    let has_return_address =
        code.contains(&top) || kind == Stub::Bare && memory.frame_at(top) != Frame::NONE;
    if kind == Stub::Adapter {
        frame.is_frameless(0);
        if !has_return_address {
            frame.returns_to(register_value(cursor, AX, memory));
            frame.restores_sp(frame.sp);
        }
        // An adapter's first instructions run before `r13` is set.
        let r13 = register_value(cursor, R13, memory);
        if r13.wrapping_sub(frame.sp) < 256 {
            frame.restores_sp(r13);
        }
    } else if frame.has_code(0, [RETURN]) || frame.has_code(0, [PUSH_BP]) || has_return_address {
        frame.is_frameless(0);
    } else if frame.has_code(-1, [PUSH_BP]) && frame.has_code(0, MOVE_SP_TO_BP) {
        frame.is_frameless(8);
    } else if kind == Stub::Bare {
        for pushes in 1..=MOST_PUSHES {
            let slot = frame.sp.wrapping_add(8 * pushes);
            if slot == frame.fp.wrapping_add(8) {
                return;
            }
            if code.contains(&stack_word(memory, slot)) {
                return frame.is_frameless(8 * pushes);
            }
        }
    }
}

/// C1 pushes two arguments for its subtype check, beyond its frame's size, and pops them after the call.
#[inline(never)]
pub fn skip_pushed_arguments(frame: &mut Activation, target: &mut impl Target) {
    let (return_address, mut next) =
        (stack_word(target, frame.caller_sp().wrapping_sub(8)), [0; 2]);
    target.read(return_address, &mut next);
    let opcode = if next[0] == EXTENDED_REGISTER { next[1] } else { next[0] };
    if opcode & !7 == POP {
        frame.restores_sp(frame.caller_sp().wrapping_add(16));
    }
}
