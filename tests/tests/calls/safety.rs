//! Probes touch only their targets, leave nothing behind, and own up to their cost.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use profiler_tests::{Running, Workload};
use rustix::process::Signal;

use crate::support::*;

/// A process that keeps hitting the probed places, and checks its own sum.
struct Server(Running);

impl Server {
    fn start(hits: &Workload) -> Self {
        let mut running = ready(hits.start(&["serve"]));
        running.release();
        Self(running)
    }

    /// Whether its sum is right, and its semaphore.
    fn ask(&mut self) -> String {
        self.0.release();
        self.0.read_line()
    }

    /// The offsets at which its code in memory differs from that in its file.
    fn changed_bytes(&self) -> Vec<usize> {
        let entry = |name| format!("/proc/{}/{name}", self.0.pid());
        let maps = fs::read_to_string(entry("maps")).unwrap();
        let code = maps.lines().find(|line| line.contains("r-xp") && line.ends_with("/hits"));
        let fields = Vec::from_iter(code.expect(&maps).split([' ', '-']));
        let [start, end, offset] = [0, 1, 4].map(|i| usize::from_str_radix(fields[i], 16).unwrap());
        let mut memory = vec![0; end - start];
        File::open(entry("mem")).unwrap().read_exact_at(&mut memory, start as u64).unwrap();
        let file = fs::read(entry("exe")).unwrap();
        (offset..).zip(memory).filter(|&(at, byte)| file[at] != byte).map(|(at, _)| at).collect()
    }

    #[track_caller]
    fn assert_untouched(&mut self) {
        assert_eq!((self.ask().as_str(), self.changed_bytes()), ("right 0", vec![]));
    }
}

fn each_kind_of_probe(hits: &Workload) -> [String; 3] {
    let path = hits.path();
    ["--call=hit".into(), format!("-euprobe:{path}:hit"), format!("-eusdt:{path}:shop:sale")]
}

#[test]
fn another_process_of_the_same_file_is_untouched() {
    let hits = hits();
    let (mut target, mut earlier) = (Server::start(&hits), Server::start(&hits));
    target.assert_untouched();
    for probe in each_kind_of_probe(&hits) {
        eprintln!("{probe}");
        let live = start_recording(&[&probe, "--group-by=pid"], &target.0);
        assert!(!target.changed_bytes().is_empty(), "the target has no probe");
        earlier.assert_untouched();
        Server::start(&hits).assert_untouched();
        (0..100).for_each(|_| assert!(target.ask().starts_with("right")));
        live.signal(Signal::INT);
        live.finish(0).folded.assert_at_least(100.0, &format!("hits-{}", target.0.pid()));
        target.assert_untouched();
    }
}

#[test]
fn a_killed_profiler_leaves_its_target_running_and_restored() {
    let hits = hits();
    let mut target = Server::start(&hits);
    for probe in each_kind_of_probe(&hits) {
        eprintln!("{probe}");
        let mut live = start_recording(&[&probe], &target.0);
        assert!(target.ask().starts_with("right"));
        assert!(!target.changed_bytes().is_empty(), "the target has no probe");
        live.signal(Signal::KILL);
        live.child.wait().unwrap();
        // The kernel may remove a dead process's probes a little later.
        let deadline = Instant::now() + Duration::from_secs(10);
        while !target.changed_bytes().is_empty() && Instant::now() < deadline {
            assert!(target.ask().starts_with("right"));
        }
        target.assert_untouched();
    }
}

#[test]
fn probes_that_slow_the_target_say_so() {
    let (hits, warning) = (hits(), "slow the target");
    for probe in ["--call=add", &format!("-euprobe:{}:add", hits.path())] {
        let (tight, _) = launch(&[probe], &hits, &["tight", "100000"]);
        assert!(tight.stderr.contains(warning), "{}", show(&tight));
    }
    let (light, _) = launch(&["--call=serve"], &latency(), &["rare"]);
    assert!(!light.stderr.contains(warning), "{}", show(&light));
}
