//! `--mode heap`. Counts are bytes.
//!
//! A sum of `B` bytes that is sampled every `P` has a standard deviation below `√(P / B)` of itself.
//! Each bound here is at least five of those away, and blocks of `P` or more are counted exactly.

mod allocators;
mod leaks;
mod lifetimes;
mod redis;
mod refusals;
mod support;
mod views;
