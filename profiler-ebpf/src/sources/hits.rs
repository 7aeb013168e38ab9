//! A tracepoint or a probe was hit: count the stack that hit it.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::{raw_tracepoint, uprobe};
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use profiler_common::call::wanted;

use crate::arch::{self, UserRegisters};
use crate::capture::Source;
use crate::cpu::Cpu;
use crate::sys::{self, Context, maps, setting};
use crate::{count, filter};

/// About how long it takes to walk and count one stack.
const SAMPLE_COST_NS: u32 = 1500;

#[raw_tracepoint]
pub fn on_trace_hit(context: RawTracePointContext) -> i32 {
    hit(&context, 0);
    0
}

/// This one is attached to `sys_enter` or to `sys_exit`.
#[raw_tracepoint]
pub fn on_syscall_hit(context: RawTracePointContext) -> i32 {
    let registers = UserRegisters::of(sys::current_task());
    let is_wanted =
        |cpu: Cpu| cpu.wanted_of_system_call(registers.system_call()) & wanted::EVENT != 0;
    if Cpu::current().is_some_and(is_wanted) && !registers.is_32_bit() {
        hit(&context, 0);
    }
    0
}

/// Kprobes take the same type of program as uprobes.
#[uprobe]
pub fn on_probe_hit(context: ProbeContext) -> u32 {
    hit(&context, sys::cookie(&context).cost_ns);
    0
}

impl Source for ProbeContext {
    #[inline(always)]
    fn runtimes() -> &'static ProgramArray {
        &maps::PROBE_RUNTIMES
    }

    #[inline(always)]
    fn context(&self) -> Context {
        self.as_ptr()
    }

    #[inline(always)]
    fn is_in_kernel(&self) -> bool {
        arch::is_in_kernel(sys::probe_registers(self))
    }
}

#[inline(always)]
fn hit(source: &impl Source, cost_ns: u32) {
    let Some(cpu) = Cpu::current().filter(Cpu::is_watched) else { return };
    let task = sys::current_task();
    // perf too stops counting before the signal to the parent.
    let Some(ids) = filter::admit(task, task.global_ids()).filter(|_| !task.has_exited()) else {
        return;
    };
    cpu.note_probe_cost(cost_ns);
    let period = setting!(hits_per_sample);
    if (period <= 1 || (cpu.state.hits.add(1) + 1).is_multiple_of(period))
        && count::admit_moment(&cpu, task, ids)
    {
        cpu.note_probe_cost(SAMPLE_COST_NS);
        let moment = count::Moment { weight: period, stolen: 0, may_be_in_call: true };
        count::moment(source, &cpu, task, ids, moment);
    }
}
