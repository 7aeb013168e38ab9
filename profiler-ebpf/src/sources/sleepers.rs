//! Finds the waits that have no stack yet: those that began before the recording, and those whose
//! walk was skipped. A thread that stays blocked fires no tracepoint.

use profiler_common::stack::StackId;
use profiler_common::wait::Thread;

use super::scheduler;
use crate::arch::UserRegisters;
use crate::calls::{self, Entry};
use crate::capture::{kernel, native};
use crate::cpu::{self, Cpu, Guard};
use crate::late::UNWALKED;
use crate::sys::{self, TaskIterator, setting};
use crate::task::{Ids, Task};
use crate::{filter, overflow, threads};

sys::task_iterator!(find_sleepers, adopt);

#[inline(always)]
fn adopt(iterator: &TaskIterator, task: Task) {
    let global = task.global_ids();
    let Some(ids) = filter::admit(task, global) else { return };
    let (switches, state) = (task.switches(), task.state());
    if !cpu::is_watched(task.cpu())
        || task.is_on_cpu()
        || state & scheduler::TASK_DEAD != 0
        || task.is_exiting()
    {
        return;
    }
    let Some(cpu) = Cpu::of_iterator() else { return };
    let Some(mut guard) = cpu.enter() else { return };

    if let Some(thread) = threads::find(global.tid()) {
        if lacks_stack(thread) && send(iterator, &mut guard, task, ids) {
            thread.stack.exchange_if(UNWALKED, guard.scratch.miss.token.0);
        }
        return;
    }
    if cpu.shared.control.adopts_sleepers.get() == 0 {
        return;
    }
    let (registers, since) =
        (UserRegisters::of(task), cpu.shared.control.started_ns.get().max(task.started_ns()));
    let Some(wait) = scheduler::classify(state, registers) else { return };
    let labels = &mut guard.scratch.count.labels;
    labels.leaf.state = wait as u64;
    labels.circumstances.lock = scheduler::object_of(wait, registers, task.cpu());
    if setting!(times_calls) != 0 {
        // A thread that is blocked is still in its system call. One that is runnable may not be.
        let is_in_call = state != 0 && task.has_user_stack() && !registers.is_32_bit();
        let index = super::calls::timed_index(&cpu, registers.system_call()).filter(|_| is_in_call);
        let Some(index) = index else { return };
        calls::enter(&cpu, ids.tid(), task.exec_id(), &Entry { index, sp: 0, started_ns: since });
    }
    if !threads::has_room_for(global.tid()) {
        overflow::open(&cpu, global.tid(), since);
        if task.is_on_cpu() || task.switches() != switches {
            overflow::close(&cpu, global.tid(), since);
        }
        return;
    }
    if !send(iterator, &mut guard, task, ids) {
        return;
    }
    let Some(thread) = threads::find_or_add(global.tid()).filter(|it| !threads::is_waiting(it))
    else {
        return;
    };
    threads::describe(thread, task, ids, guard.scratch.miss.token);
    thread.scale.set(1);
    let labels = &guard.scratch.count.labels;
    threads::open(thread, labels.leaf.state, labels.circumstances.lock, 0, since);
    // The exchange is a barrier. If the thread ran before the wait was open, nothing will close it.
    thread.short_waits.exchange(0);
    if task.is_on_cpu() || task.switches() != switches {
        thread.credited_until.exchange_if(since, 0);
    }
}

#[inline(always)]
fn lacks_stack(thread: &Thread) -> bool {
    threads::is_waiting(thread) && thread.stack.get() == UNWALKED
}

/// Sends the task's kernel stack and registers. User space reads the rest from its memory.
#[inline(always)]
fn send(iterator: &TaskIterator, guard: &mut Guard<'_>, task: Task, ids: Ids) -> bool {
    let scratch = &mut *guard.scratch;
    scratch.miss.stack.clear();
    if setting!(kernel_stacks) != 0 {
        kernel::take_of(task, &mut scratch.miss.stack);
    }
    if native::start(scratch, task, ids) {
        task.describe_memory(&mut scratch.miss.program);
    } else {
        scratch.miss.program.key = 0;
    }
    scratch.tokens += 1;
    let miss = &mut scratch.miss;
    miss.token = StackId::token(scratch.number, scratch.tokens);
    (miss.time_ns, miss.global_tid) = (sys::now_ns(), task.global_ids().tid());
    miss.thread_pointer = task.thread_pointer();
    iterator.write(miss)
}
