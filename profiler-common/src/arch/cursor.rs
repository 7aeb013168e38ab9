//! What the cursors of all CPUs do alike.

use super::Cursor;
use super::register::{COUNT as REGISTERS, SP};
use crate::reason::Reason;
use crate::walk::Memory;

/// A step down by more than this is a return to another stack, not a corrupt frame.
pub(super) const OTHER_STACK_BYTES: u64 = 64 << 10;

impl Cursor {
    #[inline(always)]
    pub fn sp(&self) -> u64 {
        self.registers[SP as usize]
    }

    /// Whether the walk must end with the first frame, as it must in 32-bit code.
    #[inline(always)]
    pub(crate) fn is_leaf_only(&self) -> bool {
        self.is_compat != 0
    }

    #[inline(always)]
    pub(crate) fn not_code_reason(&self) -> Reason {
        Reason::from_code(self.not_code_reason.into()).unwrap_or(Reason::CorruptStack)
    }

    #[inline(always)]
    pub(super) fn register(&self, register: u8, memory: &mut impl Memory) -> Result<u64, Reason> {
        let register = register as usize % REGISTERS;
        let held = self.registers[register];
        if self.known >> register & 1 == 0 {
            Err(Reason::UnsupportedRule)
        } else if self.indirect >> register & 1 == 0 {
            Ok(held)
        } else {
            read(memory, held)
        }
    }
}

#[inline(always)]
pub(super) fn read(memory: &mut impl Memory, address: u64) -> Result<u64, Reason> {
    memory.word(address).ok_or(Reason::UnreadableStack)
}
