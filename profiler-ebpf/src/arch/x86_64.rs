//! The registers that the kernel saved on entry.

use profiler_common::arch::Cursor;

use super::UserRegisters;
use crate::sys;

const USER_32_BIT_CODE_SEGMENT: u8 = 0x23;

/// The registers that a perf event's context starts with.
pub type TickRegisters = [u64; word::COUNT];

/// The words of `struct pt_regs`, whose layout is part of the kernel's ABI.
mod word {
    /// Where each DWARF register is.
    pub const DWARF_ORDER: [u32; 16] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0];
    /// Those of a call's first six arguments, and of its result.
    pub const CALL: [u32; 7] = [14, 13, 12, 11, 9, 8, 10];
    pub const CX: u32 = 11;
    pub const FIRST_ARGUMENT: u32 = 14;
    pub const SYSTEM_CALL: u32 = 15;
    pub const IP: u32 = 16;
    pub const CS: u32 = 17;
    pub const SP: u32 = 19;
    pub const COUNT: usize = 21;
}

impl UserRegisters {
    #[inline(always)]
    pub fn start_walk(self, cursor: &mut Cursor) {
        for (register, word) in cursor.registers.iter_mut().zip(word::DWARF_ORDER) {
            *register = self.get(word);
        }
        // A system call saves the address after its instruction, which may be another function's.
        // It also leaves that address in `cx`, unless a signal or an exec has since moved the pc.
        let ip = self.get(word::IP);
        let in_system_call = self.is_in_system_call() && self.get(word::CX) == ip;
        cursor.start(ip.wrapping_sub(in_system_call.into()), self.is_32_bit());
    }

    #[inline(always)]
    pub fn is_32_bit(self) -> bool {
        self.0.field::<u8>(word::CS * 8) == USER_32_BIT_CODE_SEGMENT
    }

    #[inline(always)]
    pub fn sp(self) -> u64 {
        self.get(word::SP)
    }

    #[inline(always)]
    pub fn pc(self) -> u64 {
        self.get(word::IP)
    }

    /// One of a function's first six arguments, or after those its result.
    #[inline(always)]
    pub fn of_call(self, index: usize) -> u64 {
        self.get(word::CALL[index])
    }

    /// The number of the system call that the task is in, if it is in one.
    #[inline(always)]
    pub fn system_call(self) -> u64 {
        self.get(word::SYSTEM_CALL)
    }

    #[inline(always)]
    pub fn first_argument(self) -> u64 {
        self.get(word::FIRST_ARGUMENT)
    }

    #[inline(always)]
    pub fn is_in_system_call(self) -> bool {
        self.get(word::SYSTEM_CALL) as i32 >= 0
    }
}

#[inline(always)]
pub fn is_in_kernel(registers: &TickRegisters) -> bool {
    sys::read_opaque(&registers[word::CS as usize]) & 3 == 0
}
