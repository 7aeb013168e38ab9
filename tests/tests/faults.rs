//! Whatever happens to the profiler, the accounting balances and no frame gets a wrong name.
//! Reading a recording checks the balance.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use profiler_tests::*;
use rustix::process::Signal;

const TWINS: &str = "--comm=alpha,beta";

/// The programs, maps and links that a process holds, each as `bpftool` names its kind and id.
fn bpf_objects(pid: &str) -> BTreeSet<(&'static str, String)> {
    let mut objects = BTreeSet::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap() {
        for line in fs::read_to_string(entry.unwrap().path()).unwrap_or_default().lines() {
            for kind in ["prog", "map", "link"] {
                let id = line.strip_prefix(&format!("{kind}_id:"));
                objects.extend(id.map(|id| (kind, id.trim().to_owned())));
            }
        }
    }
    objects
}

#[test]
fn kill_9_leaves_nothing_in_the_kernel() {
    let exists = |(kind, id): &(&str, String)| {
        Command::new("bpftool").args([kind, "show", "id", id]).output().unwrap().status.success()
    };
    for mode in ["cpu", "wall", "lock"] {
        let live = Live::start(&["--mode", mode]);
        let mut objects = bpf_objects(&live.pid());
        for kind in ["prog", "map", "link"] {
            assert!(objects.iter().any(|object| object.0 == kind && exists(object)), "{objects:?}");
        }
        live.signal(Signal::KILL);
        // The kernel frees them after a grace period. The command is still running.
        let deadline = Instant::now() + Duration::from_secs(60);
        while !objects.is_empty() {
            assert!(Instant::now() < deadline, "left behind: {objects:?}");
            objects.retain(exists);
        }
    }
}

#[test]
fn stopped_for_ten_seconds() {
    let twins = Twins::build();
    let live = Live::start(&[TWINS]);
    let mut target = Running::start(Command::new(&twins.alpha).args([
        "500",
        "wait",
        "4000",
        "exec",
        &twins.beta,
        "4500",
        "wait",
    ]));
    target.read_line();

    live.signal(Signal::STOP);
    let stopped = Instant::now();
    target.release();
    target.read_line();
    std::thread::sleep(Duration::from_secs(10).saturating_sub(stopped.elapsed()));
    live.signal(Signal::CONT);

    let recording = live.finish();
    Twins::assert_no_wrong_name(&recording);
    // Nine seconds of CPU time. A busy hypervisor withholds some ticks.
    let ticks = recording.stat("samples") + recording.stat("missed");
    assert!(ticks > bound(8_500, 8 * 997), "{}", recording.stats);
    let share = |name: &str| {
        recording.folded.filter(|frames| frames[0] == name).total() as f64
            / recording.stat("samples") as f64
    };
    assert_near(share("alpha"), 0.5, bound(0.04, 0.15));
    assert!(recording.folded.with("beta;*;spin_beta").total() > 0, "{}", recording.folded);
}

/// Four parents at once, each starting 150 processes that change program on the way.
fn storm(twins: &Twins, many: &Workload) {
    let orders = [(&twins.alpha, &twins.beta), (&twins.beta, &twins.alpha)];
    let parents: Vec<_> = (orders.iter().cycle().take(4))
        .map(|(first, second)| many.start(&["runs", "150", first, "2", "exec", second, "2"]))
        .collect();
    for mut parent in parents {
        assert!(parent.child.wait().unwrap().success());
    }
}

#[test]
fn a_fork_storm() {
    let (twins, many) = (Twins::build(), Workload::c("many.c", &[]));
    let live = Live::start(&[TWINS]);
    storm(&twins, &many);
    let recording = live.finish();
    Twins::assert_no_wrong_name(&recording);
    for chain in ["alpha;*;main;spin_alpha", "beta;*;main;spin_beta"] {
        assert!(recording.folded.with(chain).total() > 100, "{}", recording.folded);
    }
    assert!(recording.stat_percent("whole") > bound(95.0, 80.0), "{}", recording.stats);
}

#[test]
fn full_rings_in_a_fork_storm() {
    let (twins, many) = (Twins::build(), Workload::c("many.c", &[]));
    let live = Live::start(&[TWINS, "--buffer-size=64K"]);
    // Even these rings do not fill while they are being read.
    live.signal(Signal::STOP);
    storm(&twins, &many);
    live.signal(Signal::CONT);
    storm(&twins, &many);
    let recording = live.finish();
    Twins::assert_no_wrong_name(&recording);
    assert!(recording.stat("truncated") + recording.stat("lost") > 0, "{}", recording.stats);
    assert!(recording.stderr.contains("--buffer-size"), "{}", recording.stderr);
}

#[test]
fn an_exec_whose_records_are_lost() {
    let (twins, many) = (Twins::build(), Workload::c("many.c", &[]));
    let live = Live::start(&[TWINS, "--buffer-size=1M", "-v"]);
    let steps = ["500", "wait", "exec", &twins.beta, "100", "wait", "2000", "wait"];
    let mut target =
        Running::start(Command::new("taskset").args(["-c", "0", &twins.alpha]).args(steps));
    target.read_line();

    // Fill CPU 0's ring of records while nobody reads it, and only then exec.
    live.signal(Signal::STOP);
    succeed(Command::new("taskset").args(["-c", "0", many.path(), "runs", "500", "/bin/true"]));
    target.release();
    target.read_line();
    live.signal(Signal::CONT);
    target.release();
    target.read_line();

    let recording = live.finish();
    assert!(recording.stderr.contains("records of new code were lost"), "{}", recording.stderr);
    Twins::assert_no_wrong_name(&recording);
    recording
        .folded
        .filter(|frames| frames[0] == "beta")
        .assert_at_least(bound(90.0, 50.0), "main;spin_beta");
}

#[test]
fn two_profilers_side_by_side() {
    let twins = Twins::build();
    let lives = ["--comm=alpha", TWINS].map(|target| Live::start(&[target]));
    let waiting = Live::start(&[TWINS, "--mode=wall"]);
    succeed(Command::new(&twins.alpha).args([
        "1000",
        "exec",
        &twins.beta,
        "1000",
        "exec",
        "/bin/true",
    ]));

    let [one, both] = lives.map(Live::finish);
    let samples = |recording: &Recording, chain| recording.folded.with(chain).total() as f64;
    let [alone, beside] =
        [&one, &both].map(|recording| samples(recording, "alpha;*;main;spin_alpha"));
    let least = bound(800.0, 50.0);
    assert!(alone > least && samples(&both, "beta;*;main;spin_beta") > least, "{}", both.folded);
    assert_near(alone / beside, 1.0, bound(0.05, 0.3));
    assert_eq!(samples(&one, "spin_beta"), 0.0, "{}", one.folded);
    Twins::assert_no_wrong_name(&both);
    Twins::assert_no_wrong_name(&waiting.finish());
}
