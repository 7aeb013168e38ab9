//! All that user space knows about the CPU. Each CPU's module exports the same names.

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// What a PLT stub does.
#[derive(Debug, PartialEq)]
pub enum Stub {
    JumpsThrough { slot: u64 },
    BindsLazily { relocation: usize },
}
