//! `profiler top`, in a terminal and in a pipe.

mod terminal;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use profiler_tests::{
    Folded, Running, Workload, assert_near, profiler, profiler_path, stderr, succeed,
};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{Action, tcflow};
use terminal::{Terminal, eventually};

const SPLIT: &[&str] = &["split", "600000"];
/// Asleep for most of the time, so that it takes little from the other tests.
const NAPS: &[&str] = &["wall", "600000"];

/// The samples of the window, from the screen's second line.
fn samples(screen: &str) -> u64 {
    let count = screen.split_once(" samples in the last").and_then(|it| it.0.rsplit(' ').next());
    count.map_or(0, |count| count.replace(',', "").parse().unwrap())
}

/// The percentages before `name`, in the first row or pane below `heading` that has it.
#[track_caller]
fn shares(screen: &str, heading: &str, name: &str) -> Vec<f64> {
    let mut rows = screen.split_once(heading).expect(screen).1.split(['\n', '│']);
    let row = rows.find(|row| row.contains('%') && row.split(' ').any(|word| word == name));
    row.expect(screen).split(' ').filter_map(|word| word.strip_suffix('%')?.parse().ok()).collect()
}

#[test]
fn functions_calls_search_and_flame_show_the_known_split() {
    let known = Workload::known();
    let split = known.start(SPLIT);
    let top = Terminal::top(&["-p", &split.pid(), "--interval", "0.3", "--window", "60"]);
    top.wait_until(|screen| samples(screen) > 1500);
    // The selection stays on burn while the rows are sorted by total.
    top.press(&["Up", "t", "Space"]);
    let screen = top.wait_for("PAUSED");
    assert!(screen.contains("% whole") && screen.contains("% lost"), "{screen}");
    assert!(shares(&screen, "Self", "burn")[0] > 90.0, "{screen}");
    for (caller, percent) in [("sixty", 60.0), ("thirty", 30.0), ("ten", 10.0)] {
        assert_near(shares(&screen, "Self", caller)[1], percent, 7.0);
        assert_near(shares(&screen, "Callers of burn", caller)[0], percent, 7.0);
    }

    top.press(&["Left", "Down", "Enter"]);
    let followed = top.wait_for("Callees of thirty");
    let thirty = shares(&screen, "Callers of burn", "thirty");
    assert_eq!(shares(&followed, "Callees of thirty", "burn"), thirty);

    top.press(&["/", "sixt", "Enter"]);
    let found = top.wait_until(|it| it.contains("Callers of sixty") && it.contains("q quit"));
    assert!(found.contains("search: sixt") && !found.contains("thirty"), "{found}");

    // Down follows the widest frame: known, _start, two frames of libc, main, sixty.
    top.press(&["3", "Down", "Down", "Down", "Down", "Down", "Down"]);
    assert!(top.wait_for("· sixty").contains("▏thirty"));
    top.press(&["Right", "Right", "Enter"]);
    top.wait_until(|screen| screen.contains("· thirty") && !screen.contains("▏sixty"));
    top.press(&["Escape"]);
    top.wait_for("▏sixty");
    top.press(&["?"]);
    top.wait_for("Save what is on screen");
    top.press(&["x", "q"]);
    assert_eq!(top.finish(0).trim(), "was here before\nexit status 0");
}

#[test]
fn the_save_key_writes_the_paused_figures_of_the_chosen_process() {
    let known = Workload::known();
    let first = known.start(NAPS);
    let second = Running::start(Command::new(known.copy_as("\x1b[2Jsecond")).args(NAPS));
    let pids = format!("{},{}", first.pid(), second.pid());
    let top = Terminal::top(&["-p", &pids, "--interval", "0.2", "--window", "60"]);
    top.press(&["2"]);
    top.wait_for("2 processes");
    top.press(&["Space", "/", "second", "Enter"]);
    let screen = top.wait_for("Threads of \u{fffd}[2Jsecond");
    let row = screen.lines().find(|row| row.contains(&format!(" {} \u{fffd}", second.pid())));
    let shown: u64 = row.unwrap().split(' ').find_map(|word| word.parse().ok()).unwrap();
    top.press(&["Enter", "s"]);
    top.wait_for("Saved top-");

    let saved = |extension| {
        let mut paths = fs::read_dir(top.dir()).unwrap().map(|entry| entry.unwrap().path());
        paths.find(|path| path.extension().is_some_and(|it| it == extension)).unwrap()
    };
    assert!(fs::read_to_string(saved("html")).unwrap().starts_with("<!doctype html>"));
    let report = succeed(profiler().arg("report").arg(saved("gz")).args(["--format", "folded"]));
    let folded = Folded::parse(&String::from_utf8(report.stdout).unwrap());
    assert_eq!((folded.total(), folded.mentioning("second").total()), (shown, shown));

    assert_eq!(samples(&top.screen()), samples(&screen), "paused");
    top.press(&["Space"]);
    top.wait_until(|later| samples(later) > samples(&screen));
    top.press(&["q"]);
    assert!(top.finish(0).contains("Saved top-"), "the message outlasts the screen");
}

