//! What the kernel and user sides share: the types that cross between them, and the stack walk
//! that both run.
//!
//! Everything here also compiles to eBPF, so it has no panics and no loop without a fixed bound,
//! and it masks or checks every index where the verifier can see it. It is not a stable API.

#![no_std]
#![doc(hidden)]
#![cfg_attr(target_arch = "bpf", feature(core_intrinsics))]
#![cfg_attr(target_arch = "bpf", allow(internal_features, reason = "see `word`"))]

pub mod arch;
pub mod cache;
pub mod call;
pub mod control;
pub mod count;
pub mod frame;
pub mod heap;
pub mod latency;
pub mod reason;
pub mod runtimes;
pub mod scratch;
pub mod settings;
pub mod stack;
pub mod wait;
pub mod walk;
pub mod word;

/// Folds `value` into a running 64-bit hash. For a given `hash`, no two values collide.
#[inline(always)]
pub const fn mix(hash: u64, value: u64) -> u64 {
    let spread = (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ (spread >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29)
}
