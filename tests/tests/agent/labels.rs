//! Services and labels, from real cgroups.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use profiler_tests::{Running, Workload, profiler_path, stderr, succeed};

use crate::agent::{self, Agent, ENDLESS, busy_process, recording};
use crate::decoded::{Labels, Profile};
use crate::receiver::{OTLP, PYROSCOPE, Receiver};

const CONTAINER: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const POD: &str = "12345678-9abc-4def-8123-456789abcdef";

/// A cgroup v2 group below this process's own, removed on drop.
struct Cgroup {
    dir: PathBuf,
    path: String,
}

impl Cgroup {
    fn new(name: &str) -> Self {
        let mounts = succeed(Command::new("findmnt").args(["-fnt", "cgroup2", "-o", "TARGET"]));
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = own.lines().find_map(|line| line.strip_prefix("0::")).unwrap();
        let path = format!("{}/test-{}-{name}", own.trim_end_matches('/'), std::process::id());
        let dir = String::from_utf8(mounts.stdout).unwrap().trim().to_owned() + &path;
        fs::create_dir(&dir).unwrap();
        Self { dir: dir.into(), path }
    }

    fn run(&self, program: &str) -> Running {
        let running = Running::start(Command::new(program).args(["split", ENDLESS]));
        fs::write(self.dir.join("cgroup.procs"), running.pid()).unwrap();
        running
    }

    fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.dir);
    }
}

/// Asserts that there are samples with `process` as their `key`, and that they carry `expected`.
#[track_caller]
fn assert_labels(profiles: &[Profile], (key, process): (&str, &str), expected: &[(&str, &str)]) {
    let samples = profiles.iter().flat_map(|profile| {
        let all =
            |own: &Labels| Labels::from_iter(profile.labels.clone().into_iter().chain(own.clone()));
        profile.samples.iter().map(move |sample| all(&sample.labels))
    });
    let ours: Vec<_> =
        samples.filter(|it| it.get(key).is_some_and(|name| name == process)).collect();
    assert!(!ours.is_empty(), "no {process} in {profiles:#?}");
    for labels in ours {
        for &(key, value) in expected {
            assert_eq!(labels.get(key).map_or("", |it| it), value, "{key} in {labels:#?}");
        }
    }
}

#[test]
fn samples_carry_their_host_unit_container_and_pod() {
    let known = Workload::known();
    let pod = POD.replace('-', "_");
    let unit = Cgroup::new("web@1.service");
    let container = Cgroup::new(&format!("pod{pod}.slice:cri-containerd:{CONTAINER}"));
    let odd_name = "a,b={c} &é";
    let (worker, odd) =
        (unit.run(&known.copy_as("worker")), container.run(&known.copy_as(odd_name)));
    let mut receiver = Receiver::start(&["200"]);
    let mut command = recording(&worker);
    command.args(["--pid", &odd.pid(), "--label", "env=eu & us=1"]).args(receiver.flags());
    let agent = Agent::start(&mut command);
    receiver.wait_for(3, OTLP);
    agent.stop(0);

    let requests = receiver.finish();
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let (host, service) = (host.trim(), unit.name().split('@').next().unwrap());
    let pyroscope = requests.accepted(PYROSCOPE);
    let expected = [
        ("service_name", service),
        ("host", host),
        ("cgroup", &unit.path),
        ("systemd_unit", unit.name()),
        ("container_id", ""),
        ("env", "eu & us=1"),
        ("pid", ""),
        ("thread_name", ""),
    ];
    assert_labels(&pyroscope, ("comm", "worker"), &expected);
    let expected = [("service_name", "a_b=_c_ &é"), ("container_id", CONTAINER), ("pod_uid", POD)];
    assert_labels(&pyroscope, ("comm", odd_name), &expected);

    let otlp = requests.accepted(OTLP);
    let expected = [
        ("service.name", service),
        ("host.name", host),
        ("process.linux.cgroup", &unit.path),
        ("systemd.unit", unit.name()),
        ("container.id", ""),
        ("env", "eu & us=1"),
        ("process.pid", &worker.pid()),
    ];
    assert_labels(&otlp, ("process.executable.name", "worker"), &expected);
    let expected = [("service.name", odd_name), ("container.id", CONTAINER), ("k8s.pod.uid", POD)];
    assert_labels(&otlp, ("process.executable.name", odd_name), &expected);
}

