//! What depends on the CPU.

pub mod x86_64;