#[test]
fn old_samples_leave_the_window_and_a_failed_save_is_survived() {
    let known = Workload::known();
    let (split, folder) = (known.start(SPLIT), tempfile::tempdir().unwrap());
    let output = folder.path().join("out.svg");
    let args = ["-p", &split.pid(), "--interval", "0.1", "-o", output.to_str().unwrap()];
    let top = Terminal::top(&args);
    top.wait_for("burn");
    drop(folder);
    top.press(&["s"]);
    top.wait_for("Not saved: cannot write");
    let paths = fs::read_dir(top.dir()).unwrap().map(|entry| entry.unwrap().path());
    let rescued = paths.filter(|path| path.extension().is_some_and(|it| it == "gz"));
    let report = succeed(profiler().arg("report").args(rescued)).stdout;
    assert!(String::from_utf8(report).unwrap().contains("burn"));
    succeed(Command::new("sh").args(["-c", "kill -STOP $0", &split.pid()]));
    top.wait_for("No samples in this window");
    top.press(&["2", "Down", "Enter", "3", "Down", "Right", "Enter", "1", "Left", "Enter", "q"]);
    top.finish(0);
}

#[test]
fn waits_show_as_time_at_any_terminal_size() {
    let known = Workload::known();
    let naps = known.start(NAPS);
    let top = Terminal::top(&["-p", &naps.pid(), "--mode", "wall", "--interval", "0.2"]);
    let screen = top.wait_for("Wall time");
    assert!(screen.contains("s in the last") && !screen.contains("__schedule"), "{screen}");
    top.wait_until(|screen| screen.contains("longest") && screen.contains("main > nap"));
    top.press(&["1"]);
    let screen = top.wait_for("Total time");
    assert!(screen.contains("Self time"), "{screen}");
    top.press(&["3"]);
    top.wait_for("of it off CPU");
    for (width, height) in [("1", "1"), ("12", "6"), ("40", "9"), ("300", "90")] {
        top.ask(&["resize-window", "-x", width, "-y", height]);
        for key in ["?", "x", "1", "End", "Right", "2", "4", "End", "3", "Down", "Down"] {
            top.press(&[key]);
        }
    }
    top.wait_for("[sleeping]");
    top.press(&["q"]);
    top.finish(0);
}

#[test]
fn every_way_out_restores_the_terminal() {
    let known = Workload::known();
    let naps = known.start(NAPS);
    let start = || {
        let top = Terminal::top(&["-p", &naps.pid()]);
        top.wait_for("q quit");
        assert!(!top.is_restored());
        top
    };
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT, Signal::USR1] {
        let top = start();
        top.signal(signal);
        top.finish(0);
    }

    let top = start();
    top.press(&["C-z"]);
    let status = format!("/proc/{}/status", top.pid().as_raw_nonzero());
    let is_stopped = || fs::read_to_string(&status).unwrap().contains("T (stopped)");
    eventually(|| (is_stopped() && top.is_restored()).then_some(())).expect("Ctrl-Z");
    top.signal(Signal::CONT);
    top.wait_for("q quit");
    top.press(&["C-c"]);
    top.finish(0);

    let top = start();
    let command = format!("/proc/{}/exe", top.pid().as_raw_nonzero());
    drop(top);
    eventually(|| fs::read_link(&command).err()).expect("an exit when the terminal closes");

    let top = start();
    top.wait_for("burn");
    drop(naps);
    let left = top.finish(0);
    assert!(left.contains("The targets have exited") && left.contains("#  self"), "{left}");
    assert!(Terminal::top(&["-p", "2147483647"]).finish(1).contains("2147483647"));
}

