//! The registers of a frame, and the step from them to its caller's.

use bytemuck::{Pod, Zeroable};

use super::register::{COUNT as REGISTERS, SP};
use super::{Kind, Rule, Saved};
use crate::arch::cursor::{OTHER_STACK_BYTES, read};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::walk::{Memory, Progress};

/// The trampoline has a frame of this size below the signal's context, until just before it returns.
const TRAMPOLINE_FRAME_BYTES: u64 = 128;
/// Where that context holds the interrupted registers. The word before them is their address.
const SIGNAL_REGISTERS: u64 = 232;
/// These two count words from there.
const SIGNAL_PC: u64 = 32;
const SIGNAL_LINK: u64 = 36;
/// After a call, the link register points into the function that made it. Few are larger than this.
const SAME_FUNCTION_BYTES: u64 = 8 << 10;

/// The registers of the frame that a walk has reached.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cursor {
    /// Inside the instruction that is running, or that made the call.
    pub pc: u64,
    pub registers: [u64; REGISTERS],
    /// The link register, which means something only in an interrupted frame.
    pub link: u64,
    /// Every back chain ends with zero, so the base of the stack is not needed.
    pub stack_base: u64,
    /// A bit for each register whose value can be had.
    pub(in crate::arch) known: u32,
    /// A bit for each register that holds the address of its value.
    pub(in crate::arch) indirect: u32,
    /// The [`Reason`] to give if `pc` turns out not to be code.
    pub(in crate::arch) not_code_reason: u32,
    /// Nonzero for 32-bit code.
    pub(in crate::arch) is_compat: u32,
}

impl Cursor {
    /// Starts a walk, once the caller has filled in `registers` and `link`.
    #[inline(always)]
    pub fn start(&mut self, pc: u64, is_compat: bool) {
        (self.pc, self.known, self.indirect) = (pc, u32::MAX, 0);
        (self.not_code_reason, self.is_compat) = (Reason::UnknownMapping as u32, is_compat.into());
    }

    /// Whether the frame was stopped at any instruction, rather than in a call.
    #[inline(always)]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.known == u32::MAX
    }

    /// Where an interrupted frame returns to, if it has not yet been built.
    #[inline(always)]
    pub(in crate::arch) fn link(&self, _: &mut impl Memory) -> u64 {
        if self.is_interrupted() { self.link } else { 0 }
    }

    /// Moves to a caller. No rule needs its frame pointer.
    #[inline(always)]
    pub(in crate::arch) fn resume(&mut self, return_address: u64, sp: u64, _fp: u64) {
        (self.pc, self.registers[SP as usize]) = (return_address.wrapping_sub(1), sp);
        (self.known, self.not_code_reason) = (1 << SP, Reason::CorruptStack as u32);
    }

    /// No step needs a register that a callee saved.
    #[inline(always)]
    pub fn load_saved_registers(&mut self, _: &mut impl Memory) {}

    /// Even a signal handler is called, so every frame is shown where it is.
    #[inline(always)]
    pub(crate) fn shown(&self, frame: Frame, _rule: u64) -> Frame {
        frame
    }

    #[inline(always)]
    pub(crate) fn step(
        &mut self,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Result<Progress, Reason> {
        let sp = self.sp();
        let cfa = match rule.kind {
            Kind::Root => return Ok(Progress::Done),
            Kind::Unsupported => return Err(Reason::UnsupportedRule),
            Kind::SwitchStack => return Err(Reason::NoFramePointer),
            Kind::Signal => return self.leave_signal_frame(memory),
            Kind::FramePointer | Kind::Generated => return self.follow_back_chain(rule, memory),
            Kind::AfterClone | Kind::BackChain => match read(memory, sp)? {
                0 => return Ok(Progress::Done),
                chain if rule.kind == Kind::BackChain => chain,
                _ => sp,
            },
            Kind::Offset => sp.wrapping_add(rule.offset.into()),
        };
        let return_address = match rule.return_address {
            Saved::Above(bytes) => read(memory, cfa.wrapping_add_signed(bytes.into()))?,
            Saved::AtStackPointer => read(memory, sp)?,
            Saved::InRegister(register) if self.is_interrupted() => {
                self.register(register, memory)?
            }
            Saved::InLink if self.is_interrupted() => self.link,
            // A fiber returns to a place that never called it, and whose rule is another's.
            _ => return self.follow_back_chain(Rule::frame_pointer(Reason::CorruptStack), memory),
        };
        if return_address == 0 {
            return ends_the_chain(cfa, memory);
        }
        // glibc calls the vDSO with no frame of its own. An empty frame must still lead elsewhere.
        let may_be_empty = self.is_interrupted() | (return_address.wrapping_sub(1) != self.pc);
        if sp.wrapping_sub(cfa).wrapping_sub(may_be_empty.into()) < OTHER_STACK_BYTES {
            return Err(Reason::CorruptStack);
        }
        self.resume(return_address, cfa, 0);
        Ok(Progress::More)
    }

    #[inline(always)]
    fn follow_back_chain(
        &mut self,
        rule: Rule,
        memory: &mut impl Memory,
    ) -> Result<Progress, Reason> {
        let failure = Reason::from_code(rule.offset.into()).unwrap_or(Reason::NoRules);
        let (sp, link) = (self.sp(), self.link(memory));
        let chain = read(memory, sp)?;
        let is_frame = chain > sp && chain % 16 == 0;
        // With an `Option`, the compiler compares a register that was never set, which no verifier allows.
        const UNREAD: u64 = u64::MAX;
        let saved = is_frame.then(|| memory.word(chain.wrapping_add(16))).flatten();
        let saved = core::hint::black_box(saved.unwrap_or(UNREAD));
        // A leaf with no frame shows in a link register that points far away.
        if link != 0 && link != saved && link.abs_diff(self.pc) > SAME_FUNCTION_BYTES {
            self.resume(link, sp, 0);
        } else if rule.kind != Kind::Generated && chain == 0 {
            return Ok(Progress::Done);
        } else if rule.kind != Kind::Generated && saved == 0 {
            return ends_the_chain(chain, memory).map_err(|_| failure);
        } else if saved == UNREAD {
            return Err(failure);
        } else {
            self.resume(saved, chain, 0);
        }
        self.not_code_reason = failure as u32;
        Ok(Progress::More)
    }

    #[inline(always)]
    fn leave_signal_frame(&mut self, memory: &mut impl Memory) -> Result<Progress, Reason> {
        let nearer = self.sp().wrapping_add(SIGNAL_REGISTERS);
        let further = nearer.wrapping_add(TRAMPOLINE_FRAME_BYTES);
        let first =
            if read(memory, further.wrapping_sub(8))? == further { further } else { nearer };
        let slot = |word: u64| first.wrapping_add(8 * word);
        let (pc, sp) = (read(memory, slot(SIGNAL_PC))?, read(memory, slot(SP.into()))?);
        self.link = read(memory, slot(SIGNAL_LINK))?;
        for (register, index) in self.registers.iter_mut().zip(0..) {
            *register = slot(index);
        }
        (self.pc, self.registers[SP as usize]) = (pc, sp);
        (self.known, self.indirect) = (u32::MAX, !(1 << SP));
        self.not_code_reason = Reason::UnknownMapping as u32;
        Ok(Progress::More)
    }
}

/// For a return address of zero. `_start` clears that and the back chain, and jumps to the C library.
#[inline(always)]
fn ends_the_chain(cfa: u64, memory: &mut impl Memory) -> Result<Progress, Reason> {
    if read(memory, cfa)? == 0 { Ok(Progress::Done) } else { Err(Reason::CorruptStack) }
}
