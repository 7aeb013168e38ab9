//! Advice names the real cause, and only what applies.

use profiler_tests::{
    LEAST_CAPABILITIES, PublicProfiler, Workload, as_user, profiler_path, record, record_with,
    stderr,
};

use crate::*;

/// The profiler, under one of `prlimit`'s options.
fn limited(option: &str) -> Command {
    let mut command = Command::new("prlimit");
    command.arg(option).arg(profiler_path()).env_remove("DEBUGINFOD_URLS").env_remove("SUDO_UID");
    command
}

/// Whether a recording of `spin` has its names. If not, it must have named `limit`.
#[track_caller]
fn works_or_names(limit: &str, mut command: Command, workload: &Workload) -> bool {
    let args = ["--mode", "wall", "--format", "folded", "-o", "-", "--", workload.path(), "50"];
    let output = command.args(args).output().unwrap();
    let (said, stacks) = (stderr(&output), String::from_utf8_lossy(&output.stdout));
    let works = output.status.success() && stacks.contains(NAMED);
    assert!(
        output.status.code().is_some() && (works || said.contains(limit)),
        "{command:?}: {said}"
    );
    for wrong in ["report it", "with -g", "debug symbols", "panicked"] {
        assert!(!said.contains(wrong), "{command:?}: {said}");
    }
    works
}

#[test]
fn too_few_open_files() {
    let workload = spin(&[]);
    let works =
        |files| works_or_names("ulimit -n", limited(&format!("--nofile={files}")), &workload);
    assert!((16..1024).step_by(2).position(works).is_some_and(|tries| tries > 0));
}

#[test]
fn too_little_address_space() {
    let workload = spin(&[]);
    let works =
        |mib: u64| works_or_names("ulimit -v", limited(&format!("--as={}", mib << 20)), &workload);
    assert!((60..400).step_by(15).position(works).is_some_and(|tries| tries > 0));
}

#[test]
fn too_few_threads() {
    // The limit counts all of a user's threads, and does not bind root.
    let (public, workload) = (PublicProfiler::install(), spin(&[]));
    shell(workload.dir(), "chmod a+rx .");
    let works = |threads| {
        let mut command = as_user(54321, &LEAST_CAPABILITIES);
        command.args(["prlimit", &format!("--nproc={threads}")]).arg(public.path());
        works_or_names("ulimit -u", command, &workload)
    };
    assert!((1..20).position(works).is_some_and(|tries| tries > 0));
}

#[test]
fn a_file_that_the_address_space_cannot_hold() {
    let workload = spin(&[]);
    shell(workload.dir(), "truncate -s 2G spin");
    let recording = record_with(limited("--as=1000000000"), &["--", workload.path(), "200"]);
    let advice = recording.stderr.lines().find(|line| line.contains("spin has unnamed frames"));
    assert!(advice.is_some_and(|it| it.contains("ulimit -v")), "{}", recording.stderr);
}

#[test]
fn a_flag_is_blamed_only_if_it_was_given() {
    let workload = Workload::c("names/jit.c", &["-DNO_FRAME_POINTER"]);
    let said =
        |flags: &[&str]| record(&[flags, &["--", workload.path(), "100", ""]].concat()).stderr;
    let plain = said(&[]);
    assert!(plain.contains("no frame pointer") && !plain.contains("--unwind"), "{plain}");
    assert!(said(&["--unwind", "fp"]).contains("drop --unwind fp"));
}
