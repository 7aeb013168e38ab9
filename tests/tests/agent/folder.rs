//! `--dir`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use profiler_tests::{Folded, Running, Workload, profiler, profiler_path, stderr, succeed};
use rustix::process::Signal;

use crate::agent::{self, Agent, ENDLESS, busy_process, recorded, recording};
use crate::decoded::{self, folded, visible_files};

fn to_folder(target: &Running, dir: &Path) -> Command {
    let mut command = agent::command();
    command.args(["--pid", &target.pid(), "--interval", "100ms", "-F", "499", "--dir"]).arg(dir);
    command
}

#[test]
fn sigterm_flushes_the_last_window_and_report_draws_it() {
    let (_known, target) = busy_process();
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("new/profiles");
    let mut command = agent::command();
    command.args(["--pid", &target.pid(), "--interval", "1h", "--dir"]).arg(&dir);
    let agent = Agent::start(command.env("SUDO_UID", "1234").env("SUDO_GID", "1234"));
    // A second agent, to let time pass in which the target surely ran.
    let mut clock = Agent::start(recording(&target).arg("--dir").arg(parent.path()));
    clock.wait_for_window(8);
    let log = agent.stop(0);

    let files = decoded::folder(&dir);
    assert_eq!(recorded(&log), (1, folded(&files).total()), "{log}");
    assert_eq!(1_000_000_000 / files[0].period, 19);
    for path in [&dir, &visible_files(&dir)[0]] {
        assert_eq!(path.metadata().unwrap().uid(), 1234, "{path:?}");
    }
    let flags = ["--since", "15m", "-o", "-", "--format", "folded"];
    let report = succeed(profiler().arg("report").arg(&dir).args(flags)).stdout;
    let report = Folded::parse(&String::from_utf8(report).unwrap());
    assert_eq!(report.total(), recorded(&log).1);
    report.assert_at_least(50.0, "known;*;main");
}

#[test]
fn kill_9_leaves_only_whole_profiles() {
    let (_known, target) = busy_process();
    let dir = tempfile::tempdir().unwrap();
    // A window is logged just before it is written, so these land around the write.
    for window in 1..=5 {
        let mut agent = Agent::start(&mut to_folder(&target, dir.path()));
        agent.wait_for_window(window);
        agent.signal(Signal::KILL);
    }
    assert!(folded(&decoded::folder(dir.path())).total() > 0);

    let id = fs::read_to_string(dir.path().join(".profiler-agent")).unwrap();
    fs::write(dir.path().join(format!(".profiler-agent-{}.tmp", id.trim())), "half").unwrap();
    Agent::start(&mut to_folder(&target, dir.path())).stop(0);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), visible_files(dir.path()).len() + 1);
}

#[test]
fn retention_spans_restarts_and_spares_other_files() {
    let (_known, target) = busy_process();
    let (dir, other_dir) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    Agent::start(&mut to_folder(&target, other_dir.path())).stop(0);
    Agent::start(&mut to_folder(&target, dir.path())).stop(0);
    let (ours, theirs) = (&visible_files(dir.path())[0], &visible_files(other_dir.path())[0]);
    let spared = [
        dir.path().join(theirs.file_name().unwrap()),
        dir.path().join("incident.pb.gz"),
        ours.with_extension("gz.saved"),
    ];
    for path in &spared {
        fs::copy(ours, path).unwrap();
    }
    let run = |flags: [&str; 2]| {
        let mut agent = Agent::start(to_folder(&target, dir.path()).args(flags));
        agent.wait_for_window(20);
        let windows = recorded(&agent.stop(0)).0;
        assert!(spared.iter().all(|path| path.exists()));
        let mut kept = visible_files(dir.path());
        kept.retain(|path| !spared.contains(path));
        assert!((1..windows).contains(&kept.len()), "{kept:?} of {windows}");
        kept
    };

    let by_age = run(["--keep", "500ms"]);
    assert!(!by_age.contains(ours));
    let by_size = run(["--max-size", "4K"]);
    assert!(by_size.iter().map(|path| path.metadata().unwrap().len()).sum::<u64>() <= 4096);
    assert!(by_size[0] > *by_age.last().unwrap());
}

