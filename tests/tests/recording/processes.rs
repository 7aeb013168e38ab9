//! Names stay right across fork, exec, dlopen and exit.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use profiler_tests::{
    HIGH_RATE, Recording, Running, Twins, Workload, assert_near, profiler, profiler_path, record,
    record_with, succeed,
};

use crate::{assert_split, known_with_frame_pointers, roots};

#[test]
fn hundreds_of_processes_that_live_ten_milliseconds() {
    let (known, many) = (Workload::known(), Workload::c("many.c", &[]));
    let recording =
        record(&["-F", "1999", "--", many.path(), "runs", "300", known.path(), "split", "10"]);
    assert!(recording.stat_percent("whole") >= 99.0, "{}", recording.stats);
    let burning = recording.folded.with("known;_start;*;main;*;burn");
    assert_split(&burning, 2.5);
    // Of 6,000 ticks. What share that is depends on what an exec costs on this machine.
    assert!(burning.total() > 5_000, "{}", recording.folded);
}

#[test]
fn an_exec_at_the_same_addresses() {
    let twins = Twins::build();
    let recording = record(&["--", &twins.alpha, "500", "exec", &twins.beta, "500"]);
    Twins::assert_no_wrong_name(&recording);
    for chain in ["alpha;*;main;spin_alpha", "beta;*;main;spin_beta"] {
        assert_near(recording.folded.percent(chain), 50.0, 5.0);
    }
}

#[test]
fn a_worker_outlives_main() {
    let lifetimes = Workload::c("lifetimes.c", &[]);
    let mut orphan = lifetimes.start(&["orphan"]);
    orphan.read_line();
    let folded = record(&["--pid", &orphan.pid(), "-d", "0.5"]).folded;
    assert!(folded.total() > 50);
    folded.whole().assert_at_least(100.0, "lifetimes;*;outlive");
    assert_eq!(folded.whole().total(), folded.total(), "{folded}");
}

#[test]
fn a_library_takes_the_address_of_an_unloaded_one() {
    let lifetimes = Workload::c("lifetimes.c", &[]);
    let [a, b] = ["-DSPIN=in_a", "-DSPIN=in_b"]
        .map(|name| Workload::c("plugin.c", &["-shared", "-fPIC", name]));
    let recording = record(&["--", lifetimes.path(), "swap", "1000", a.path(), b.path()]);
    let addresses: Vec<_> = recording.stdout.lines().collect();
    assert_eq!(addresses[0], addresses[1]);
    for chain in ["main;enter;in_a", "main;enter;in_b"] {
        assert_near(recording.folded.percent(chain), 50.0, 2.0);
    }
}

#[test]
fn hundreds_of_libraries_come_and_go_at_new_addresses() {
    let lifetimes = Workload::c("lifetimes.c", &[]);
    let plugin = Workload::c("plugin.c", &["-shared", "-fPIC", "-DSPIN=in_plugin"]);
    let recording =
        record(&[&["--", lifetimes.path(), "roam", "10"][..], &[plugin.path(); 200]].concat());
    assert_eq!(std::collections::BTreeSet::from_iter(recording.stdout.lines()).len(), 200);
    let spinning = recording.folded.with("_start;*;main;enter;in_plugin");
    assert!(spinning.total() > 1_700, "of 2,000 ticks:\n{}", recording.folded);
}

#[test]
fn code_that_moves() {
    let recording = record(&["--", Workload::c("lifetimes.c", &[]).path(), "moved", "400"]);
    recording.folded.assert_at_least(90.0, "_start;*;spin_in;[unnamed jit code]");
}

#[test]
fn in_a_pid_namespace_with_the_target_nested_deeper() {
    let known = known_with_frame_pointers();
    let _outsider =
        Running::start(Command::new(known.copy_as("outsider")).args(["deep", "60000", "3"]));
    let in_namespace = |script: &str, args: &[&str]| {
        let mut unshare = Command::new("unshare");
        unshare.args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", script, known.path()]);
        unshare.arg(profiler_path());
        record_with(unshare, args).folded
    };
    // The inner unshare is pid 2 here, and its child is 3.
    let running =
        r#"unshare --pid --fork "$0" split 1900 & until [ -e /proc/3 ]; do :; done; exec "$@""#;
    let by_pid = in_namespace(running, &["--pid", "3", "-F", HIGH_RATE, "--group-by", "pid"]);
    assert_split(&by_pid, 3.0);
    assert_eq!(roots(&by_pid.with("burn")), ["known-3"]);
    let everything = in_namespace(running, &["-F", "997", "-d", "0.5"]);
    assert!(roots(&everything).contains(&"known") && !roots(&everything).contains(&"outsider"));
    let launched = in_namespace(
        r#"exec "$@""#,
        &["--", "unshare", "--pid", "--fork", known.path(), "split", "300"],
    );
    launched.assert_at_least(90.0, "known;_start;*;burn");
}

#[test]
fn hostile_names_stay_one_frame() {
    let (lifetimes, dir) = (Workload::c("lifetimes.c", &[]), tempfile::tempdir().unwrap());
    let svg = dir.path().join("out.svg");
    let mut command = profiler();
    command.args(Recording::output_args(dir.path())).arg("-o").arg(&svg);
    command
        .args(["--", lifetimes.path(), "named", "300"])
        .arg(OsStr::from_bytes(b"a;b\n\x1b[2J<&\xff 7"));
    let recording = Recording::read(dir.path(), &succeed(&mut command));

    let spinning = recording.folded.mentioning("worker");
    assert!(spinning.total() * 10 > recording.stat("samples") * 9, "{}", recording.folded);
    assert_eq!(roots(&spinning).len(), 1);
    assert!(
        spinning.stacks.iter().all(|(frames, _)| frames[0].contains("<&") && frames[1] == "_start")
    );
    assert!(!recording.stderr.contains('\x1b'));
    let parse_xml = "import sys, xml.dom.minidom as d; print(d.parse(sys.argv[1]).toxml())";
    let parsed = succeed(Command::new("python3").args(["-c", parse_xml]).arg(&svg));
    let total = format!("all ({} samples", recording.stat("samples"));
    assert!(String::from_utf8_lossy(&parsed.stdout).contains(&total));
}
