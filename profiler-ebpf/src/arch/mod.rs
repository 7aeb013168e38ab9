//! All that the programs know about the CPU, beyond `profiler_common::arch`. Each CPU's module
//! exports the same names.

#[cfg_attr(bpf_target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(bpf_target_arch = "powerpc64", path = "powerpc64.rs")]
#[cfg_attr(bpf_target_arch = "x86_64", path = "x86_64.rs")]
mod cpu;
#[cfg(not(bpf_target_arch = "powerpc64"))]
mod plain;

pub use cpu::*;
#[cfg(not(bpf_target_arch = "powerpc64"))]
pub use plain::*;
use profiler_common::arch::FUTEX_CALLS;

use crate::sys::{self, Pointer};
use crate::task::Task;

/// A task's user-mode registers.
#[derive(Clone, Copy)]
pub struct UserRegisters(Pointer);

impl UserRegisters {
    /// For the current task, or the one that an iterator was given.
    #[inline(always)]
    pub fn of(task: Task) -> Self {
        Self(sys::user_registers(task))
    }

    #[inline(always)]
    fn get(self, word: u32) -> u64 {
        self.0.field(word * 8)
    }

    #[inline(always)]
    pub fn is_in_futex_call(self) -> bool {
        let call = self.system_call();
        call == FUTEX_CALLS[0] || call == FUTEX_CALLS[1] || call == FUTEX_CALLS[2]
    }
}
