//! The registers that the kernel saved on entry.

use profiler_common::arch::Cursor;

use super::UserRegisters;
use crate::sys;

/// In the processor's state: the bit for 32-bit code, and those for the exception level.
const IS_32_BIT: u64 = 0x10;
const MODE: u64 = 0xf;

/// The registers that a perf event's context starts with: `struct user_pt_regs`.
pub type TickRegisters = [u64; word::STATE as usize + 1];

/// The words of `struct pt_regs`. It starts with the registers in DWARF order.
mod word {
    pub const SP: u32 = 31;
    pub const PC: u32 = 32;
    pub const STATE: u32 = 33;
    pub const FIRST_ARGUMENT: u32 = 34;
    pub const SYSTEM_CALL: u32 = 35;
}

impl UserRegisters {
    #[inline(always)]
    pub fn start_walk(self, cursor: &mut Cursor) {
        for (register, word) in cursor.registers.iter_mut().zip(0..) {
            *register = self.get(word);
        }
        // A system call saves the address after its instruction, which may be another function's.
        // An exec leaves its number in place, but no return address.
        let is_after_call = self.is_in_system_call() && cursor.registers[30] != 0;
        cursor.start(self.get(word::PC).wrapping_sub(is_after_call.into()), self.is_32_bit());
    }

    #[inline(always)]
    pub fn is_32_bit(self) -> bool {
        self.get(word::STATE) & IS_32_BIT != 0
    }

    #[inline(always)]
    pub fn sp(self) -> u64 {
        self.get(word::SP)
    }

    #[inline(always)]
    pub fn pc(self) -> u64 {
        self.get(word::PC)
    }

    /// One of a function's first six arguments, or after those its result.
    #[inline(always)]
    pub fn of_call(self, index: usize) -> u64 {
        self.get(index as u32 % 6)
    }

    /// The number of the system call that the task is in, if it is in one.
    #[inline(always)]
    pub fn system_call(self) -> u64 {
        self.0.field::<u32>(word::SYSTEM_CALL * 8) as i32 as u64
    }

    #[inline(always)]
    pub fn first_argument(self) -> u64 {
        self.get(word::FIRST_ARGUMENT)
    }

    #[inline(always)]
    pub fn is_in_system_call(self) -> bool {
        self.system_call() as i64 >= 0
    }
}

#[inline(always)]
pub fn is_in_kernel(registers: &TickRegisters) -> bool {
    let state = sys::read_opaque(&registers[word::STATE as usize]);
    state & IS_32_BIT == 0 && state & MODE != 0
}
