//! A thread runs again after a wait: see [`crate::late`]. One of these is attached once walks are
//! being skipped.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::RawTracePointContext;

use crate::capture::Source;
use crate::cpu::Cpu;
use crate::late;
use crate::sys::Context;

#[raw_tracepoint(tracepoint = "sched_exit_tp")]
pub fn on_resume(context: RawTracePointContext) -> i32 {
    if let Some(cpu) = Cpu::current() {
        late::settle(&cpu, Some(&context), false);
    }
    0
}

/// Kernels before 6.16 have no earlier tracepoint in the thread itself.
#[raw_tracepoint(tracepoint = "sys_exit")]
pub fn on_call_return(context: RawTracePointContext) -> i32 {
    if let Some(cpu) = Cpu::current() {
        late::settle(&cpu, Some(&CallReturn(context)), true);
    }
    0
}

struct CallReturn(RawTracePointContext);

impl Source for CallReturn {
    #[inline(always)]
    fn runtimes() -> &'static ProgramArray {
        RawTracePointContext::runtimes()
    }

    #[inline(always)]
    fn context(&self) -> Context {
        self.0.as_ptr()
    }

    /// The kernel's frames of the wait are gone by now.
    #[inline(always)]
    fn is_in_kernel(&self) -> bool {
        false
    }
}
