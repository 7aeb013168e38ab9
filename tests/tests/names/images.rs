//! The names are those of the file that ran, whatever is at its path now.

use std::process::Command;

use profiler_tests::{Workload, profiler_path, record, record_with};

use crate::debug_files::{BY_ID, SPLIT};
use crate::*;

const IMPOSTER: &str = "-DOUTER=imposter";
const NO_BUILD_ID: &str = "-Wl,--build-id=none";

/// Records `script`, which runs in `dir` with mounts and pids of its own.
#[track_caller]
pub fn record_container(dir: &Path, script: &str) -> Recording {
    let script = format!("cd {}; {script}", dir.display());
    record(&["--", "unshare", "--mount", "--pid", "--fork", "bash", "-euc", &script])
}

#[test]
fn a_replaced_or_deleted_binary_keeps_its_names() {
    let other = spin(&[IMPOSTER]);
    for change in [&format!("cp {} new; mv new spin", other.path()), "rm spin"] {
        let workload = spin(&["-g"]);
        let running = start_ready(&mut Command::new(workload.path()));
        shell(workload.dir(), change);
        record_running(&running).assert_at_least(MOST, INLINED);
    }
}

#[test]
fn a_touched_library_keeps_its_names() {
    let launcher = Workload::c("names/launch.c", &[]);
    let library = spin(&["-g", "-shared", "-fPIC", "-Wl,--build-id"]);
    let recording = record(&["--", launcher.path(), "touch", library.path(), "700"]);
    recording.folded.assert_at_least(50.0, INLINED);
    assert!(!recording.stderr.contains("overwritten"), "{}", recording.stderr);
}

#[test]
fn a_binary_in_a_memfd_has_names() {
    let (launcher, workload) = (Workload::c("names/launch.c", &[]), spin(&["-g"]));
    let folded = record(&["--", launcher.path(), "memfd", workload.path(), "1000"]).folded;
    folded.assert_at_least(MOST, INLINED);
}

#[test]
fn a_container_has_its_own_names_after_it_exits() {
    let (inside, on_host) = (spin(&["-g", "-static"]), spin(&["-static", IMPOSTER]));
    let path = on_host.path();
    let script = format!(
        "{SPLIT}; {BY_ID}; mkdir root; mount -t tmpfs none root
        install -D spin root{path}; install -D spin.debug root/usr/lib/debug/$by_id
        exec chroot root {path} 1000"
    );
    let folded = record_container(inside.dir(), &script).folded;
    folded.assert_at_least(70.0, INLINED);
    assert_no_frame(&folded, "imposter");
}

#[test]
fn brief_containers_never_get_the_hosts_names() {
    let (inside, on_host) = (spin(&[NO_BUILD_ID]), spin(&[NO_BUILD_ID, IMPOSTER]));
    let (from, to) = (inside.path(), on_host.path());
    let script = format!(
        "for i in {{1..40}}; do unshare --mount sh -c 'mount --bind {from} {to}; exec {to} 4'; done"
    );
    let folded = record(&["--", "bash", "-euc", &script]).folded;
    assert!(folded.with("spin").total() > 50, "{folded}");
    assert_no_frame(&folded, "imposter");
}

#[test]
fn files_with_one_inode_number_size_and_time_keep_their_own_names() {
    let [one, two] = ["-DOUTER=one", "-DOUTER=two"].map(|name| spin(&[name, NO_BUILD_ID]));
    let (first, second) = (one.path(), two.path());
    let mounts = format!(
        "mkdir a b; mount -t tmpfs none a; mount -t tmpfs none b
        cp {first} a; cp {second} b; touch -r a/spin b/spin
        [ \"$(stat -c '%i %s' a/spin)\" = \"$(stat -c '%i %s' b/spin)\" ]"
    );
    let overlay = "mv a/spin a/one; mv b/spin b/two; mkdir both
        mount -t overlay none -o lowerdir=a:b,xino=off both; both/one 500; both/two 500";
    for run in ["a/spin 500; b/spin 500", overlay] {
        let folded = record_container(one.dir(), &format!("rm -rf a b; {mounts}; {run}")).folded;
        folded.assert_at_least(35.0, "main;exported;one");
        folded.assert_at_least(35.0, "main;exported;two");
    }
}

#[test]
fn two_thousand_binaries_need_few_descriptors() {
    let workload = spin(&["-g", NO_BUILD_ID]);
    let copy = "mkdir all; seq -f all/%g 2000 | xargs -n 200 sh -c 'tee \"$@\" <spin >/dev/null' -
        chmod +x all/*";
    shell(workload.dir(), copy);
    let mut limited = Command::new("prlimit");
    limited.arg("--nofile=256:256").arg(profiler_path()).env_remove("DEBUGINFOD_URLS");
    limited.current_dir(workload.dir());
    let run = "for program in all/*; do $program 2; done";
    let folded = record_with(limited, &["--", "bash", "-c", run]).folded;

    let named = folded.with("outer;inner_[i]");
    let mut binaries: Vec<_> = named.stacks.iter().map(|(frames, _)| &frames[0]).collect();
    binaries.sort();
    binaries.dedup();
    assert!(binaries.len() > 1800, "only {} binaries have names:\n{folded}", binaries.len());
}
