//! Follows threads off the CPU, onto the run queue and back.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::control::Skipping;
use profiler_common::count::{Name, State};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;
use profiler_common::wait::{SHORT_WAITS_BEFORE_SAMPLING, Thread, WALKS_PER_SECOND};

use crate::arch::UserRegisters;
use crate::cpu::{self, Cpu, Timing};
use crate::sys::{self, maps, setting};
use crate::task::{Ids, Task};
use crate::{calls, capture, filter, late, overflow, running, threads};

const TASK_UNINTERRUPTIBLE: u32 = 0x2;
pub const TASK_DEAD: u32 = 0x80;
const TASK_NOLOAD: u32 = 0x400;
/// A shorter run is remembered only while it is the latest.
const LONG_RUN_NS: u64 = 100_000;
/// Beyond this, the clocks have jumped apart.
const MAX_TRACEPOINT_LAG_NS: u64 = 500_000;
const RATE_WINDOW_NS: u64 = 10_000_000;

#[raw_tracepoint(tracepoint = "sched_switch")]
pub fn on_switch(context: RawTracePointContext) -> i32 {
    let preempted = context.arg::<u64>(0) != 0;
    switch(&context, preempted, Task::at(context.arg(2)), context.arg(3));
    0
}

#[raw_tracepoint(tracepoint = "sched_wakeup")]
pub fn on_wakeup(context: RawTracePointContext) -> i32 {
    wake(Task::at(context.arg(0)));
    0
}

#[raw_tracepoint(tracepoint = "sched_wakeup_new")]
pub fn on_first_wakeup(context: RawTracePointContext) -> i32 {
    wake_new(Task::at(context.arg(0)));
    0
}

/// The wait that a task in the kernel's `state` is in, if this mode counts it.
#[inline(always)]
pub fn classify(state: u32, registers: UserRegisters) -> Option<State> {
    if setting!(locks_only) != 0 {
        let sleeps = state != 0 && state & TASK_UNINTERRUPTIBLE == 0;
        (sleeps && registers.is_in_futex_call()).then_some(State::Futex)
    } else if state == 0 {
        Some(State::Runnable)
    } else if state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD) == TASK_UNINTERRUPTIBLE {
        Some(State::DiskWait)
    } else {
        Some(State::Sleeping)
    }
}

/// What a new wait is for, as in [`Thread::object`].
#[inline(always)]
pub fn object_of(state: State, registers: UserRegisters, cpu: u32) -> u64 {
    match state {
        State::Runnable => cpu.into(),
        _ if setting!(labels_locks) != 0 && registers.is_in_futex_call() => {
            registers.first_argument()
        }
        _ => 0,
    }
}

/// When the scheduler made the decision that is being traced, on our clock.
///
/// Its tracepoints fire microseconds later, which is much of a run that only submits a write. Going
/// by its times makes ours agree with `schedstat`. The clocks' offset is the least difference seen,
/// eased upwards faster than they can drift.
#[inline(never)]
fn scheduler_time(timing: &Timing, run_queue_clock: Option<u64>) -> u64 {
    let now = sys::now_ns();
    let Some(clock) = run_queue_clock else { return now };
    let eased =
        timing.clock_offset_ns.get().wrapping_add((now - timing.clock_checked_ns.get()) / 1024);
    let mut lag = now.wrapping_sub(clock).wrapping_sub(eased);
    if lag > MAX_TRACEPOINT_LAG_NS {
        lag = 0;
    }
    timing.clock_offset_ns.set(now.wrapping_sub(clock).wrapping_sub(lag));
    timing.clock_checked_ns.set(now);
    now - lag
}

/// Runs in the task that is leaving, so its stack can still be walked.
#[inline(always)]
fn switch(context: &RawTracePointContext, preempted: bool, next: Task, state: u32) {
    let Some(cpu) = Cpu::current().map(Cpu::switching) else { return };
    let task = sys::current_task();
    let now = scheduler_time(&cpu.state.timing, task.run_queue_clock());
    late::settle(&cpu, None::<&RawTracePointContext>, false);
    switch_in(&cpu, next.global_ids(), now);
    switch_out(context, &cpu, task, if preempted { 0 } else { state }, now);
    cpu.state.timing.run_counted_until_ns.set(now);
    if running::is_kept_by_thread() {
        cpu.state.timing.stolen_ns.set(task.stolen_from_cpu());
    }
}

