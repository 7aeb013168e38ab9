//! Support for the black-box tests: builds workloads, runs the real binary, reads what it wrote.

mod announced;
mod certificates;
mod cgroup;
mod folded;
mod live;
mod privileges;
mod redis;
mod run;
pub mod script_stacks;
mod twins;
mod verifier;
mod workload;

pub use announced::Announced;
pub use certificates::make_certificates;
pub use cgroup::Cgroup;
pub use folded::Folded;
pub use live::Live;
pub use privileges::{LEAST_CAPABILITIES, PublicProfiler, as_user, assert_refused};
pub use redis::Redis;
pub use run::{Recording, profiler, profiler_path, record, record_with, stderr, succeed};
pub use twins::Twins;
pub use verifier::{
    assert_native_programs_within_budget, assert_within_budget, assert_within_verifier_budget,
    verified_instructions,
};
pub use workload::{Running, Workload, workloads_dir};

/// The kernel's frame under every system call.
pub const SYSTEM_CALL_ENTRY: &str =
    by_cpu("do_syscall_64_[k]", "el0_svc_[k]", "system_call_exception_[k]");

/// How the name of each system call's own function starts.
pub const SYSTEM_CALL_PREFIX: &str = by_cpu("__x64_sys_", "__arm64_sys_", "sys_");

/// The main thread's outermost frame. On POWER, `_start` jumps to the C library and leaves no frame.
pub const START: &str = by_cpu("_start", "_start", "__libc_start_main");

pub const fn by_cpu<T: Copy>(x86_64: T, arm64: T, ppc64le: T) -> T {
    if cfg!(target_arch = "aarch64") {
        arm64
    } else if cfg!(target_arch = "powerpc64") {
        ppc64le
    } else {
        x86_64
    }
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, slack: f64) {
    assert!((actual - expected).abs() <= slack, "{actual} is not within {slack} of {expected}");
}

/// Whether this is one of the guests that `cargo xtask vm` boots.
pub fn is_emulated() -> bool {
    std::fs::read_to_string("/proc/cmdline").unwrap().contains("profiler_guest")
}

/// Picks a bound. An emulator is slow and loses ticks, and only there may a test allow for that.
pub fn bound<T>(on_a_real_cpu: T, under_emulation: T) -> T {
    if is_emulated() { under_emulation } else { on_a_real_cpu }
}

/// The highest `--frequency` at which to measure shares. From about 5,000 Hz, an idle virtual CPU
/// never rests, and a host may then hold it for 100 ms. A workload that needs it spins meanwhile.
pub const HIGH_RATE: &str = "3989";
