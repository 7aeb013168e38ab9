//! Each runtime's programs: one for each type of program that can call it.

use aya_ebpf::macros::{perf_event, raw_tracepoint, uprobe};
use aya_ebpf::programs::{PerfEventContext, ProbeContext, RawTracePointContext};
use profiler_common::runtimes::hotspot::HotSpot;
use profiler_common::runtimes::perl::Perl;
use profiler_common::runtimes::php::Php;
use profiler_common::runtimes::python::CPython;
use profiler_common::runtimes::ruby::Ruby;
use profiler_common::runtimes::v8::V8;

use crate::capture::{script, steps};

macro_rules! programs {
    ($on_tick:ident, $on_trace:ident, $on_probe:ident, $walk:expr) => {
        #[perf_event]
        pub fn $on_tick(_: PerfEventContext) -> u32 {
            $walk();
            0
        }

        #[raw_tracepoint]
        pub fn $on_trace(_: RawTracePointContext) -> i32 {
            $walk();
            0
        }

        #[uprobe]
        pub fn $on_probe(_: ProbeContext) -> u32 {
            $walk();
            0
        }
    };
}

programs!(python_on_tick, python_on_trace, python_on_probe, script::walk::<CPython>);
programs!(ruby_on_tick, ruby_on_trace, ruby_on_probe, script::walk::<Ruby>);
programs!(php_on_tick, php_on_trace, php_on_probe, script::walk::<Php>);
programs!(perl_on_tick, perl_on_trace, perl_on_probe, script::walk::<Perl>);
programs!(jvm_on_tick, jvm_on_trace, jvm_on_probe, steps::walk::<HotSpot>);
programs!(v8_on_tick, v8_on_trace, v8_on_probe, steps::walk::<V8>);