#[inline(never)]
fn switch_in(cpu: &Cpu, ids: Ids, now: u64) {
    let timing = &cpu.state.timing;
    cpu.state.status.running_pid.set(ids.pid().into());
    let last_switch = timing.last_switch_ns.get();
    timing.earlier_switch_ns.set(last_switch);
    timing.last_switch_ns.set(now);
    if now.saturating_sub(last_switch) > LONG_RUN_NS {
        timing.long_run_start_ns.set(last_switch);
        timing.long_run_end_ns.set(now);
        threads::store_name(&timing.long_run_name, current_process_name());
    }
    overflow::close(cpu, ids.tid(), now);
    let Some(thread) = threads::find(ids.tid()) else { return };
    if thread.is_spinning() {
        // A spinning thread never leaves its CPU, so this wait was left open.
        thread.credited_until.set(0);
    } else if threads::is_waiting(thread) && !threads::is_in(thread, State::Lock) {
        let behind = holder(timing, thread.began_ns.get(), last_switch, now);
        threads::close(cpu, thread, now, &behind);
    }
    late::note_switch_in(cpu, thread, ids.tid());
}

/// Whichever held this CPU for more of a wait: the task now leaving, or the latest long run.
#[inline(always)]
fn holder(timing: &Timing, began: u64, last_switch: u64, now: u64) -> Name {
    let long_run_start = timing.long_run_start_ns.get().max(began);
    let by_long_run = timing.long_run_end_ns.get().saturating_sub(long_run_start);
    if by_long_run >= now.saturating_sub(last_switch.max(began)) {
        Name([timing.long_run_name[0].get(), timing.long_run_name[1].get()])
    } else {
        current_process_name()
    }
}

/// Empty for a process outside the profiler's pid namespace.
#[inline(always)]
pub fn current_process_name() -> Name {
    let task = sys::current_task();
    if setting!(pid_namespace) != 0 {
        let global = task.global_ids();
        if global.tid() != 0 && task.visible_ids(global).pid() == 0 {
            return Name::default();
        }
    }
    task.leader().name()
}

#[inline(always)]
fn switch_out(context: &RawTracePointContext, cpu: &Cpu, task: Task, state: u32, now: u64) {
    let global = task.global_ids();
    if state & TASK_DEAD != 0 {
        return threads::remove(global.tid());
    }
    if global.tid() == 0 || !cpu.is_watched() {
        return;
    }
    let Some(ids) = filter::admit(task, global) else { return };
    if !calls::covers(cpu, task, ids.tid()) {
        return;
    }
    if running::is_kept_by_call() {
        calls::add_run_time(cpu, ids.tid(), now);
    }
    // A pending signal keeps a task runnable after `state` was read.
    let state = if state == 0 || task.state() == 0 { 0 } else { state };
    let registers = UserRegisters::of(task);
    let Some(state) = classify(state, registers) else { return };
    let Some(thread) = threads::find_or_add(global.tid()) else {
        return overflow::open(cpu, global.tid(), now);
    };
    if threads::is_in(thread, State::Lock) {
        return;
    }
    close_unseen(cpu, thread);
    thread.state.set(state as u64);
    thread.object.set(object_of(state, registers, sys::cpu_number()));
    if setting!(labels_wakers) != 0 {
        thread.waker.set(0);
    }
    if running::is_kept_by_thread() {
        running::add_time(cpu, thread, now, task.stolen_from_cpu());
    }
    let can_walk_later = setting!(resumes_at_call_return) == 0
        || state == State::Runnable
        || registers.is_in_system_call();
    thread.scale.set(if can_walk_later { pick(cpu, thread, now) } else { 1 });
    let mut began = now;
    if thread.scale.get() == 0 {
        thread.stack.set(late::UNWALKED);
    } else if let Some(mut guard) = cpu.enter() {
        let before_walk = sys::now_ns();
        let stack = capture::stack_id(context, &mut guard, task, ids);
        threads::describe(thread, task, ids, stack);
        // The waits that this one stands for were not lengthened by a walk.
        if thread.scale.get() > 1 {
            let walk_ns = sys::now_ns() - before_walk;
            thread.uncounted_ns.set(thread.uncounted_ns.get().wrapping_add(walk_ns));
            began += walk_ns;
        }
    } else {
        threads::describe(thread, task, ids, StackId::without_frames(Reason::Nested));
    }
    // The state is read back so that the verifier need not check the walk once for each.
    threads::open(thread, thread.state.get(), thread.object.get(), 0, began);
}

