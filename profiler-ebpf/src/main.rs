//! The eBPF programs. Each file in [`sources`] has the entry points for one trigger, over the
//! stages that they all share: [`filter`], [`capture`] and [`count`].
//!
//! All `unsafe` is in [`sys`]. No kernel layout is compiled in: field offsets arrive as settings.

#![no_std]
#![no_main]

mod arch;
mod calls;
mod capture;
mod count;
mod cpu;
mod filter;
mod heap;
mod late;
mod overflow;
mod running;
mod runtimes;
mod sources;
mod sys;
mod task;
mod threads;

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;

/// This program is attached to nothing: user space runs it to name a kernel address.
#[raw_tracepoint]
pub fn describe(context: RawTracePointContext) -> i32 {
    sys::maps::describe(context.arg(0));
    0
}

/// Nor is this: user space runs it to look for a fix in the kernel's code.
#[raw_tracepoint]
pub fn read_kernel(context: RawTracePointContext) -> i32 {
    sys::maps::copy_from_kernel(context.arg(0));
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // The verifier rejects a program that can reach this.
    loop {}
}
