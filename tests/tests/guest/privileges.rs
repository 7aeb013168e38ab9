//! Capabilities in place of root. These depend on `perf_event_paranoid`, which Debian sets to 3.

use std::process::Command;
use std::sync::LazyLock;

use profiler_tests::*;

use crate::{KNOWN, Setting};

static PROFILER: LazyLock<PublicProfiler> = LazyLock::new(PublicProfiler::install);
const ANOTHER_USER: u32 = 1234;
const LOADER: &str =
    by_cpu("/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1", "/lib64/ld64.so.2");

/// Profiles another user's deleted program, which only that user could read. The loader starts it,
/// so it is mapped as a library is, and `/proc/PID/exe` does not lead to it.
fn record_a_stranger(capabilities: &[&str]) -> Folded {
    let program = KNOWN.copy_as("stranger");
    succeed(Command::new("chown").arg(ANOTHER_USER.to_string()).arg(&program).arg(KNOWN.dir()));
    succeed(Command::new("chmod").args(["700", &program]));
    let mut target =
        Running::start(as_user(ANOTHER_USER, &[]).args([LOADER, &program, "crowd", "600", "0"]));
    target.read_line();
    std::fs::remove_file(&program).unwrap();
    let live = Live::start_with(
        PROFILER.command(capabilities, &[]),
        &["--mode=wall", "--pid", &target.pid()],
    );
    live.finish()
        .folded
        .filter(|frames| frames[0].starts_with(by_cpu("ld-linux", "ld-linux", "ld64")))
}

#[test]
fn each_of_the_least_capabilities_is_needed_and_together_they_are_enough() {
    let _upstream = Setting::sysctl("perf_event_paranoid", "2");
    let named = &format!("_start;*;main;*;{SYSTEM_CALL_PREFIX}clock_nanosleep_[k]");
    record_a_stranger(&LEAST_CAPABILITIES).assert_at_least(99.0, named);
    succeed(PROFILER.command(&LEAST_CAPABILITIES, &[]).arg("doctor"));

    for left_out in LEAST_CAPABILITIES {
        let rest: Vec<_> =
            LEAST_CAPABILITIES.into_iter().filter(|&name| name != left_out).collect();
        if matches!(left_out, "bpf" | "perfmon") {
            assert_refused(
                PROFILER.command(&rest, &[]),
                &[&format!("missing: CAP_{}", left_out.to_uppercase())],
            );
        } else {
            assert_eq!(record_a_stranger(&rest).percent(named), 0.0, "without {left_out}");
        }
    }
}

#[test]
fn debians_paranoia_is_named() {
    let _debian = Setting::sysctl("perf_event_paranoid", "3");
    assert_refused(PROFILER.command(&LEAST_CAPABILITIES, &[]), &["kernel.perf_event_paranoid=2"]);
}

#[test]
fn no_locked_memory() {
    let _upstream = Setting::sysctl("perf_event_paranoid", "2");
    let profiler = || PROFILER.command(&LEAST_CAPABILITIES, &["prlimit", "--memlock=0"]);
    // The default rings fit in what the kernel gives every user.
    Live::start_with(profiler(), &[]).finish();
    let _none = Setting::sysctl("perf_event_mlock_kb", "0");
    assert_refused(profiler(), &["locked memory is limited to 0 KiB", "ulimit -l"]);
}