/// Some kernels now and then report neither a thread's wake-up nor the switch to it. Its wait is then
/// still open as it leaves the CPU, and lasted at least until the switch before this one.
#[inline(never)]
fn close_unseen(cpu: &Cpu, thread: &Thread) {
    if threads::is_waiting(thread) {
        threads::close(cpu, thread, cpu.state.timing.earlier_switch_ns.get(), &Name::default());
    }
}

/// How many short waits this one will stand for, or 0 to skip its walk.
///
/// The walk comes before the wait's length is known, so its cost grows with the switch rate. Above
/// [`WALKS_PER_SECOND`], threads whose waits have all been short are walked at random.
#[inline(never)]
fn pick(cpu: &Cpu, thread: &Thread, now: u64) -> u64 {
    let (timing, skipping) = (&cpu.state.timing, &cpu.shared.control.skipping);
    let mut switches = timing.window_switches.get() + 1;
    let elapsed = now.saturating_sub(timing.window_start_ns.get());
    if elapsed > RATE_WINDOW_NS {
        let per_second = switches * 1_000_000_000 / elapsed;
        timing.walk_one_in.set(per_second / WALKS_PER_SECOND + 1);
        timing.window_start_ns.set(now);
        switches = 0;
    }
    timing.window_switches.set(switches);
    let one_in = timing.walk_one_in.get();
    // With a minimum or a call, the rare slow one is the very one that is wanted.
    if one_in <= 1
        || setting!(min_wait_ns) != 0
        || setting!(times_calls) != 0
        || thread.short_waits.get() < SHORT_WAITS_BEFORE_SAMPLING
    {
        1
    } else if skipping.get() != Skipping::Allowed as u64 {
        let unasked = Skipping::NotNeeded as u64;
        if skipping.exchange_if(unasked, Skipping::Wanted as u64) == unasked {
            maps::wake_user_space();
        }
        1
    } else if u64::from(sys::random()).is_multiple_of(one_in) {
        one_in
    } else {
        0
    }
}

/// A blocked thread becomes runnable: the same stack goes on waiting, now for a CPU.
#[inline(always)]
fn wake(task: Task) {
    let global_tid = task.global_ids().tid();
    let Some(thread) = threads::find(global_tid) else {
        if setting!(locks_only) != 0
            && let Some(cpu) = Cpu::current().filter(overflow::has_open_waits)
        {
            overflow::close(&cpu, global_tid, sys::now_ns());
        }
        return;
    };
    let state = thread.state.get();
    if !threads::is_waiting(thread)
        || state == State::Runnable as u64
        || state == State::Lock as u64
    {
        return;
    }
    let Some(cpu) = Cpu::current() else { return };
    let now = scheduler_time(&cpu.state.timing, task.run_queue_clock());
    threads::close(&cpu, thread, now, &Name::default());
    if setting!(locks_only) == 0 {
        threads::open(thread, State::Runnable as u64, task.cpu().into(), 0, now);
    }
}

/// A new thread queues for its first turn. It has no stack yet.
#[inline(always)]
fn wake_new(task: Task) {
    let Some(cpu) = Cpu::current().filter(|_| setting!(times_calls) == 0) else { return };
    let global = task.global_ids();
    let Some(ids) = filter::admit(task, global).filter(|_| cpu::is_watched(task.cpu())) else {
        return;
    };
    let now = scheduler_time(&cpu.state.timing, task.run_queue_clock());
    let Some(thread) = threads::find_or_add(global.tid()) else {
        return overflow::open(&cpu, global.tid(), now);
    };
    let stack = cpu.enter().map(|mut guard| capture::empty_stack_id(&mut guard));
    threads::describe(thread, task, ids, stack.unwrap_or(StackId::without_frames(Reason::Nested)));
    thread.scale.set(1);
    threads::open(thread, State::Runnable as u64, task.cpu().into(), 0, now);
}
