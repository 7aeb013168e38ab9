//! The files in `deploy/`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use profiler_tests::{
    LEAST_CAPABILITIES, Live, Running, Workload, as_user, profiler_path, record_with, stderr,
    succeed,
};

use crate::agent::{Agent, ENDLESS};
use crate::decoded::{self, folded};

const UNIT: &str = include_str!("../../../deploy/profiler-agent.service");
const DAEMON_SET: &str = include_str!("../../../deploy/daemonset.yaml");

/// The unit's capabilities, as in `BPF`.
fn capabilities(setting: &str) -> Vec<&'static str> {
    let names = UNIT.lines().find_map(|line| line.strip_prefix(setting)).unwrap();
    names.split(' ').map(|name| name.strip_prefix("CAP_").unwrap()).collect()
}

#[test]
fn systemd_accepts_the_unit() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("profiler-agent.service");
    fs::write(&path, UNIT.replace("/usr/bin/profiler", profiler_path().to_str().unwrap())).unwrap();
    let verdict = succeed(Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(&path));
    assert!(!stderr(&verdict).contains("profiler-agent"), "{}", stderr(&verdict));
    let exposure_under_4 = ["security", "--offline=true", "--threshold=40"];
    succeed(Command::new("systemd-analyze").args(exposure_under_4).arg(&path));
}

#[test]
fn the_units_capabilities_name_another_users_deleted_program() {
    let granted = capabilities("AmbientCapabilities=");
    assert_eq!(granted, capabilities("CapabilityBoundingSet="));
    assert!(DAEMON_SET.contains(&format!("add: [{}]", granted.join(", "))));

    let known = Workload::known();
    fs::set_permissions(known.path(), Permissions::from_mode(0o700)).unwrap();
    let target = Running::start(Command::new(known.path()).args(["split", ENDLESS]));
    fs::remove_file(known.path()).unwrap();
    let dir = tempfile::tempdir().unwrap();
    std::os::unix::fs::chown(dir.path(), Some(61234), None).unwrap();

    let list: String = granted.iter().map(|name| format!(",+{}", name.to_lowercase())).collect();
    let mut command = Command::new("setpriv");
    command.args(["--reuid=61234", "--regid=61234", "--clear-groups", "--no-new-privs"]);
    command.args(
        ["bounding-set", "inh-caps", "ambient-caps"].map(|set| format!("--{set}=-all{list}")),
    );
    command.arg(profiler_path()).args(["agent", "--pid", &target.pid(), "-F", "499", "-d", "1"]);
    let log = Agent::start(command.arg("--dir").arg(dir.path())).exits_with(0);
    assert!(!log.contains("warning"), "{log}");
    folded(&decoded::folder(dir.path())).assert_at_least(90.0, "main;*;burn");
}

#[test]
fn the_manifests_allow_for_cri_o_ubuntu_and_other_users_of_perf() {
    let granted = capabilities("AmbientCapabilities=");
    assert!(granted.contains(&"IPC_LOCK"));
    // CRI-O's default profile allows perf_event_open only with SYS_ADMIN.
    let seccomp = DAEMON_SET.split_once("seccompProfile:").unwrap().1.lines().nth(1).unwrap();
    assert!(seccomp.trim() == "type: Unconfined" || granted.contains(&"SYS_ADMIN"), "{seccomp}");
    assert!(UNIT.contains("Ubuntu (4)") && DAEMON_SET.contains("Ubuntu (4)"));
}

#[test]
fn rings_shrink_beside_another_user_of_perf() {
    // The allowance is per user, so a uid of this test's own leaves all others alone.
    let limited = |bytes: u64| {
        let mut command = as_user(61235, &LEAST_CAPABILITIES);
        command.args(["prlimit", &format!("--memlock={bytes}")]).arg(profiler_path());
        command
    };
    let cpus = succeed(Command::new("getconf").arg("_NPROCESSORS_ONLN")).stdout;
    let cpus: u64 = String::from_utf8(cpus).unwrap().trim().parse().unwrap();
    let first = Live::start_with(limited(0), &[]);

    let target = Workload::known();
    let running = target.start(&["split", ENDLESS]);
    let second = Live::start_with(limited(cpus * (40 << 10)), &["--pid", &running.pid()]);
    // A third recording lets time pass in which the target surely ran.
    record_with(profiler_tests::profiler(), &["--", target.path(), "split", "300"]);
    let recording = second.finish();
    assert!(recording.stderr.contains("ring has 32 KiB"), "{}", recording.stderr);
    recording.folded.with("burn").assert_at_least(99.0, "_start;*;main;*;burn");
    first.finish();
}
