//! The registers of a frame, and the step from them to its caller's.

use bytemuck::{Pod, Zeroable};

use super::register::{COUNT as REGISTERS, FRAME_POINTER, LINK, SP};
use super::{Kind, Rule, Saved, without_signature};
use crate::arch::cursor::{OTHER_STACK_BYTES, read};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::walk::{Memory, Progress};

/// Where a signal frame holds the interrupted registers, in DWARF order. The pc follows them.
const SIGNAL_REGISTERS: u64 = 312;
/// After a call, the link register points into the function that made it. Few are larger than this.
const SAME_FUNCTION_BYTES: u64 = 8 << 10;

/// The registers of the frame that a walk has reached.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cursor {
    /// Inside the instruction that is running, or that made the call. A return address itself may
    /// belong to the next function, so one is subtracted from it.
    pub pc: u64,
    /// The general registers, in DWARF order.
    pub registers: [u64; REGISTERS],
    /// Every chain of frame records ends with zero here, so the base of the stack is not needed.
    pub stack_base: u64,
    /// A bit for each register whose value can be had.
    pub(in crate::arch) known: u32,
    /// A bit for each register that holds the address of its value. Most are never needed, so
    /// reading them is put off.
    pub(in crate::arch) indirect: u32,
    /// The [`Reason`] to give if `pc` turns out not to be code.
    pub(in crate::arch) not_code_reason: u16,
    /// A frame record can lie anywhere in its frame, so a step by one gives only a lower bound for
    /// the caller's stack pointer.
    came_by_frame_pointer: u16,
    /// Nonzero for 32-bit code.
    pub(in crate::arch) is_compat: u32,
}

