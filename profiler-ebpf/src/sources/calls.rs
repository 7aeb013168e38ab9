//! The starts and ends of the calls that are timed.
//!
//! A function's end is a probe on each of its own return instructions. A return probe would rewrite
//! the return address, which breaks exceptions and coroutines.

use aya_ebpf::macros::{raw_tracepoint, uprobe};
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use profiler_common::call::wanted;

use crate::arch::UserRegisters;
use crate::calls::{self, Entry};
use crate::cpu::Cpu;
use crate::filter;
use crate::sys;
use crate::task::Task;

/// About how long the two tracepoints of one timed system call take.
const SYSTEM_CALL_COST_NS: u32 = 200;

#[raw_tracepoint(tracepoint = "sys_enter")]
pub fn on_system_call(context: RawTracePointContext) -> i32 {
    if let Some(cpu) = Cpu::current()
        && let Some(index) = timed_index(&cpu, context.arg(1))
        && let Some((task, tid)) = target(&cpu)
        && !UserRegisters::of(task).is_32_bit()
    {
        cpu.note_probe_cost(SYSTEM_CALL_COST_NS);
        enter(&cpu, task, tid, index, 0);
    }
    0
}

#[raw_tracepoint(tracepoint = "sys_exit")]
pub fn on_system_exit(_: RawTracePointContext) -> i32 {
    let task = sys::current_task();
    if let Some(ids) = filter::admit(task, task.global_ids())
        && let Some(cpu) = Cpu::current()
    {
        calls::leave(&cpu, ids.tid(), 0);
    }
    0
}

#[uprobe]
pub fn on_function(context: ProbeContext) -> u32 {
    if let Some(cpu) = Cpu::current()
        && let Some((task, tid)) = target(&cpu)
    {
        let cookie = sys::cookie(&context);
        cpu.note_probe_cost(cookie.cost_ns);
        let sp = UserRegisters::of(task).sp() + u64::from(cookie.pushed_bytes);
        enter(&cpu, task, tid, cookie.call_index.into(), sp);
    }
    0
}

#[uprobe]
pub fn on_return(context: ProbeContext) -> u32 {
    let task = sys::current_task();
    if let Some(ids) = filter::admit(task, task.global_ids())
        && let Some(cpu) = Cpu::current()
    {
        cpu.note_probe_cost(sys::cookie(&context).cost_ns);
        calls::leave(&cpu, ids.tid(), UserRegisters::of(task).sp());
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn on_thread_exit(_: RawTracePointContext) -> i32 {
    let task = sys::current_task();
    if let Some(cpu) = Cpu::current() {
        calls::forget(&cpu, task.visible_ids(task.global_ids()).tid());
    }
    0
}

/// The index of a system call among the timed calls.
#[inline(always)]
pub fn timed_index(cpu: &Cpu, number: u64) -> Option<u64> {
    (cpu.wanted_of_system_call(number) & wanted::CALL).checked_sub(1)
}

#[inline(always)]
fn target(cpu: &Cpu) -> Option<(Task, u32)> {
    let task = sys::current_task();
    Some((task, filter::admit(task, task.global_ids()).filter(|_| cpu.is_watched())?.tid()))
}

#[inline(always)]
fn enter(cpu: &Cpu, task: Task, tid: u32, index: u64, sp: u64) {
    if sys::setting!(has_uprobes) != 0 {
        // A new function's return address is where an abandoned one's may have been.
        let lowest_sp = if sp == 0 { UserRegisters::of(task).sp() } else { sp + 1 };
        calls::end_abandoned(cpu, task, tid, lowest_sp);
    }
    calls::enter(cpu, tid, task.exec_id(), &Entry { index, sp, started_ns: sys::now_ns() });
}