#[test]
fn the_service_and_the_host_can_be_named() {
    let (_known, target) = busy_process();
    let mut receiver = Receiver::start(&["200"]);
    let mut command = agent::command();
    command.args(["--pid", &target.pid(), "--interval", "500ms", "--service", "shop"]);
    let agent = Agent::start(command.args(["--host-name", "node-1"]).args(receiver.flags()));
    receiver.wait_for(1, OTLP);
    agent.stop(0);

    let requests = receiver.finish();
    assert_eq!(requests.to(PYROSCOPE)[0].query["name"], "shop{service_name=shop,host=node-1}");
    let expected = [("service.name", "shop"), ("host.name", "node-1")];
    assert_labels(&requests.accepted(OTLP), ("process.executable.name", "known"), &expected);
}

#[test]
fn the_executable_is_the_file_and_threads_can_be_left_out() {
    const FILE: &str = "a-name-of-more-than-15-bytes";
    let known = Workload::known();
    for link in ["lasting", "brief"] {
        std::os::unix::fs::symlink(FILE, known.dir().join(link)).unwrap();
    }
    known.copy_as(FILE);
    let lasting = Running::start(Command::new(known.dir().join("lasting")).args(["wall", ENDLESS]));
    let script =
        format!("read -r line; {}/brief split 200; echo; read -r line", known.dir().display());
    let mut shell = Running::start(Command::new("sh").args(["-c", &script]));
    let mut record = |flags: &[&str]| {
        let receiver = Receiver::start(&["200"]);
        let mut command = agent::command();
        command.args(["--pid", &format!("{},{}", lasting.pid(), shell.pid()), "--children"]);
        let agent = Agent::start(command.args(["--otlp", &receiver.url]).args(flags));
        if flags.contains(&"499") {
            shell.release();
            shell.read_line();
        }
        agent.stop(0);
        receiver.finish().accepted(OTLP)
    };

    // The brief process has gone by the time that its window is cut.
    let profiles = record(&["-F", "499"]);
    for name in ["lasting", "brief"] {
        let expected = [("process.executable.name", FILE), ("process.title", name)];
        assert_labels(&profiles, ("service.name", name), &expected);
    }
    // No user stack tells the file here.
    let profiles = record(&["--mode", "wall", "--stacks", "kernel", "--no-thread-labels"]);
    let expected = [
        ("process.executable.name", FILE),
        ("process.pid", ""),
        ("thread.id", ""),
        ("thread.name", ""),
    ];
    assert_labels(&profiles, ("service.name", "lasting"), &expected);
}

#[test]
fn a_host_with_only_cgroup_v1_is_told_what_it_lacks() {
    let (_known, target) = busy_process();
    let dir = tempfile::tempdir().unwrap();
    let without_v2 = || {
        let script = r#"findmnt -nlt cgroup2 -o TARGET | xargs umount -l; exec "$@""#;
        let mut unshare = Command::new("unshare");
        unshare.args(["--mount", "--propagation=private", "sh", "-ec", script, "sh"]);
        unshare.arg(profiler_path());
        unshare
    };
    let flags = ["agent", "--pid", &target.pid(), "-d", "0.1", "--dir"];
    let log = stderr(&succeed(without_v2().args(flags).arg(dir.path())));
    assert!(log.contains("warning: no cgroup v2 is mounted"), "{log}");
    let report = String::from_utf8(succeed(without_v2().arg("doctor")).stdout).unwrap();
    assert!(report.contains("note  cgroup v2"), "{report}");
}