impl Cursor {
    /// Starts a walk, once the caller has filled in `registers`.
    #[inline(always)]
    pub fn start(&mut self, pc: u64, is_compat: bool) {
        (self.pc, self.known, self.indirect) = (pc, u32::MAX, 0);
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::UnknownMapping as u16, 0);
        self.is_compat = is_compat.into();
    }

    /// Whether the frame was stopped at any instruction, rather than in a call.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.known == u32::MAX
    }

    /// Where an interrupted frame returns to, if it has not yet been built.
    #[inline(always)]
    pub(in crate::arch) fn link(&self, memory: &mut impl Memory) -> u64 {
        without_signature(self.register(LINK, memory).unwrap_or(0))
    }

    /// Moves to a caller of which only these three are known.
    #[inline(always)]
    pub(in crate::arch) fn resume(&mut self, return_address: u64, sp: u64, fp: u64) {
        (self.registers[SP as usize], self.registers[FRAME_POINTER as usize]) = (sp, fp);
        self.pc = without_signature(return_address).wrapping_sub(1);
        (self.known, self.indirect) = (1 << SP | 1 << FRAME_POINTER, 0);
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::CorruptStack as u16, 1);
    }

    /// Reads the frame pointer now: it may be saved below the part of the stack that gets copied.
    #[inline(always)]
    pub fn load_saved_registers(&mut self, memory: &mut impl Memory) {
        if let Ok(value) = self.register(FRAME_POINTER, memory) {
            self.registers[FRAME_POINTER as usize] = value;
            self.indirect &= !(1 << FRAME_POINTER);
        }
    }

    /// A signal handler returns to its trampoline's first byte, with no call before it.
    #[inline(always)]
    pub(crate) fn shown(&self, frame: Frame, rule: u64) -> Frame {
        let is_trampoline = !self.is_interrupted() && Rule::unpack(rule).kind == Kind::Signal;
        Frame(frame.0.wrapping_add(is_trampoline.into()))
    }

    #[inline(always)]
    pub(crate) fn step(
        &mut self,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Result<Progress, Reason> {
        let (sp, below) = (self.sp(), u64::from(rule.return_address));
        let (base, distance, holder) = match rule.kind {
            Kind::Root => return Ok(Progress::Done),
            Kind::Unsupported => return Err(Reason::UnsupportedRule),
            Kind::Signal => return self.leave_signal_frame(memory),
            Kind::FramePointer | Kind::SwitchStack => {
                return self.follow_frame_pointer(rule, memory);
            }
            Kind::AfterClone if self.register(0, memory) == Ok(0) => return Ok(Progress::Done),
            Kind::AfterClone => (SP, 0, LINK),
            Kind::ReturnInRegister => (SP, rule.offset.into(), rule.register),
            // The frame pointer points at this frame's own record.
            Kind::Offset
                if self.came_by_frame_pointer != 0 && rule.frame_pointer == Saved::InRecord =>
            {
                (FRAME_POINTER, below + 8, LINK)
            }
            Kind::Offset => (rule.register, rule.offset.into(), LINK),
        };
        let cfa = self.register(base, memory)?.wrapping_add(distance);
        // Only a frame whose return address is still in a register can be empty.
        if sp.wrapping_sub(cfa).wrapping_sub((below == 0).into()) < OTHER_STACK_BYTES {
            return Err(Reason::CorruptStack);
        }
        let slot = cfa.wrapping_sub(below);
        let return_address =
            if below == 0 { self.register(holder, memory)? } else { read(memory, slot)? };
        self.enter_caller(cfa, return_address, rule.frame_pointer, slot.wrapping_sub(8));
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::CorruptStack as u16, 0);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn follow_frame_pointer(
        &mut self,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Result<Progress, Reason> {
        let (sp, may_switch) = (self.sp(), rule.kind == Kind::SwitchStack);
        let failure = Reason::from_code(u64::from(rule.offset) / 8).unwrap_or(Reason::NoRules);
        let fp = self.register(FRAME_POINTER, memory).map_err(|_| failure)?;
        // The ABI ends a chain with zero. Outside a chain, a zero is just a number.
        if fp == 0 && (may_switch || self.came_by_frame_pointer != 0) {
            return Ok(Progress::Done);
        }
        let is_record = fp % 8 == 0 && (may_switch || fp.wrapping_add(8) >= sp);
        let recorded =
            is_record.then(|| memory.word(fp.wrapping_add(8))).flatten().map(without_signature);
        let link = self.link(memory);
        // A leaf with no record, as in the vDSO, shows in a link register that points far away.
        if link != 0 && Some(link) != recorded && link.abs_diff(self.pc) > SAME_FUNCTION_BYTES {
            self.enter_caller(sp, link, Saved::Unchanged, 0);
        } else {
            let unreadable = if may_switch { Reason::UnreadableStack } else { failure };
            self.enter_caller(
                fp.wrapping_add(16),
                recorded.ok_or(unreadable)?,
                Saved::InRecord,
                fp,
            );
        }
        (self.not_code_reason, self.came_by_frame_pointer) = (failure as u16, 1);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn leave_signal_frame(&mut self, memory: &mut impl Memory) -> Result<Progress, Reason> {
        let first = self.sp().wrapping_add(SIGNAL_REGISTERS);
        let slot = |register: u64| first.wrapping_add(8 * register);
        let (pc, sp) = (read(memory, slot(REGISTERS as u64))?, read(memory, slot(SP.into()))?);
        for (register, index) in self.registers.iter_mut().zip(0..) {
            *register = slot(index);
        }
        (self.pc, self.registers[SP as usize]) = (pc, sp);
        (self.known, self.indirect) = (u32::MAX, !(1 << SP));
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::UnknownMapping as u16, 0);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn enter_caller(&mut self, sp: u64, return_address: u64, frame_pointer: Saved, record: u64) {
        self.known &= 1 << SP | 1 << FRAME_POINTER;
        match frame_pointer {
            Saved::Unchanged => {}
            Saved::Lost => self.known = 1 << SP,
            Saved::InRecord => {
                self.registers[FRAME_POINTER as usize] = record;
                self.known |= 1 << FRAME_POINTER;
                self.indirect |= 1 << FRAME_POINTER;
            }
        }
        self.registers[SP as usize] = sp;
        self.pc = without_signature(return_address).wrapping_sub(1);
    }
}
