//! What a recording takes from the kernel, by the kernel's own count, for small jobs and large machines.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use profiler_tests::*;

const MB: f64 = 1e6;

#[derive(Debug)]
struct Taken {
    map_mb: f64,
    /// Of one CPU's ring.
    ring_mb: f64,
    rings: usize,
    descriptors: usize,
}

/// Looks at the profiler halfway through a recording of one busy process.
fn record_split(mut profiler: Command, flags: &[&str]) -> Taken {
    let (known, dir) = (Workload::known(), tempfile::tempdir().unwrap());
    let target = Running::start(Command::new(known.path()).args(["split", "9999999"]));
    profiler.args(Recording::output_args(dir.path())).args(["-p", &target.pid(), "-d", "3"]);
    let profiler = profiler.args(flags).stderr(std::process::Stdio::piped()).spawn().unwrap();
    // The rings are made last. A second is left for any that are about to be replaced.
    while taken_by(profiler.id()).rings == 0 {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    std::thread::sleep(std::time::Duration::from_secs(1));
    let taken = taken_by(profiler.id());
    let output = profiler.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let recording = Recording::read(dir.path(), &output);
    assert!(recording.stat_percent("whole") > 99.0, "{}", recording.stats);
    assert!(recording.stat_percent("counted_in_kernel") > 95.0, "{}", recording.stats);
    eprintln!("{taken:?}");
    taken
}

fn taken_by(pid: u32) -> Taken {
    let infos = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten();
    let infos = Vec::from_iter(infos.flat_map(|entry| fs::read_to_string(entry.path())));
    let field = |info: &str, name| {
        info.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
    };
    let maps = infos.iter().filter_map(|it| field(it, "map_id:").zip(field(it, "memlock:")));
    let mappings = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    assert!(!mappings.is_empty(), "the profiler has exited");
    let rings = Vec::from_iter(mappings.lines().filter(|line| line.ends_with("[perf_event]")));
    let address = |text| u64::from_str_radix(text, 16).unwrap();
    let span = rings.first().and_then(|line| line.split(' ').next()?.split_once('-'));
    Taken {
        map_mb: BTreeMap::from_iter(maps).values().sum::<u64>() as f64 / MB,
        ring_mb: span.map_or(0, |(start, end)| address(end) - address(start)) as f64 / MB,
        rings: rings.len(),
        descriptors: infos.len(),
    }
}

/// With fewer descriptors than it will need, unless it raises its own limit.
fn on_a_machine_of(cpus: usize) -> Command {
    let mut command = Command::new("prlimit");
    command.args(["--nofile=256:", "unshare", "--mount"]).arg(workloads_dir().join("cpus.sh"));
    command.arg(cpus.to_string()).arg(profiler_path());
    command
}

#[test]
fn one_small_program_takes_about_5_mb() {
    let taken = record_split(profiler(), &[]);
    // The table of pids grows with the target's own, by a byte for each.
    let highest_pid: f64 =
        fs::read_to_string("/proc/sys/kernel/pid_max").unwrap().trim().parse().unwrap();
    let allowed = 2.5 * taken.rings.max(2) as f64 + highest_pid / MB;
    assert!(taken.map_mb + taken.rings as f64 * taken.ring_mb < allowed, "{taken:?}");
}

#[test]
fn at_256_cpus_each_takes_less_than_perfs_ring() {
    // Two CPUs take the ticks of all. From 128 Hz, the maps are at their largest.
    let taken = record_split(on_a_machine_of(256), &["--children", "-F131"]);
    assert_eq!(taken.rings, 256, "{taken:?}");
    assert!(taken.map_mb > 50.0, "it was not sized for 256 CPUs: {taken:?}");
    assert!(taken.map_mb / 256.0 + taken.ring_mb < 0.55, "{taken:?}");
    assert!(taken.descriptors < 2 * 256 + 64, "{taken:?}");
}
