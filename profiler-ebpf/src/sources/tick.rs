//! A perf event overflowed: count the stack that it interrupted.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::perf_event;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::PerfEventContext;

use crate::capture::Source;
use crate::count::Moment;
use crate::cpu::{Cpu, CpuState};
use crate::sys::{self, Context, maps, setting};
use crate::{arch, count, filter, running};

/// It keeps perf from writing the sample to its ring.
const NO_RECORD: u32 = 0;

/// For a recording of ticks alone. It starts sooner without the code for calls and waits, which the
/// verifier would read before it dropped it.
#[perf_event]
pub fn on_tick(context: PerfEventContext) -> u32 {
    sample(&context, false);
    NO_RECORD
}

#[perf_event]
pub fn on_mixed_tick(context: PerfEventContext) -> u32 {
    sample(&context, true);
    NO_RECORD
}

impl Source for PerfEventContext {
    #[inline(always)]
    fn runtimes() -> &'static ProgramArray {
        &maps::TICK_RUNTIMES
    }

    #[inline(always)]
    fn context(&self) -> Context {
        self.as_ptr()
    }

    #[inline(always)]
    fn is_in_kernel(&self) -> bool {
        arch::is_in_kernel(sys::tick_registers(self))
    }
}

#[inline(always)]
fn sample(context: &PerfEventContext, is_mixed: bool) {
    let Some(cpu) = Cpu::current() else { return };
    let task = sys::current_task();
    let global = task.global_ids();
    let Some(ids) = filter::admit(task, global) else { return };
    if !is_mixed {
        cpu.admit(1);
    } else if !count::admit_moment(&cpu, task, ids) {
        return;
    }
    let (mut weight, mut stolen) = (setting!(tick_ns), 0);
    if weight == 0 {
        weight = sys::tick_period(context);
    } else {
        let now = sys::now_ns();
        estimate_missed(cpu.state, task.switches() << 32 | u64::from(global.tid()), now);
        if is_mixed && running::is_kept_by_thread() {
            weight = running::take_run_time(&cpu, global, now, task.stolen_from_cpu());
            stolen = running::take_stolen_time(global);
        }
    }
    count::moment(context, &cpu, task, ids, Moment { weight, stolen, may_be_in_call: is_mixed });
}

/// The kernel skips ticks while it throttles, and while this CPU is in a map system call. A gap
/// counts only within one `turn` of a task, since the CPU may otherwise have been idle.
#[inline(always)]
fn estimate_missed(cpu: &CpuState, turn: u64, now: u64) {
    let (period, last) = (setting!(tick_ns), cpu.timing.last_tick_ns.get());
    let gap = now.wrapping_sub(last);
    // A tick that is merely late is less than two periods after the last.
    if turn == cpu.timing.last_tick_turn.get() && period != 0 && gap > 2 * period - period / 8 {
        cpu.status.missed_ticks.add((gap + period / 8) / period - 1);
    }
    cpu.timing.last_tick_ns.set(now);
    cpu.timing.last_tick_turn.set(turn);
}
