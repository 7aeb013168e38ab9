//! The registers that the kernel saved on entry.

use profiler_common::arch::Cursor;
use profiler_common::frame::Frame;
use profiler_common::stack::Stack;

use super::UserRegisters;
use crate::sys::{self, Pointer};

/// In the machine state register: the bits for 64-bit code and for user mode.
const IS_64_BIT: u64 = 1 << 63;
const IS_USER: u64 = 1 << 14;
/// The vectors of `sc` and of `scv`.
const SYSTEM_CALL_TRAPS: [u64; 2] = [0xc00, 0x3000];
/// The kernel sets this bit beside the vector once it has dealt with a signal, or returned from one.
const NO_RESTART: u64 = 1;
/// The register points this far past the end of the thread's control block.
const THREAD_POINTER_BIAS: u64 = 0x7000;

/// The registers that a perf event's context starts with: `struct user_pt_regs`.
pub type TickRegisters = [u64; word::COUNT];

/// The words of `struct pt_regs`. It starts with the general registers.
mod word {
    pub const SYSTEM_CALL: u32 = 0;
    pub const SP: u32 = 1;
    /// A call's first argument, and later its result.
    pub const CALL: u32 = 3;
    pub const THREAD_POINTER: u32 = 13;
    pub const PC: u32 = 32;
    pub const STATE: u32 = 33;
    pub const FIRST_ARGUMENT: u32 = 34;
    pub const LINK: u32 = 36;
    pub const TRAP: u32 = 40;
    pub const COUNT: usize = 44;
}

impl UserRegisters {
    #[inline(always)]
    pub fn start_walk(self, cursor: &mut Cursor) {
        for (register, word) in cursor.registers.iter_mut().zip(0..) {
            *register = self.get(word);
        }
        cursor.link = self.get(word::LINK);
        // A system call saves the address after its instruction, which may have another rule. A
        // signal or an exec may have moved the pc since, and an exec leaves no return address.
        let has_moved = self.get(word::TRAP) & NO_RESTART != 0 || cursor.link == 0;
        let is_after_call = self.is_in_system_call() && !has_moved;
        cursor.start(self.get(word::PC).wrapping_sub(is_after_call.into()), self.is_32_bit());
    }

    #[inline(always)]
    pub fn is_32_bit(self) -> bool {
        self.get(word::STATE) & IS_64_BIT == 0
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
        self.get(word::CALL + index as u32 % 6)
    }

    /// The number of the system call that the task is in, if it is in one.
    #[inline(always)]
    pub fn system_call(self) -> u64 {
        if self.is_in_system_call() { self.get(word::SYSTEM_CALL) } else { u64::MAX }
    }

    #[inline(always)]
    pub fn first_argument(self) -> u64 {
        self.get(word::FIRST_ARGUMENT)
    }

    #[inline(always)]
    pub fn is_in_system_call(self) -> bool {
        let trap = self.get(word::TRAP) & !NO_RESTART;
        trap == SYSTEM_CALL_TRAPS[0] || trap == SYSTEM_CALL_TRAPS[1]
    }
}

#[inline(always)]
pub fn is_in_kernel(registers: &TickRegisters) -> bool {
    sys::read_opaque(&registers[word::STATE as usize]) & IS_USER == 0
}

/// The task has no field for it, so `field` is the address of its saved registers.
#[inline(always)]
pub fn thread_pointer(field: u64) -> u64 {
    let register: u64 = Pointer::untyped(field).field(word::THREAD_POINTER * 8);
    register.wrapping_sub(THREAD_POINTER_BIAS)
}

/// The kernel's own walk leaves zeroes, markers and the user's pc among its frames. Each becomes a
/// repeat of the frame before, which user space drops with the other repeats.
#[inline(always)]
pub fn kernel_frame(frame: Frame, stack: &Stack) -> Frame {
    let depth = sys::read_opaque(&stack.depth());
    match stack.frames.get(depth.wrapping_sub(1)) {
        // Only the first is no return address, and so is looked up as it is.
        Some(before) if frame.0 >> 60 != 0xc => Frame(before.0 + u64::from(depth == 1)),
        _ => Frame(frame.0 | 1 << 63),
    }
}
