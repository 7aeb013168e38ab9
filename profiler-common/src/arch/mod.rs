//! All that the shared code knows about the CPU. Each CPU's module exports the same names.

#[cfg(any(target_arch = "aarch64", bpf_target_arch = "aarch64"))]
#[path = "aarch64/mod.rs"]
mod cpu;
#[cfg(any(target_arch = "x86_64", bpf_target_arch = "x86_64"))]
#[path = "x86_64/mod.rs"]
mod cpu;
mod generated;

pub use cpu::*;
pub use generated::{Activation, register_value, stack_word};
