//! The filter keeps the targets, and nothing else.

use std::process::Command;

use profiler_tests::{Announced, Cgroup, HIGH_RATE, Running, Workload, record};

use crate::{assert_split, known_with_frame_pointers, roots};

fn spin(path: &str) -> Running {
    Running::start(Command::new(path).args(["split", "60000"]))
}

#[test]
fn a_pid_beside_a_hog() {
    let known = known_with_frame_pointers();
    let _hog = Running::start(Command::new(known.copy_as("hog")).args(["deep", "60000", "3"]));
    let target = known.start(&["split", "2500"]);
    // With no duration, the recording ends when its target does.
    let recording = record(&["--pid", &target.pid(), "-F", HIGH_RATE]);
    assert_split(&recording.folded, 2.5);
    assert_eq!(roots(&recording.folded), ["known"]);
    assert_eq!(recording.folded.with("descend").total(), 0);
}

#[test]
fn one_thread_and_the_root_frames() {
    let lifetimes = Workload::c("lifetimes.c", &[]);
    let mut pair = lifetimes.start(&["pair"]);
    let (pid, tid) = (pair.pid(), pair.read_line());
    record(&["--tid", &tid, "-d", "0.3"]).folded.assert_at_least(100.0, "lifetimes;*;second");

    let grouped = |by| record(&["--pid", &pid, "-d", "0.3", "--group-by", by]).folded;
    assert_eq!(roots(&grouped("pid")), [format!("lifetimes-{pid}")]);
    let threads = grouped("thread");
    threads.with("second").assert_at_least(100.0, &format!("lifetimes-{pid};helper-{tid}"));
    threads.with("first").assert_at_least(100.0, &format!("lifetimes-{pid};lifetimes-{pid}"));
    assert_eq!(roots(&grouped("none").with("first")), ["_start"]);
}

#[test]
fn names_and_exclusions() {
    let known = Workload::known();
    let names = ["a-very-long-name-indeed", "left-out", "not-chosen"];
    let [_long, left_out, _other] = names.map(|name| spin(&known.copy_as(name)));
    let both = ["--comm", "a-very-long-name-indeed,left-out", "-d", "0.3"];
    assert_eq!(roots(&record(&both).folded), ["a-very-long-nam", "left-out"]);
    for exclusion in [["--exclude-comm", "left-out"], ["--exclude-pid", &left_out.pid()]] {
        assert_eq!(roots(&record(&[&both[..], &exclusion].concat()).folded), ["a-very-long-nam"]);
    }
    let machine = record(&["--exclude-comm", "left-out", "-F", "997", "-d", "0.5"]).folded;
    assert!(roots(&machine).contains(&"not-chosen") && !roots(&machine).contains(&"left-out"));
    machine.with("not-chosen").assert_at_least(95.0, "_start;*;main;*;burn");
}

#[test]
fn children_present_and_future() {
    let known = Workload::known();
    let (present, future) = (known.copy_as("present"), known.copy_as("future"));
    // The grandchild outlives the shell, so the recording must too.
    let script = r#"sh -c '"$0" split 60000 & echo $!; wait' "$0" & read -r _; "$1" split 300"#;
    let mut shell = Running::start(Command::new("sh").args(["-c", script, &present, &future]));
    let grandchild = shell.read_line();
    let alone = record(&["--pid", &shell.pid(), "-d", "0.2"]).folded;

    let mut profiler = Announced::start(&["--pid", &shell.pid(), "--children"]);
    shell.release();
    shell.child.wait().unwrap();
    assert!(profiler.child.try_wait().unwrap().is_none());
    profiler_tests::succeed(Command::new("sh").args(["-c", "kill $0", &grandchild]));
    let family = profiler.finish(0).folded;
    assert_eq!(alone.with("burn").total(), 0);
    assert!(family.with("present;*;burn").total() > 20, "{family}");
    assert!(family.with("future;*;burn").total() > 200, "{family}");
}

#[test]
fn a_cgroup_and_those_below_it() {
    let group = Cgroup::create();
    let known = Workload::known();
    let (inside, _outside) = (spin(&known.copy_as("inside")), spin(known.path()));
    group.add(&inside.pid());
    for path in [&group.name, group.path.to_str().unwrap()] {
        assert_eq!(roots(&record(&["--cgroup", path, "-d", "0.3"]).folded), ["inside"]);
    }
}

#[test]
fn chosen_cpus() {
    let known = Workload::known();
    let script = r#"taskset -c 0 "$0" deep 300 1; taskset -c 1 "$0" split 300"#;
    let folded = record(&["--cpu", "1", "--", "sh", "-c", script, known.path()]).folded;
    assert_eq!(folded.with("descend").total(), 0);
    assert!(folded.with("sixty").total() > 100, "{folded}");
}

#[test]
fn a_command_from_its_first_instruction() {
    let known = Workload::known();
    let folded = record(&["-e", "page-faults", "--", known.path(), "split", "1"]).folded;
    assert_eq!(roots(&folded), ["known"]);
    // The loader faults on its own first page, before it has called anything.
    let is_first =
        |frames: &[String]| frames.iter().filter(|frame| !frame.ends_with("_[k]")).count() == 2;
    assert!(folded.whole().filter(is_first).total() > 0, "{folded}");
}
