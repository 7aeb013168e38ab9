//! JIT code is named from its process's perf map.

use profiler_tests::{Folded, Workload};

use crate::images::record_container;
use crate::*;

const UNNAMED: &str = "[unnamed jit code]";

/// Runs `jit.c` as pid 1 of a container whose `/tmp` goes with it, after `prepare` has run outside.
fn record_jit(prepare: &str, map: &str) -> Recording {
    let workload = Workload::c("names/jit.c", &["-static"]);
    std::fs::write(workload.dir().join("map"), map).unwrap();
    let script = format!(
        "mkdir -p root/tmp; cp jit root; mount -t tmpfs none root/tmp; map=root/tmp/perf-1.map
        entry='70000000 200 planted'; {prepare}
        exec chroot root /jit 400 \"$(cat map)\""
    );
    record_container(workload.dir(), &script)
}

#[track_caller]
fn assert_unnamed(folded: &Folded) {
    folded.assert_at_least(70.0, UNNAMED);
    assert_no_frame(folded, "planted");
}

#[test]
fn the_latest_entry_wins_and_bad_lines_cost_nothing() {
    let map = "70000000 200 freed\nnot an entry\n\n0x70000000 0x20 first piece\r\n\
               70000100 20 replaced\nffffffffffffffff 2 wraps\n70000100 10 second";
    let folded = record_jit("", map).folded;
    folded.assert_at_least(30.0, "first piece_[j]");
    folded.assert_at_least(30.0, "second_[j]");
    for stale in ["freed", "replaced", UNNAMED] {
        assert_no_frame(&folded, stale);
    }
}

#[test]
fn mangled_names_in_a_map_are_readable() {
    let folded =
        record_jit("", "70000000 20 Lgeo/Grid;area(IJ)D\n70000100 20 _ZN3geo4walkEv").folded;
    folded.assert_at_least(30.0, "geo.Grid.area_[j]");
    folded.assert_at_least(30.0, "geo::walk_[j]");
}

#[test]
fn without_a_map_the_summary_says_how_to_get_one() {
    let recording = record_jit("", "");
    assert_unnamed(&recording.folded);
    assert!(recording.stderr.contains("--perf-basic-prof"), "{}", recording.stderr);
}

#[test]
fn a_map_counts_only_if_it_is_fresh_and_of_the_right_owner() {
    record_jit("echo $entry >$map", "").folded.assert_at_least(70.0, "planted_[j]");
    assert_unnamed(&record_jit("echo $entry >$map; touch -d '1 hour ago' $map", "").folded);
    assert_unnamed(&record_jit("echo $entry >$map; chown 1234 $map", "").folded);
}

#[test]
fn a_fifo_or_a_link_is_no_map() {
    assert_unnamed(&record_jit("mkfifo $map", "").folded);
    assert_unnamed(&record_jit("echo $entry >outside; ln -s $PWD/outside $map", "").folded);
    let linked_tmp = "umount root/tmp; rmdir root/tmp; ln -s .. root/tmp; echo $entry >perf-1.map";
    assert_unnamed(&record_jit(linked_tmp, "").folded);
}

#[test]
fn node_has_names_after_it_exits() {
    let dir = tempfile::tempdir().unwrap();
    let program = "function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2) }
        while (process.cpuUsage().user < 1e6) fibonacci(25)";
    let script =
        format!("mount -t tmpfs none /tmp; cd /tmp; exec node --perf-basic-prof -e '{program}'");
    let folded = record_container(dir.path(), &script).folded;
    let is_named = |frame: &String| frame.contains("fibonacci") && frame.ends_with("_[j]");
    let named = folded.filter(|frames| frames.iter().any(is_named));
    assert!(named.total() * 2 > folded.total(), "{folded}");
    assert_no_frame(&named, UNNAMED);
}
