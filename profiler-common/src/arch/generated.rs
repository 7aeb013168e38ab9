//! The frames of generated code, for which no file has rules.

use bytemuck::{Pod, Zeroable};

use super::Cursor;
use super::cpu::CALLS_PUSH;
use super::register::FRAME_POINTER;
use crate::reason::Reason;
use crate::runtimes::Heap;
use crate::walk::Memory;

/// The code that is kept of an interrupted frame, before its pc and from it on.
const BYTES_BEFORE: usize = 32;
const BYTES_AFTER: usize = 96;

/// A frame of generated code, and the way out of it once that is known.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Activation {
    /// The next instruction to run.
    pub pc: u64,
    pub sp: u64,
    /// 0 if its value is lost.
    pub fp: u64,
    /// Where an interrupted frame returns to, if it has not yet been built.
    pub link: u64,
    /// Nonzero unless the frame is in a call. Only then can it be half built.
    is_interrupted: u64,
    /// Where the return address is, or 0 if it is in `return_address` already.
    return_address_at: u64,
    pub return_address: u64,
    /// Where the caller's frame pointer is saved, or 0 if it is still in its register.
    pub(super) saved_fp_at: u64,
    caller_sp: u64,
    code: [u8; BYTES_BEFORE + BYTES_AFTER],
}

/// A word of the stack, or 0 if it is out of reach.
#[inline(never)]
pub fn stack_word(memory: &mut impl Memory, address: u64) -> u64 {
    memory.word(address).unwrap_or(0)
}

/// A register's value, or 0 if it is lost.
#[inline(never)]
pub fn register_value(cursor: &Cursor, register: u8, memory: &mut impl Memory) -> u64 {
    cursor.register(register, memory).unwrap_or(0)
}

impl Activation {
    #[inline(never)]
    pub fn load(&mut self, cursor: &Cursor, target: &mut (impl Memory + Heap)) {
        self.is_interrupted = cursor.is_interrupted().into();
        self.pc = cursor.pc.wrapping_add(1 - self.is_interrupted);
        (self.sp, self.fp) = (cursor.sp(), register_value(cursor, FRAME_POINTER, target));
        if self.is_interrupted() {
            (self.link, self.code[BYTES_BEFORE]) = (cursor.link(target), 0);
            // Code may end just before a page that is not mapped.
            let start = self.pc.wrapping_sub(BYTES_BEFORE as u64);
            if !target.read(start, &mut self.code) {
                target.read(self.pc, &mut self.code[BYTES_BEFORE..BYTES_BEFORE + 4]);
            }
        }
    }

    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted != 0
    }

    /// The bytes of an interrupted frame's code, at this distance from its pc.
    #[inline(always)]
    pub(super) fn code<const N: usize>(&self, distance: isize) -> [u8; N] {
        let at = BYTES_BEFORE.wrapping_add_signed(distance);
        core::array::from_fn(|index| {
            self.code[at.wrapping_add(index) % (BYTES_BEFORE + BYTES_AFTER)]
        })
    }

    /// The stack has grown by `pushed` bytes since the call, and the frame pointer is still the caller's.
    #[inline(always)]
    pub(super) fn is_frameless(&mut self, pushed: u64) {
        (self.saved_fp_at, self.caller_sp) = (0, self.sp.wrapping_add(pushed));
        if CALLS_PUSH {
            (self.return_address_at, self.caller_sp) =
                (self.caller_sp, self.caller_sp.wrapping_add(8));
        } else {
            self.returns_to(self.link);
        }
    }

    /// The frame ends with the caller's frame pointer and the return address, just below `end`.
    #[inline(always)]
    pub fn ends_at(&mut self, end: u64) {
        (self.saved_fp_at, self.return_address_at) = (end.wrapping_sub(16), end.wrapping_sub(8));
        self.caller_sp = end;
    }

    #[inline(always)]
    pub fn ends_at_frame_pointer(&mut self) {
        self.ends_at(self.fp.wrapping_add(16));
    }

    #[inline(always)]
    pub(super) fn returns_to(&mut self, return_address: u64) {
        (self.return_address_at, self.return_address) = (0, return_address);
    }

    #[inline(always)]
    pub(super) fn caller_sp(&self) -> u64 {
        self.caller_sp
    }

    /// For a frame that extended its caller's.
    #[inline(always)]
    pub(super) fn restores_sp(&mut self, caller_sp: u64) {
        self.caller_sp = caller_sp;
    }

    /// Moves the cursor to the caller. Returns the reason if it cannot.
    #[inline(never)]
    pub fn leave(&mut self, cursor: &mut Cursor, memory: &mut impl Memory) -> Option<Reason> {
        if self.caller_sp < self.sp || !self.caller_sp.is_multiple_of(8) {
            return Some(Reason::CorruptStack);
        }
        if self.return_address_at != 0 {
            // V8 deoptimises a frame after taking it off the stack, with the frame pointer left behind.
            if self.return_address_at < self.sp {
                return Some(Reason::CorruptStack);
            }
            let Some(word) = memory.word(self.return_address_at) else {
                return Some(Reason::UnreadableStack);
            };
            self.return_address = word;
        }
        let fp = if self.saved_fp_at == 0 { self.fp } else { stack_word(memory, self.saved_fp_at) };
        cursor.resume(self.return_address, self.caller_sp, fp);
        None
    }
}
