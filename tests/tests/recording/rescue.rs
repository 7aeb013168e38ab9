//! An output that cannot be written does not cost the recording.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use profiler_tests::{
    Announced, Folded, Running, Workload, profiler, profiler_path, stderr, succeed,
};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;
use tempfile::TempDir;

const USER: u32 = 12345;
const SMALL_DISK: &str = "mkdir disk; mount -t tmpfs -o size=8k none disk";

/// A working folder with `spare` in it, which is `$TMPDIR`.
struct Scene {
    dir: TempDir,
    known: Workload,
}

impl Scene {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("spare")).unwrap();
        Self { dir, known: Workload::known() }
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(&self.dir).env("TMPDIR", self.path("spare"));
        command.envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, USER.to_string())));
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Runs `script` with mounts of its own, and returns what it printed, messages included. There,
    /// `record ACTION FLAGS...` records some work, does `ACTION`, and prints the exit code.
    fn run(&self, script: &str) -> String {
        let record = r#"exec 2>&1; record() {
            action=$1; shift
            "$PROFILER" --keep-root "$@" -- sh -c "$KNOWN split 200; $action"; echo "exit $?"
        }"#;
        let mut unshare = self.prepare(Command::new("unshare"));
        unshare.args(["--mount", "bash", "-c", &format!("{record}\n{script}")]);
        unshare.env("PROFILER", profiler_path()).env("KNOWN", self.known.path());
        String::from_utf8(succeed(&mut unshare).stdout).unwrap()
    }

    /// The one file in `spare`, which must be the user's alone.
    #[track_caller]
    fn rescued(&self) -> PathBuf {
        let files = fs::read_dir(self.path("spare")).unwrap().map(|entry| entry.unwrap().path());
        let [path] = <[_; 1]>::try_from(files.collect::<Vec<_>>()).unwrap();
        let metadata = path.metadata().unwrap();
        assert_eq!((metadata.uid(), metadata.mode() & 0o777), (USER, 0o600));
        path
    }

    #[track_caller]
    fn assert_profile_rescued(&self, messages: &str) {
        let path = self.rescued();
        assert!(messages.contains(&format!("instead in {}\n", path.display())), "{messages}");
        assert_has_the_work(&path);
    }
}

#[track_caller]
fn assert_has_the_work(path: &Path) {
    let report = succeed(profiler().arg("report").arg(path).args(["--format", "folded"]));
    let folded = Folded::parse(str::from_utf8(&report.stdout).unwrap());
    assert!(folded.with("main;*;burn").total() > 60, "{folded}");
}

#[test]
fn a_full_disk_leaves_the_old_file_and_the_other_outputs() {
    let scene = Scene::new();
    let said = scene.run(&format!(
        "{SMALL_DISK}; echo old >disk/out.svg
        record true -o disk/out.svg -o other.folded; ls -A disk; cat disk/out.svg"
    ));
    assert!(said.contains("cannot write disk/out.svg: No space left"), "{said}");
    assert!(said.ends_with("exit 125\nout.svg\nold\n"), "{said}");
    scene.assert_profile_rescued(&said);
    assert_has_the_work(&scene.path("other.folded"));
}

#[test]
fn every_late_failure_of_an_output_is_rescued() {
    for (script, cause) in [
        ("mkdir gone; record 'rmdir gone' -o gone/out.svg", "No such file"),
        (&format!("{SMALL_DISK}; record 'mount -o remount,ro disk' -o disk/a.txt"), "Read-only"),
        ("ulimit -f 12; record true -o out.html", "File too large"),
        ("record true -o /dev/full", "No space left"),
    ] {
        let scene = Scene::new();
        let said = scene.run(script);
        assert!(said.contains(cause) && said.ends_with("exit 125\n"), "{said}");
        scene.assert_profile_rescued(&said);
    }
}

#[test]
fn the_next_place_is_tried_when_the_temporary_folder_is_full_too() {
    let scene = Scene::new();
    let said = scene.run(&format!(
        "{SMALL_DISK}; mount --bind spare /var/tmp
        TMPDIR=disk record 'head -c 8k /dev/zero >disk/filler' -o disk/out.svg; ls -A disk"
    ));
    assert!(
        said.contains("instead in /var/tmp/profiler-") && said.ends_with("\nfiller\n"),
        "{said}"
    );
    assert_has_the_work(&scene.rescued());
}

#[test]
fn the_figures_are_rescued_too() {
    let scene = Scene::new();
    let said = scene.run("mkdir gone; record 'rmdir gone' -o out.folded --stats gone/stats.json");
    assert!(said.contains("Wrote out.folded") && said.ends_with("exit 125\n"), "{said}");
    let stats: serde_json::Value =
        serde_json::from_slice(&fs::read(scene.rescued()).unwrap()).unwrap();
    let folded = Folded::parse(&fs::read_to_string(scene.path("out.folded")).unwrap());
    assert_eq!(stats["samples"], folded.total());
}

#[test]
fn no_room_at_the_start_is_refused_then() {
    let full = format!("{SMALL_DISK}; head -c 8k /dev/zero >disk/filler");
    for (script, fix) in [
        (&*format!("{full}; record true -o disk/out.svg"), "make room there"),
        (&format!("{full}; record true --stats disk/stats.json"), "make room there"),
        ("ulimit -f 0; record true", "raise `ulimit -f`"),
    ] {
        let said = Scene::new().run(script);
        assert!(said.contains(fix) && said.ends_with("exit 125\n"), "{said}");
        assert!(!said.contains("Recording"), "{said}");
    }
}

#[test]
fn a_reader_that_left_before_the_end_is_a_success_with_a_rescue() {
    let scene = Scene::new();
    let mut command = scene.prepare(profiler());
    command.args(["--keep-root", "-o", "-", "--", scene.known.path(), "split", "200"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = succeed(command.stdout(writer));
    scene.assert_profile_rescued(&stderr(&output));
}

#[test]
fn a_signal_gives_up_on_a_pipe_that_nothing_reads() {
    let scene = Scene::new();
    succeed(Command::new("mkfifo").arg(scene.path("pipe.folded")));
    let target = scene.known.start(&["split", "600000"]);
    let flags = ["-p", &target.pid(), "-d0.5", "-o", "pipe.folded", "-o", "file.folded"];
    let mut recording = Announced::start_with(scene.prepare(profiler()), &flags);
    recording.wait_for("% whole");
    recording.signal(Signal::TERM);
    recording.wait_for("a pipe that nothing reads");
    assert_eq!(recording.child.wait().unwrap().code(), Some(1));
    assert_has_the_work(&scene.path("file.folded"));
    assert_has_the_work(&scene.rescued());
}

#[test]
fn files_are_written_while_standard_error_is_blocked() {
    let scene = Scene::new();
    let (_unread, mut messages) = std::io::pipe().unwrap();
    let mut command = profiler();
    command
        .arg("-o")
        .arg(scene.path("out.folded"))
        .stderr(Stdio::from(messages.try_clone().unwrap()));
    let script = r#""$0" split 200; echo; read -r line"#;
    let mut recording =
        Running::start(command.args(["--", "sh", "-c", script, scene.known.path()]));
    recording.read_line();
    fcntl_setfl(&messages, OFlags::NONBLOCK).unwrap();
    while messages.write(b".").is_ok() {}
    fcntl_setfl(&messages, OFlags::empty()).unwrap();
    recording.release();

    let deadline = Instant::now() + Duration::from_secs(20);
    while !scene.path("out.folded").exists() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_has_the_work(&scene.path("out.folded"));
}
