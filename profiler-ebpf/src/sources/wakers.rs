//! Notes who ends each wait. This tracepoint fires in the waker, unlike `sched_wakeup`.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::count::State;
use profiler_common::wait::LONG_WAIT_NS;

use super::scheduler;
use crate::cpu::Cpu;
use crate::sys::{self, setting};
use crate::task::Task;
use crate::{capture, filter, threads};

#[raw_tracepoint(tracepoint = "sched_waking")]
pub fn on_waking(context: RawTracePointContext) -> i32 {
    note_waker(&context, Task::at(context.arg(0)));
    0
}

#[inline(always)]
fn note_waker(context: &RawTracePointContext, sleeper: Task) {
    let Some(thread) = threads::find(sleeper.global_ids().tid()) else { return };
    if !threads::is_waiting(thread) || threads::is_in(thread, State::Runnable) {
        return;
    }
    let length = sys::now_ns().saturating_sub(thread.began_ns.get());
    if length < setting!(min_wait_ns) || (thread.scale.get() == 0 && length < LONG_WAIT_NS) {
        return;
    }
    let Some(cpu) = Cpu::current() else { return };
    let Some(mut guard) = cpu.enter() else { return };
    let task = sys::current_task();
    let target = filter::admit(task, task.global_ids());
    thread.waker.set(capture::waker_stack_id(context, &mut guard, task, target).0);
    threads::store_name(&thread.waker_name, scheduler::current_process_name());
}
