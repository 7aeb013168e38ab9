//! However a recording ends, the result is a whole profile or a clear error.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Command, Output, Stdio};

use profiler_tests::{
    Announced, Folded, Recording, Workload, profiler, profiler_path, record, record_with, stderr,
    succeed,
};
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

#[test]
fn a_signal_writes_what_was_collected() {
    let relay = Workload::c("relay.c", &[]);
    for signals in [
        &[Signal::INT][..],
        &[Signal::INT, Signal::INT],
        &[Signal::TERM],
        &[Signal::HUP, Signal::HUP],
        &[Signal::QUIT],
        &[Signal::USR1],
        &[Signal::USR2, Signal::ALARM, Signal::XCPU, Signal::PIPE, Signal::XFSZ, Signal::POWER],
    ] {
        let mut target = relay.start(&["wait", "200", "wait"]);
        target.read_line();
        let recording = Announced::start(&["--pid", &target.pid(), "-d", "600"]);
        target.release();
        target.read_line();
        signals.iter().for_each(|&signal| recording.signal(signal));
        let folded = recording.finish(0).folded;
        assert!(folded.with("main;spin").total() > 120, "{folded}");
    }
}

#[test]
fn an_ignored_hang_up_stays_ignored_for_the_command_too() {
    let known = Workload::known();
    let script = r#"kill -HUP $PPID $$; exec "$0" split 300"#;
    let mut nohup = Command::new("nohup");
    nohup.arg(profiler_path());
    let folded = record_with(nohup, &["--", "sh", "-c", script, known.path()]).folded;
    assert!(folded.with("burn").total() > 200, "{folded}");
}

#[test]
fn a_terminal_that_hangs_up_costs_no_file() {
    let (known, dir) = (Workload::known(), tempfile::tempdir().unwrap());
    let target = known.start(&["split", "600000"]);
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = || ioctl_tiocgptpeer(&master, flags).unwrap();
    let mut setsid = Command::new("setsid");
    setsid.arg("--ctty").arg(profiler_path()).args(Recording::output_args(dir.path()));
    setsid.args(["-v", "--pid", &target.pid(), "-d", "60"]).env("TERM", "xterm");
    let mut child = setsid.stdin(terminal()).stdout(terminal()).stderr(terminal()).spawn().unwrap();
    // Each drawing of the progress bar starts with a carriage return.
    let has_samples = |bar: &[u8]| {
        let bar = String::from_utf8_lossy(bar);
        bar.contains(" samples") && !bar.contains(" 0 samples")
    };
    let mut screen = BufReader::new(File::from(master)).split(b'\r').map_while(Result::ok);
    assert!(screen.any(|bar| has_samples(&bar)));
    drop(screen);

    let status = child.wait().unwrap();
    assert_eq!(status.code(), Some(0), "{status}");
    let output = Output { status, stdout: Vec::new(), stderr: Vec::new() };
    Recording::read(dir.path(), &output).folded.assert_at_least(90.0, "main;*;burn");
}

#[test]
fn a_signal_reaches_the_command_too() {
    let known = Workload::known();
    let script = r#""$0" split 200; echo; exec sleep 30"#;
    // A signal that means nothing to the command is passed on as SIGTERM.
    for (signal, passed_on) in [(Signal::TERM, 15), (Signal::HUP, 1), (Signal::USR1, 15)] {
        let mut recording = Announced::start(&["--", "sh", "-c", script, known.path()]);
        recording.read_line();
        recording.signal(signal);
        assert!(recording.finish(128 + passed_on).folded.with("burn").total() > 120);
    }
}

#[test]
fn a_failing_command_gives_its_status_and_a_profile() {
    let known = Workload::known();
    for (ending, code) in [("exit 7", 7), ("kill -9 $$", 137)] {
        let recording = Announced::start(&[
            "--",
            "sh",
            "-c",
            &format!(r#""$0" split 200; {ending}"#),
            known.path(),
        ]);
        assert!(recording.finish(code).folded.with("burn").total() > 120);
    }
}

#[test]
fn the_duration_ends_a_command() {
    let recording = record(&["-d", "0.5", "--", Workload::known().path(), "split", "600000"]);
    recording.folded.assert_at_least(90.0, "main;*;burn");
}

#[test]
fn a_command_that_cannot_run() {
    let dir = tempfile::tempdir().unwrap();
    for (args, code, words) in [
        (&["--", "no-such-command"][..], 127, "no-such-command: not found"),
        (&["--", "/etc/passwd"], 126, "permission denied"),
        (&["-o", "missing/out.svg", "--", "true"], 125, "does not exist"),
    ] {
        let output = profiler().current_dir(&dir).args(args).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
        assert!(stderr(&output).contains(words), "{}", stderr(&output));
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn with_the_profile_on_standard_output_the_command_uses_standard_error() {
    let known = Workload::known();
    let output = succeed(profiler().args(["-q", "-o", "-", "--", known.path(), "fixed", "5000"]));
    Folded::parse(str::from_utf8(&output.stdout).unwrap()).assert_at_least(80.0, "main;left");
    assert!(stderr(&output).lines().next().unwrap().parse::<f64>().is_ok(), "{}", stderr(&output));
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    let known = Workload::known();
    let mut command = profiler();
    command.args(["-q", "-o", "-", "--", known.path(), "maze", "1000", "20", "40"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let head = succeed(Command::new("head").arg("-1").stdin(child.stdout.take().unwrap()));
    let output = child.wait_with_output().unwrap();
    assert!(head.stdout.starts_with(b"known;"));
    assert_eq!((output.status.code(), stderr(&output).as_str()), (Some(0), ""));
}

#[test]
fn under_sudo_the_command_and_the_files_are_the_users() {
    const NOBODY: u32 = 65534;
    let dir = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&dir, PermissionsExt::from_mode(0o755)).unwrap();
    let identity = |flags: &[&str]| {
        let mut command = profiler();
        command
            .current_dir(&dir)
            .envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string())));
        let output = succeed(command.args(flags).args([
            "--stats",
            "s.json",
            "--",
            "sh",
            "-c",
            "id -u; id -G",
        ]));
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(identity(&[]), "65534\n65534\n");
    assert!(identity(&["--keep-root"]).starts_with("0\n"));
    for file in ["flamegraph.svg", "s.json"] {
        assert_eq!(dir.path().join(file).metadata().unwrap().uid(), NOBODY);
    }
}
