//! Measures the waits for which the thread table has no room. They have no stack, and only their
//! total is kept: see [`profiler_common::wait::Overflow`].

use profiler_common::reason::Reason;
use profiler_common::wait::Overflow;

use crate::cpu::Cpu;
use crate::sys::maps;

#[inline(always)]
fn bit(global_tid: u32) -> u64 {
    1 << (global_tid % 64)
}

#[inline(never)]
pub fn open(cpu: &Cpu, global_tid: u32, now: u64) {
    let Some(flags) = maps::overflow_flags(global_tid) else { return };
    if flags.set_bits(bit(global_tid)) & bit(global_tid) == 0 {
        cpu.shared.control.overflow.add(Overflow::of_one_wait(now).0);
        cpu.lose_wait(Reason::WaitsFull);
    }
}

#[inline(always)]
pub fn has_open_waits(cpu: &Cpu) -> bool {
    Overflow(cpu.shared.control.overflow.get()).open_waits() != 0
}

/// Does nothing unless the thread is in such a wait.
#[inline(always)]
pub fn close(cpu: &Cpu, global_tid: u32, now: u64) {
    if has_open_waits(cpu) {
        close_if_open(cpu, global_tid, now);
    }
}

#[inline(never)]
fn close_if_open(cpu: &Cpu, global_tid: u32, now: u64) {
    let Some(flags) = maps::overflow_flags(global_tid) else { return };
    if flags.get() & bit(global_tid) != 0
        && flags.keep_bits(!bit(global_tid)) & bit(global_tid) != 0
    {
        cpu.shared.control.overflow.add(Overflow::of_one_wait(now).0.wrapping_neg());
    }
}
