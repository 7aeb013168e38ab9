//! Each runtime's programs: one for each type of program that can call it.

use aya_ebpf::macros::{perf_event, raw_tracepoint, uprobe};
use aya_ebpf::programs::{PerfEventContext, ProbeContext, RawTracePointContext};
use profiler_common::runtimes::python::CPython;

use crate::capture::script;

#[perf_event]
pub fn python_on_tick(_: PerfEventContext) -> u32 {
    script::walk::<CPython>();
    0
}

#[raw_tracepoint]
pub fn python_on_trace(_: RawTracePointContext) -> i32 {
    script::walk::<CPython>();
    0
}

#[uprobe]
pub fn python_on_probe(_: ProbeContext) -> u32 {
    script::walk::<CPython>();
    0
}
