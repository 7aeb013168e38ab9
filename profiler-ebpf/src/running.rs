//! Measures each thread's time on a CPU, for the ticks of wall mode to carry.

use profiler_common::wait::Thread;

use crate::cpu::Cpu;
use crate::sys::setting;
use crate::task::Ids;
use crate::threads;

const TICKS_BEFORE_EXACT: u64 = 8;

#[inline(always)]
pub fn is_kept_by_thread() -> bool {
    setting!(wall_time) != 0 && setting!(times_calls) == 0
}

/// The time before a tick may have been outside the call, so [`crate::calls`] keeps its own count.
#[inline(always)]
pub fn is_kept_by_call() -> bool {
    setting!(wall_time) != 0 && setting!(times_calls) != 0
}

/// Adds the running thread's time up to `now`. `stolen_from_cpu` is the CPU's total so far.
#[inline(never)]
pub fn add_time(cpu: &Cpu, thread: &Thread, now: u64, stolen_from_cpu: u64) {
    let timing = &cpu.state.timing;
    let until = timing.run_counted_until_ns.get();
    let elapsed = now.saturating_sub(until.max(cpu.shared.control.started_ns.get()));
    // The scheduler may notice a theft only after a tick has passed, so `run_ns` can go back.
    let stolen =
        if until == 0 { 0 } else { stolen_from_cpu.saturating_sub(timing.stolen_ns.get()) };
    let ran = thread.run_ns.get() + elapsed;
    thread.run_ns.set(ran.saturating_sub(stolen));
    thread.stolen_ns.set(thread.stolen_ns.get() + stolen.min(ran));
}

/// The time on a CPU that a tick stands for, in wall mode.
///
/// It is what brings the thread's ticks up to its true running time, so that running and waiting
/// add up exactly. But a brief thread may get no tick at all, so the ticks that brief threads do
/// get must stand for a whole period.
#[inline(never)]
pub fn take_run_time(cpu: &Cpu, global: Ids, now: u64, stolen_from_cpu: u64) -> u64 {
    let (period, thread) = (setting!(tick_ns), threads::find_or_add(global.tid()));
    if let Some(thread) = thread {
        add_time(cpu, thread, now, stolen_from_cpu);
    }
    cpu.state.timing.run_counted_until_ns.set(now);
    cpu.state.timing.stolen_ns.set(stolen_from_cpu);
    let Some(thread) = thread else { return period };
    let (run, carried) = (thread.run_ns.get(), thread.carried_ns.get());
    // The half period is for the time after what turns out to be its last tick.
    let weight = if is_brief(run) { period } else { (run + period / 2).saturating_sub(carried) };
    thread.carried_ns.set(carried + weight);
    weight
}

/// The stolen time that a tick carries. A brief thread's whole period includes it.
#[inline(never)]
pub fn take_stolen_time(global: Ids) -> u64 {
    let thread = threads::find(global.tid()).filter(|it| !is_brief(it.run_ns.get()));
    thread.map_or(0, |it| it.stolen_ns.exchange(0))
}

#[inline(always)]
pub fn is_brief(run_ns: u64) -> bool {
    run_ns < TICKS_BEFORE_EXACT * setting!(tick_ns)
}
