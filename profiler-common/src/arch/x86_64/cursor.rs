//! The registers of a frame, and the step from them to its caller's.

use bytemuck::{Pod, Zeroable};

use super::register::{AX, BP, BX, COUNT as REGISTERS, SP};
use super::{Kind, Rule, Saved};
use crate::arch::cursor::{OTHER_STACK_BYTES, read};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::walk::{Memory, Progress};

/// Where a signal handler's `ucontext_t` holds each interrupted register, in DWARF order.
const SIGNAL_REGISTERS: [u64; REGISTERS] =
    [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96];
const SIGNAL_PC: u64 = 168;
/// Only libc's start-up frames fit this close to the base of the main thread's stack.
const START_UP_FRAME_BYTES: u64 = 384;

/// The registers of the frame that a walk has reached.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cursor {
    /// Inside the instruction that is running, or that made the call. A return address itself may
    /// belong to the next function, so one is subtracted from it.
    pub pc: u64,
    /// The general registers, in DWARF order.
    pub registers: [u64; REGISTERS],
    /// The base of the main thread's stack, for walks that have no rules to mark the root; else 0.
    pub stack_base: u64,
    /// A bit for each register whose value can be had.
    pub(in crate::arch) known: u16,
    /// A bit for each register that holds the address of its value. Most are never needed, so
    /// reading them is put off.
    pub(in crate::arch) indirect: u16,
    /// The [`Reason`] to give if `pc` turns out not to be code.
    pub(in crate::arch) not_code_reason: u8,
    came_by_frame_pointer: u8,
    /// Nonzero for 32-bit code.
    pub(in crate::arch) is_compat: u16,
}