#[test]
fn windows_wait_while_the_folder_cannot_be_written() {
    let (_known, target) = busy_process();
    let parent = tempfile::tempdir().unwrap();
    let (dir, away) = (parent.path().join("profiles"), parent.path().join("away"));
    let mut agent = Agent::start(recording(&target).arg("--dir").arg(&dir));
    fs::rename(&dir, &away).unwrap();
    agent.log.wait_for("cannot write a window");
    fs::rename(&away, &dir).unwrap();
    agent.log.wait_for("delivering again");
    let log = agent.stop(0);
    let files = decoded::folder(&dir);
    assert_eq!(recorded(&log), (files.len(), folded(&files).total()), "{log}");
}

#[test]
fn a_removed_folder_is_made_again_and_its_files_still_expire() {
    let (_known, target) = busy_process();
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("new/profiles");
    let mut agent = Agent::start(&mut to_folder(&target, &dir));
    // The agent may add a file while the folder is being emptied.
    while fs::remove_dir_all(parent.path().join("new")).is_err() {}
    agent.wait_for_window(5);
    assert!(!visible_files(&dir).is_empty());
    fs::rename(&dir, parent.path().join("moved")).unwrap();
    fs::create_dir(&dir).unwrap();
    agent.log.wait_for_many(2, "is made again");
    let second = to_folder(&target, &dir).args(["-d", "0.1"]).output().unwrap();
    assert!(stderr(&second).contains("another agent is writing there"), "{}", stderr(&second));
    let log = agent.stop(0);
    assert!(!log.contains("dropped"), "{log}");

    let earlier = visible_files(&dir);
    assert!(!earlier.is_empty());
    Agent::start(to_folder(&target, &dir).args(["--keep", "1ms"])).stop(0);
    assert!(earlier.iter().all(|path| !path.exists()), "{earlier:?}");
}

#[test]
fn a_full_disk_is_refused_at_the_start_and_its_windows_are_rescued_at_the_end() {
    let (_known, target) = busy_process();
    let (disk, spare) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    // The marker takes one page, and the first window the other.
    let script =
        r#"mount -t tmpfs -o size=8k none "$0"; "$@"; echo "exit $?"; "$@"; echo "exit $?""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--mount", "sh", "-c", script]).arg(disk.path()).arg(profiler_path());
    unshare.args(to_folder(&target, disk.path()).get_args()).env("TMPDIR", spare.path());
    let output = succeed(unshare.args(["-d", "0.5", "--flush-timeout", "0.1"]));
    let log = stderr(&output);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "exit 0\nexit 1\n", "{log}");
    assert_eq!(log.matches("recording a window").count(), 1, "{log}");

    let rescued = &visible_files(spare.path())[0];
    assert!(log.contains(&format!("instead in {}\n", rescued.display())), "{log}");
    assert_eq!(rescued.metadata().unwrap().mode() & 0o777, 0o700);
    let windows = decoded::folder(rescued);
    assert_eq!(windows.len(), recorded(&log).0 - 1, "{log}");
    folded(&windows).assert_at_least(90.0, "main;*;burn");
}

#[test]
fn a_folder_takes_one_agent_which_ends_with_its_target() {
    let (_known, target) = busy_process();
    let dir = tempfile::tempdir().unwrap();
    let first = Agent::start(&mut to_folder(&target, dir.path()));
    let second = to_folder(&target, dir.path()).args(["-d", "1"]).output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert!(stderr(&second).contains("another agent is writing there"), "{}", stderr(&second));
    drop(target);
    first.exits_with(0);
}

#[test]
fn memory_descriptors_and_maps_stay_flat_as_processes_come_and_go() {
    let known = Workload::known();
    let churn = format!("for _ in $(seq {ENDLESS}); do {} split 5 || exit; done", known.path());
    let shell = Running::start(Command::new("sh").args(["-c", &churn]));
    let dir = tempfile::tempdir().unwrap();
    let flags = ["--children", "--metrics", "127.0.0.1:0", "--dir"];
    let mut agent = Agent::start(recording(&shell).args(flags).arg(dir.path()));
    let [early, late] = [5, 20].map(|window| {
        agent.wait_for_window(window);
        agent.metrics()
    });
    agent.stop(0);

    let growth = |series: &str| late[series] - early[series];
    assert!(growth("profiler_samples_total,outcome=whole") > 100.0, "{late:#?}");
    assert!(growth("process_open_fds") <= 8.0, "{early:#?}\n{late:#?}");
    assert!(growth("process_resident_memory_bytes") <= 8e6, "{early:#?}\n{late:#?}");
    assert!(growth("profiler_bpf_memory_bytes") <= 0.05 * early["profiler_bpf_memory_bytes"]);
}
