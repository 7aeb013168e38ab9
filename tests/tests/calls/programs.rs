//! Calls in programs that are not written in C for these tests: fio, Python and Go.

use std::fs;
use std::process::Command;

use profiler_tests::{Running, record, workloads_dir};

use crate::support::*;
use crate::truth::{BUCKET, Truth};

#[test]
fn fio_s_few_large_writes_among_small_ones() {
    let dir = folder_on_disk();
    let path = dir.path().display();
    let job = "--name=mixed --thread --ioengine=psync --rw=write --sync=1 --fallocate=none \
        --size=1g --number_ios=600 --bssplit=4k/98:4m/2 --clocksource=clock_gettime";
    let files = [format!("--filename={path}/written"), format!("--write_lat_log={path}/own")];
    let mut args = vec!["--call=pwrite64", "--slower-than=p99", "--", "fio", &files[0], &files[1]];
    args.extend(job.split_whitespace());
    let recording = record(&args);

    // The second column is in nanoseconds.
    let log = fs::read_to_string(dir.path().join("own_clat.1.log")).unwrap();
    let nanos = log.lines().map(|line| line.split(", ").nth(1).unwrap().parse::<f64>().unwrap());
    let truth =
        Truth::parse(&String::from_iter(nanos.map(|it| format!("pwrite64 {}\n", it / 1e3))));
    truth.assert_stats(&recording, "pwrite64");

    let (least, most) = truth.percentile("pwrite64", 99);
    let [least, most] = [most * BUCKET, least / BUCKET].map(|it| truth.total_from("pwrite64", it));
    let in_kernel = recording.folded.whole().mentioning("sys_pwrite64_[k]");
    assert_between(&in_kernel, "fio", 0.9 * least, 1.1 * most);
    assert!(in_kernel.total() * 10 > recording.folded.total() * 9, "{}", show(&recording));
    assert!(in_kernel.mentioning("sync").with("[disk wait]").total() > 0, "{}", show(&recording));
}

#[test]
fn python_s_frames_are_there_inside_a_system_call() {
    let dir = folder_on_disk();
    let mut python = Command::new("/usr/bin/python3");
    python.arg("-B").arg(workloads_dir().join("calls/ledger.py")).arg(dir.path().join("ledger"));
    let (recording, truth) = attach(&["--call=fsync"], Running::start(&mut python));
    truth.assert_stats(&recording, "fsync");
    let chain = "_start;*;<module> (calls/ledger.py)_[j];*;Ledger.save (calls/ledger.py)_[j]";
    recording.folded.assert_at_least(90.0, chain);
    assert_absent(&recording.folded, "script frames not read");
    let total = call_stat(&recording, "fsync", "total_us");
    assert_between(&recording.folded, chain, 0.7 * total, 1.3 * total);
    assert_absent(&recording.folded, "afterwards");
}

#[test]
fn go_survives_entry_probes_and_timed_system_calls() {
    let go = growing();
    let result = [f64::from(8 * (1..=500).sum::<u32>())];
    let (probed, truth) = launch(&["-e", &format!("uprobe:{}:main.add", go.path())], &go, &[]);
    assert_eq!(truth.all("result"), result);
    assert_between(&probed.folded, "main.add", 4001.0, 4001.0);
    assert_between(&probed.folded, "main.descend;main.add", 3600.0, 4001.0);
    let (timed, truth) = launch(&["--call=getppid"], &go, &[]);
    assert_eq!(truth.all("result"), result);
    assert_calls(&timed, "getppid", 9);
}