impl Cursor {
    /// Starts a walk, once the caller has filled in `registers`.
    #[inline(always)]
    pub fn start(&mut self, pc: u64, is_compat: bool) {
        (self.pc, self.known, self.indirect) = (pc, u16::MAX, 0);
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::UnknownMapping as u8, 0);
        self.is_compat = is_compat.into();
    }

    /// Whether the frame was stopped at any instruction, rather than in a call.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.known == u16::MAX
    }

    /// Where an interrupted frame returns to, if it has not yet been built.
    #[inline(always)]
    pub(in crate::arch) fn link(&self, memory: &mut impl Memory) -> u64 {
        crate::arch::stack_word(memory, self.sp())
    }

    /// Moves to a caller of which only these three are known.
    #[inline(always)]
    pub(in crate::arch) fn resume(&mut self, return_address: u64, sp: u64, fp: u64) {
        (self.registers[SP as usize], self.registers[BP as usize]) = (sp, fp);
        (self.pc, self.known, self.indirect) =
            (return_address.wrapping_sub(1), 1 << SP | 1 << BP, 0);
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::CorruptStack as u8, 0);
    }

    /// Reads the saved registers now: they may lie below the part of the stack that gets copied.
    #[inline(always)]
    pub fn load_saved_registers(&mut self, memory: &mut impl Memory) {
        for register in [BP, BX] {
            if let Ok(value) = self.register(register, memory) {
                self.registers[register as usize] = value;
                self.indirect &= !(1 << register);
            }
        }
    }

    /// A signal handler returns to its trampoline's first byte, with no call before it.
    #[inline(always)]
    pub(crate) fn shown(&self, frame: Frame, rule: u64) -> Frame {
        let was_returned_to = !self.is_interrupted();
        Frame(
            frame
                .0
                .wrapping_add((was_returned_to && Rule::unpack(rule).kind == Kind::Signal).into()),
        )
    }

    #[inline(always)]
    pub(crate) fn step(
        &mut self,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Result<Progress, Reason> {
        let sp = self.sp();
        let offset = i64::from(rule.offset) as u64;
        let (cfa, return_address) = match rule.kind {
            Kind::Root => return Ok(Progress::Done),
            Kind::Unsupported => return Err(Reason::UnsupportedRule),
            Kind::Signal => return self.leave_signal_frame(memory),
            Kind::FramePointer | Kind::SwitchStack => {
                return self.follow_frame_pointer(rule, memory);
            }
            Kind::AfterClone if self.register(AX, memory) == Ok(0) => return Ok(Progress::Done),
            Kind::AfterClone => (sp.wrapping_add(8), read(memory, sp)?),
            Kind::ReturnInRegister => {
                (sp.wrapping_add(offset), self.register(rule.register, memory)?)
            }
            Kind::Offset | Kind::Indirect | Kind::IndirectPlusWord => {
                let mut cfa = self.register(rule.register, memory)?.wrapping_add(offset);
                if rule.kind != Kind::Offset {
                    let pushed = if rule.kind == Kind::IndirectPlusWord { 8 } else { 0 };
                    cfa = read(memory, cfa)?.wrapping_add(pushed);
                }
                if sp.wrapping_sub(cfa) <= OTHER_STACK_BYTES {
                    return Err(Reason::CorruptStack);
                }
                (cfa, read(memory, cfa.wrapping_sub(8))?)
            }
        };
        let bp = if rule.saves_by_frame_pointer() { self.register(BP, memory)? } else { 0 };
        self.enter_caller(rule, cfa, bp, return_address);
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::CorruptStack as u8, 0);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn follow_frame_pointer(
        &mut self,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Result<Progress, Reason> {
        let sp = self.sp();
        let may_switch = rule.kind == Kind::SwitchStack;
        let failure = Reason::from_code(rule.offset as u64).unwrap_or(Reason::NoRules);
        let bp = self.register(BP, memory).map_err(|_| failure)?;
        // The ABI ends a chain with zero. Outside a chain, a zero is just a number.
        let is_in_chain = may_switch || self.came_by_frame_pointer != 0;
        // libc calls `main` with its own data in the register: a small number, or the arguments' address.
        let is_below_main = self.stack_base.wrapping_sub(sp) < START_UP_FRAME_BYTES
            && !(sp..self.stack_base).contains(&bp);
        if is_in_chain && (bp == 0 || is_below_main) {
            return Ok(Progress::Done);
        }
        let cfa = bp.wrapping_add(16);
        if bp % 8 != 0 || cfa == sp || (bp < sp && !may_switch) {
            return Err(failure);
        }
        let unreadable = if may_switch { Reason::UnreadableStack } else { failure };
        let return_address = memory.word(bp.wrapping_add(8)).ok_or(unreadable)?;
        self.enter_caller(rule, cfa, bp, return_address);
        (self.not_code_reason, self.came_by_frame_pointer) = (failure as u8, 1);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn leave_signal_frame(&mut self, memory: &mut impl Memory) -> Result<Progress, Reason> {
        let context = self.sp();
        self.pc = read(memory, context.wrapping_add(SIGNAL_PC))?;
        let sp = read(memory, context.wrapping_add(SIGNAL_REGISTERS[SP as usize]))?;
        for (register, offset) in self.registers.iter_mut().zip(SIGNAL_REGISTERS) {
            *register = context.wrapping_add(offset);
        }
        self.registers[SP as usize] = sp;
        (self.known, self.indirect) = (u16::MAX, !(1 << SP));
        (self.not_code_reason, self.came_by_frame_pointer) = (Reason::UnknownMapping as u8, 0);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn enter_caller(&mut self, rule: Rule, cfa: u64, bp: u64, return_address: u64) {
        self.known &= 1 << SP | 1 << BP | 1 << BX;
        self.restore(BP, rule.bp, cfa, bp);
        self.restore(BX, rule.bx, cfa, bp);
        self.registers[SP as usize] = cfa;
        self.pc = return_address.wrapping_sub(1);
    }

    #[inline(always)]
    fn restore(&mut self, register: u8, saved: Saved, cfa: u64, bp: u64) {
        if saved == Saved::LOST {
            self.known &= !(1 << register);
        } else if saved != Saved::UNCHANGED {
            self.registers[register as usize] = saved.address(cfa, bp);
            self.known |= 1 << register;
            self.indirect |= 1 << register;
        }
    }
}
