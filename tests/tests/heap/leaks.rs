//! One site leaks, while another allocates and frees ten times as much in the same pages.

use std::process::Command;

use profiler_tests::{Running, Workload, assert_within_budget, succeed, workloads_dir};

use crate::support::*;

#[test]
fn in_a_running_c_program() {
    let (program, saved) = (blocks(), Saved::new());
    let recording = saved.attach(&[], program.start(&["leak"]));
    assert_leak_found(&recording, &saved, ["_start;*;main;*;leak", "harmless"]);
    assert_within(10, &saved.read("inuse_objects"), "leak", 102_400);
    assert_within(5, &saved.read("alloc_objects"), "harmless", 512_000);
    assert_eq!(saved.read("inuse_space").total(), recording.folded.total());
    assert_eq!(recording.stats["heap"]["inuse_space"], recording.folded.total());
    assert_eq!(recording.stats["unit"], "bytes");
    assert!(recording.stat_percent("counted_in_kernel") > 50.0, "{}", recording.stats);
    assert!(recording.stderr.contains("Probes took an estimated"), "{}", recording.stderr);
    let leaves = recording.folded.filter(|frames| frames.last().unwrap() == "leak");
    assert_eq!(leaves.total(), recording.folded.with("leak").total(), "malloc is left out");
}

#[test]
fn in_cpp() {
    let (program, saved) = (built("g++", "heap/objects.cpp", &[]), Saved::new());
    let recording = saved.launch(&["-c16384"], &[program.path(), "1024", "throw"]);
    assert_leak_found(&recording, &saved, ["_start;*;main;leak", "harmless"]);
    assert_eq!(recording.stdout, "caught\n");
}

#[test]
fn in_rust() {
    let program = Workload::build("heap/vectors.rs", |source, output| {
        let mut rustc = Command::new("rustc");
        rustc.arg("-O").arg(source).arg("-o").arg(output);
        rustc
    });
    let saved = Saved::new();
    let recording = saved.launch(&["-c16384"], &[program.path()]);
    assert_leak_found(&recording, &saved, ["_start;*;vectors::leak", "vectors::harmless"]);
}

#[test]
fn in_a_python_extension() {
    let script = workloads_dir().join("heap/leaky.py");
    let mut ask = Command::new("/usr/bin/python3");
    let include =
        succeed(ask.args(["-c", "import sysconfig; print(sysconfig.get_path('include'))"]));
    let include = String::from_utf8(include.stdout).unwrap();
    let module = built("gcc", "heap/extension.c", &["-shared", "-fPIC", "-I", include.trim()]);
    module.copy_as("extension.so");
    let mut python = Command::new("/usr/bin/python3");
    let mut target = ready(Running::start(python.arg(&script).arg(module.dir())));

    let saved = Saved::new();
    let live = saved.start(&["-c16384"], &target);
    work(&mut target);
    let recording = stop(live);
    assert_leak_found(&recording, &saved, ["_start;*;keep", "borrow"]);
    // The first samples come before the interpreter is recognised.
    let leaked = recording.folded.with("keep");
    let in_script = leaked.filter(|frames| frames.iter().any(|it| it.starts_with("leak (")));
    assert!(in_script.total() * 2 > leaked.total(), "{leaked}");
    assert!(in_script.mentioning("<module> (").total() > 0, "{in_script}");
}

#[test]
fn no_size_is_favoured_and_a_failed_call_is_not_counted() {
    let (program, saved) = (blocks(), Saved::new());
    let bytes = saved.attach(&["-c1024"], program.start(&["sizes"])).folded;
    let objects = saved.read("inuse_objects");
    for (site, size, count, percent) in [
        ("tiny", 40, 160_000, 7),
        ("below_period", 700, 10_000, 5),
        ("above_period", 1100, 10_000, 0),
    ] {
        assert_within(percent, &bytes, site, size * count);
        assert_within(percent, &objects, site, count);
    }
    assert_exact(&saved.read("alloc_space"), "refused", 0);
}

#[test]
fn the_programs_are_within_the_verifier_s_budget() {
    let mut python = Command::new("/usr/bin/python3");
    let busy = "print('ready', flush=True)\nwhile True: bytearray(99999)";
    let target = ready(Running::start(python.args(["-c", busy])));
    let has_both =
        |names: &[&str]| names.contains(&"on_heap") && names.contains(&"python_on_probe");
    assert_within_budget(&[&["--mode=heap", "--pid"]], &target.pid(), has_both);
}