#[test]
fn a_pipe_gets_a_table_at_each_interval() {
    let known = Workload::known();
    let split = known.start(SPLIT);
    let mut top = profiler();
    top.args(["top", "-p", &split.pid(), "--interval", "0.5"]);
    let mut piped = Running::start(&mut top);
    while !piped.read_line().contains("burn") {}
    while !piped.read_line().contains("% whole") {}

    let mut abandoned = top.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(abandoned.stdout.take());
    let output = abandoned.wait_with_output().unwrap();
    assert!(output.status.success() && !stderr(&output).contains("error"), "{output:?}");

    let text = String::from_utf8(succeed(top.args(["-d", "1.5"])).stdout).unwrap();
    assert!((1..=3).contains(&text.matches("# CPU time").count()), "{text}");
    assert!(shares(&text, "self", "burn")[0] > 80.0 && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_hang_up_ends_a_piped_top_unless_it_is_ignored() {
    let known = Workload::known();
    let naps = known.start(NAPS);
    for (wrapper, last) in [("env", Signal::HUP), ("nohup", Signal::TERM)] {
        let mut command = Command::new(wrapper);
        command.arg(profiler_path()).args(["top", "-p", &naps.pid(), "--interval", "0.1"]);
        let mut top = Running::start(&mut command);
        top.read_line();
        let pid = Pid::from_child(&top.child);
        if last != Signal::HUP {
            kill_process(pid, Signal::HUP).unwrap();
            (0..4).for_each(|_| while !top.read_line().starts_with("# CPU time") {});
        }
        kill_process(pid, last).unwrap();
        assert_eq!(top.child.wait().unwrap().code(), Some(0));
    }
}

#[test]
fn nothing_piles_up_behind_a_blocked_pipe() {
    let known = Workload::known();
    let mut target = Running::start(Command::new("sh").args([
        "-c",
        r#"read -r _; exec "$0" split 3000"#,
        known.path(),
    ]));
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut command = profiler();
    command.args(["top", "-p", &target.pid(), "--interval", "0.1"]).stderr(Stdio::piped());
    let top = command.stdout(writer.try_clone().unwrap()).spawn().unwrap();
    let mut reader = BufReader::new(reader);
    reader.read_line(&mut String::new()).unwrap();
    // This is more than a pipe holds, so it blocks too.
    let filler = std::thread::spawn(move || writer.write_all(&vec![b'\n'; 1 << 20]));
    target.release();
    target.child.wait().unwrap();
    drop(command);

    let text = std::io::read_to_string(reader).unwrap().replace("\n\n", "");
    filler.join().unwrap().unwrap();
    let messages = stderr(&top.wait_with_output().unwrap());
    // A table that held all that came meanwhile would have 3,000 samples.
    let counts = text
        .split(" samples at")
        .filter_map(|it| it.rsplit(' ').next()?.replace(',', "").parse().ok());
    assert!(counts.max().is_none_or(|most: u64| most < 1500), "{text}");
    assert!(messages.contains("updates: the output was blocked"), "{messages}");
}

#[test]
fn nothing_piles_up_behind_a_stalled_terminal() {
    let known = Workload::known();
    let split = known.start(SPLIT);
    let top = Terminal::top(&["-p", &split.pid(), "--interval", "0.1"]);
    top.wait_for("burn");
    let path = top.ask(&["display", "-p", "#{pane_tty}"]);
    let tty =
        rustix::fs::open(path.trim(), OFlags::WRONLY | OFlags::NOCTTY, Mode::empty()).unwrap();
    tcflow(&tty, Action::OOff).unwrap();
    succeed(Command::new(known.path()).args(["split", "1500"]));
    tcflow(&tty, Action::OOn).unwrap();
    top.wait_for("updates: the output was blocked");
    top.press(&["q"]);
    top.finish(0);
}

#[test]
fn bad_flags_are_refused_before_recording() {
    for (args, fix) in [
        (["--interval", "1ms"], "at least 100ms"),
        (["--window", "1d"], "lengthen --interval"),
        (["-o", "out.svg"], "profiler record"),
    ] {
        let output = profiler().arg("top").args(args).output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains(fix), "{output:?}");
    }
    assert!(Terminal::top(&["-o", "-"]).finish(2).contains("give -o a file"));
    assert!(Terminal::top(&["-o", "missing/out.svg"]).finish(1).contains("create it first"));
}
