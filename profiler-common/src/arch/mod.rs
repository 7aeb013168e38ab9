//! All that the shared code knows about the CPU. Each CPU's module exports the same names.

#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
#[path = "aarch64/mod.rs"]
mod cpu;
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
#[path = "x86_64/mod.rs"]
mod cpu;
#[cfg(any(target_arch = "powerpc64", bpf_target_arch = "powerpc64"))]
#[path = "powerpc64/mod.rs"]
mod cpu;
mod cursor;
#[cfg_attr(
    any(target_arch = "powerpc64", bpf_target_arch = "powerpc64"),
    expect(dead_code, reason = "no runtime's frames are known there")
)]
mod generated;

pub use cpu::*;
pub use generated::{Activation, register_value, stack_word};

use crate::runtimes::RuntimeId;

/// Whether a runtime's frames can be read on this CPU.
pub fn can_read(runtime: RuntimeId) -> bool {
    HAS_TAIL_CALLS || runtime == RuntimeId::CPython
}
