//! Gives a stack to a wait whose walk was skipped, once it has turned out to be long.
//!
//! The thread's stack has not moved while it waited. So the wait is held back until the thread runs
//! again, and is then counted under the stack that it has at that moment.

use profiler_common::count::{Name, State};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;
use profiler_common::wait::Thread;
use profiler_common::word::Word;

use crate::capture::{self, Source};
use crate::cpu::Cpu;
use crate::threads::{self, Ended};
use crate::{filter, sys};

pub const UNWALKED: u64 = StackId::without_frames(Reason::SwitchRate).0;
const STATE_BITS: u32 = 3;

/// What is owed to the thread that a CPU has just switched to.
#[repr(C)]
pub struct Owed {
    /// The thread's id, or 0 if nothing is owed.
    global_tid: Word,
    /// Its wait for this CPU. The wait before that is held in the [`Thread`].
    queued: [Word; 2],
    behind: [Word; 2],
}

/// Holds a wait back. One that was for a CPU ends on that CPU.
#[inline(always)]
pub fn hold(cpu: &Cpu, thread: &Thread, wait: &Ended) {
    let mut held = &thread.held_back;
    if wait.state == State::Runnable as u64 {
        threads::store_name(&cpu.state.owed.behind, wait.behind);
        held = &cpu.state.owed.queued;
    }
    held[0].set(wait.weight);
    held[1].set(wait.length << STATE_BITS | wait.state);
}

/// Call this once the thread that is being switched to has had its waits closed.
#[inline(always)]
pub fn note_switch_in(cpu: &Cpu, thread: &Thread, global_tid: u32) {
    if thread.held_back[1].get() | cpu.state.owed.queued[1].get() != 0 {
        cpu.state.owed.global_tid.set(global_tid.into());
    }
}

/// Counts what is owed to the current task. With no `source`, or one that is too late for a thread
/// that was only preempted, that is done without a stack.
#[inline(always)]
pub fn settle(cpu: &Cpu, source: Option<&impl Source>, needs_to_have_blocked: bool) {
    if cpu.state.owed.global_tid.get() == 0 {
        return;
    }
    let Some(thread) = threads::find(cpu.state.owed.global_tid.exchange(0) as u32) else { return };
    let task = sys::current_task();
    if let Some(source) = source
        && thread.stack.get() == UNWALKED
        && (!needs_to_have_blocked || thread.held_back[1].get() != 0)
        && let Some(ids) = filter::admit(task, task.global_ids())
        && let Some(mut guard) = cpu.enter()
    {
        let stack = capture::stack_id(source, &mut guard, task, ids);
        threads::describe(thread, task, ids, stack);
    }
    count(cpu, thread, &thread.held_back);
    count(cpu, thread, &cpu.state.owed.queued);
}

#[inline(never)]
fn count(cpu: &Cpu, thread: &Thread, held: &[Word; 2]) {
    let packed = held[1].exchange(0);
    if packed != 0 {
        let behind = Name([cpu.state.owed.behind[0].get(), cpu.state.owed.behind[1].get()]);
        let (length, state) = (packed >> STATE_BITS, packed % (1 << STATE_BITS));
        threads::count(
            cpu,
            thread,
            &Ended { count: 1, weight: held[0].get(), length, state, behind },
        );
    }
}
