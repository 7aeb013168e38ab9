//! Time: a recording's slices, spans of the agent's folder, and its wall time read in two ways.

use std::collections::BTreeSet;
use std::process::Command;

use profiler_tests::{Running, Workload, assert_near, stderr, succeed};

use crate::support::{Folder, number, row, rows};

/// The agent's windows of a running process, in `agent/`. Returns their names, oldest first.
fn record_windows(folder: &Folder, target: &Running, flags: &str) -> Vec<String> {
    folder.run(&format!("agent -p {} -F 499 --dir agent {flags}", target.pid()));
    folder.shell("ls agent/*").lines().map(str::to_owned).collect()
}

/// The time in a window's name, as `2030-01-31T12:00:00.000Z`, with `later` added by `date`.
fn start_of(folder: &Folder, name: &str, later: &str) -> String {
    let time = &name["agent/".len()..];
    let time = format!("{}:{}:{}", &time[..13], &time[13..15], &time[15..22]);
    folder.shell(&format!("date -u -d '{time} {later}' +%FT%T.%3NZ")).trim().to_owned()
}

#[test]
fn a_command_of_two_seconds_has_a_hundred_slices() {
    let (folder, known) = (Folder::new(), Workload::known());
    for (flags, work) in [("", "split 2000"), ("--mode wall", "wall 2000"), ("-d 60", "split 4200")]
    {
        folder.run(&format!("{flags} -o out.pb.gz -- {} {work}", known.path()));
        let raw = folder.shell("go tool pprof -raw out.pb.gz");
        let ends: BTreeSet<_> =
            raw.split("slice_end:[").skip(1).map(|rest| rest.split_once(']').unwrap().0).collect();
        assert!((100..=256).contains(&ends.len()), "{flags}: {} slices", ends.len());
    }
}

#[test]
fn a_short_span_holds_what_ran_then() {
    let (folder, known) = (Folder::new(), Workload::known());
    let script = format!("{} split 300; sleep 0.5; {} split 300", known.path(), known.copy_as("b"));
    succeed(folder.command("-o out.pb.gz -- sh -c").arg(script));
    let early = folder.folded("out.pb.gz --since +100ms --until +250ms");
    assert!((20..=175).contains(&early.total()), "{early}");
    early.assert_at_least(99.0, "known");
}

#[test]
fn a_span_inside_one_slice_shows_that_slice_and_says_so() {
    let (folder, known) = (Folder::new(), Workload::known());
    let windows =
        record_windows(&folder, &known.start(&["split", "600000"]), "--interval 1 -d 2.5");
    let [since, until] = ["0.1 sec", "0.2 sec"].map(|later| start_of(&folder, &windows[1], later));
    let span = format!("agent --since {since} --until {until}");
    assert_eq!(folder.folded(&span).stacks, folder.folded(&windows[1]).stacks);
    folder.expect(&format!("report {span}"), 0, "this shows the slices that overlap it: ");
    folder.expect("report agent --since 2h --until 1h", 0, "the input runs from 20");
}

#[test]
fn a_span_opens_only_its_files_whatever_their_modification_times() {
    let (folder, known) = (Folder::new(), Workload::known());
    let target = known.start(&["split", "600000"]);
    let windows = record_windows(&folder, &target, "--interval 0.4 -d 3");
    let [since, until] = [2, 4].map(|index| start_of(&folder, &windows[index], "0.05 sec"));
    let expected = folder.folded(&windows[2..4].join(" ")).stacks;
    for unreadable in windows[..2].iter().chain(&windows[5..]) {
        folder.write(unreadable, "\0");
    }
    folder.expect("report agent", 1, "cannot read agent/");
    for modified in ["2001-01-01", "2101-01-01"] {
        folder.shell(&format!("touch -d {modified} agent/*"));
        assert_eq!(
            folder.folded(&format!("agent --since {since} --until {until}")).stacks,
            expected
        );
    }

    // A window that was renamed, to keep it, says its time only inside.
    folder.shell(&format!("mv {} agent/kept.pb.gz", windows[3]));
    assert_eq!(folder.folded(&format!("agent --since {since} --until {until}")).stacks, expected);
}

#[test]
fn a_time_with_no_zone_is_local() {
    let (folder, known) = (Folder::new(), Workload::known());
    let windows =
        record_windows(&folder, &known.start(&["split", "600000"]), "--interval 0.5 -d 2");
    let (start, zone) = (start_of(&folder, &windows[2], ""), "IST-5:30");
    let report = |since: &str| {
        let mut command = folder.command("report agent --format folded --since");
        let output = succeed(command.arg(since).env("TZ", zone));
        assert!(stderr(&output).contains(" IST"), "{}", stderr(&output));
        output.stdout
    };
    let local = |format| folder.shell(&format!("TZ={zone} date -d {start} '+{format}'"));
    let expected = folder.run(&format!("report --format folded {}", windows[2..].join(" ")));
    for format in ["%T.%3N", "%F %T.%3N", "%FT%T.%3N"] {
        assert_eq!(report(&local(format)), expected.as_bytes(), "{format}");
    }
    assert_eq!(report(&local("%F %H:%M")), report(&local("%H:%M:00")));
    folder.expect("report agent --since 01/02/2025", 2, "2025-03-01 06:31");
}

#[test]
fn an_agent_in_wall_mode_answers_what_was_busy_and_what_was_stuck() {
    let (folder, known) = (Folder::new(), Workload::known());
    record_windows(&folder, &known.start(&["wall", "600000"]), "--mode wall --interval 0.5 -d 2");
    let [wall, busy, waits] =
        ["wall", "cpu", "off-cpu"].map(|mode| folder.folded(&format!("agent --mode {mode}")));
    busy.assert_at_least(90.0, "compute");
    assert_eq!(busy.with("[sleeping]").total(), 0);
    assert_eq!(waits.with("stuck").total(), wall.with("stuck").total());
    assert_near(wall.percent("stuck"), 50.0, 3.0);
    assert_near((busy.total() + waits.total()) as f64, wall.total() as f64, 100.0);
    assert!(folder.run("report agent --mode cpu").starts_with("# CPU time"));
    assert!(rows(&folder.run("report agent --mode off-cpu --sort wait"))[0].contains(&"stuck"));

    Folder::with_fixture().expect("report v1.pb.gz --mode off-cpu", 1, "only a recording in wall");
}

#[test]
fn a_folder_is_compared_with_itself() {
    let (folder, service) = (Folder::new(), Workload::c("service.c", &[]));
    for version in ["old", "new"] {
        let target = Running::start(Command::new(service.path()).args([version, "600000"]));
        record_windows(&folder, &target, "--interval 0.5 -d 2");
        folder.shell(&format!("date -u +%FT%T.%3NZ >{version}-ended"));
    }
    let release = folder.read("old-ended");
    let spans = format!("--before ..{0} --after {0}..", release.trim());
    let table = folder.run(&format!("diff agent {spans}"));
    assert_near(number(row(&table, "scan_table")[0]), 40.0, 10.0);
    assert!(table.contains("per second"), "{table}");
    folder.expect("diff agent --before 2h..1h --after 1h..", 1, "has no samples");
    folder.expect("diff agent --before 2h..1h", 2, "give both --before and --after");
    folder.expect("diff agent --before 2h --after 1h..", 2, "expected SINCE..UNTIL");
}
