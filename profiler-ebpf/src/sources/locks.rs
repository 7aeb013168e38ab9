//! Contention on kernel locks.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::count::{Name, State};
use profiler_common::reason::Reason;

use crate::cpu::Cpu;
use crate::sys;
use crate::{calls, capture, filter, overflow, threads};

#[raw_tracepoint(tracepoint = "contention_begin")]
pub fn on_lock_wait(context: RawTracePointContext) -> i32 {
    begin(&context, context.arg(0), context.arg(1));
    0
}

#[raw_tracepoint(tracepoint = "contention_end")]
pub fn on_lock_taken(context: RawTracePointContext) -> i32 {
    end(context.arg(0));
    0
}

/// Walks now, while the thread would only be waiting, rather than once it holds the lock.
#[inline(always)]
fn begin(context: &RawTracePointContext, lock: u64, flags: u64) {
    let Some(cpu) = Cpu::current() else { return };
    let task = sys::current_task();
    let global = task.global_ids();
    if global.tid() == 0 || !cpu.is_watched() {
        return;
    }
    let Some(ids) = filter::admit(task, global) else { return };
    if !calls::covers(&cpu, task, ids.tid()) {
        return;
    }
    let Some(mut guard) = cpu.enter() else {
        return cpu.lose_wait(Reason::Nested);
    };
    let Some(thread) = threads::find_or_add(global.tid()) else {
        return overflow::open(&cpu, global.tid(), sys::now_ns());
    };
    // A mutex announces itself again when it stops spinning, and takes an inner lock on the way.
    let was_left_open = thread.is_spinning() && thread.object.get() == lock;
    if threads::is_waiting(thread) && !was_left_open {
        return;
    }
    thread.credited_until.set(0);
    let now = sys::now_ns();
    let stack = capture::stack_id(context, &mut guard, task, ids);
    threads::describe(thread, task, ids, stack);
    thread.scale.set(1);
    thread.waker.set(0);
    threads::open(thread, State::Lock as u64, lock, flags, now);
}

#[inline(always)]
fn end(lock: u64) {
    let Some(cpu) = Cpu::current() else { return };
    let global_tid = sys::current_task().global_ids().tid();
    match threads::find(global_tid) {
        Some(thread) if threads::is_in(thread, State::Lock) && thread.object.get() == lock => {
            threads::close(&cpu, thread, sys::now_ns(), &Name::default());
        }
        _ if overflow::has_open_waits(&cpu) => overflow::close(&cpu, global_tid, sys::now_ns()),
        _ => {}
    }
}
