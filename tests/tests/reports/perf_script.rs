//! What `perf script` prints, against what `perf report` makes of the same recording.

use std::collections::BTreeMap;

use profiler_tests::{Workload, assert_near};

use crate::support::{Folder, number, row, rows};

/// Leaves `perf.data` of `known split`, whose name has a space and a number in it.
fn recorded(flags: &str) -> (Folder, Workload) {
    let (folder, known) =
        (Folder::new(), Workload::c("known.c", &["-g", "-fno-omit-frame-pointer"]));
    let program = known.copy_as("web worker 2");
    folder.shell(&format!("perf record -q -N -o perf.data {flags} -- '{program}' split 500"));
    (folder, known)
}

/// The samples in each named function's own code.
fn perf_report(folder: &Folder) -> BTreeMap<String, u64> {
    let table = folder.shell("perf report --stdio --no-children -g none -F sample,sym 2>/dev/null");
    let mut samples = BTreeMap::new();
    for row in rows(&table).iter().filter(|row| !row.is_empty()) {
        *samples.entry(row[2].to_owned()).or_default() += row[0].parse::<u64>().unwrap();
    }
    samples
}

#[test]
fn every_function_has_the_samples_that_perf_report_gives_it() {
    for flags in ["", "-g", "--call-graph dwarf,2048"] {
        let (folder, _known) = recorded(&format!("-e cpu-clock -F 1999 {flags}"));
        let theirs = perf_report(&folder);
        let total = theirs.values().sum::<u64>();
        assert!(theirs["burn"] > 500, "{theirs:?}");
        for fields in ["", "--header", "-F +pid", "--ns -F -period", "--show-task-events"] {
            folder.shell(&format!("perf script --no-inline {fields} >perf.txt"));
            assert_eq!(folder.folded("perf.txt").total(), total, "{flags}, {fields}");
            let table = folder.run("report perf.txt --limit 0");
            for (name, &samples) in theirs.iter().filter(|(name, _)| !name.starts_with("0x")) {
                let own =
                    rows(&table).into_iter().filter(|row| row[3] == name).map(|it| number(it[2]));
                assert_eq!(own.sum::<f64>(), samples as f64, "{flags}, {fields}: {name}\n{table}");
            }
        }
    }
}

#[test]
fn callers_names_times_and_lines_are_kept() {
    let (folder, _known) = recorded("-e cpu-clock -F 1999 -g");
    let table = folder.shell("perf script | $PROFILER report -");
    assert!(table.starts_with("# CPU time") && table.contains(" at 1,999 Hz"), "{table}");
    let theirs = folder.shell("perf report --stdio --children -g none -s sym 2>/dev/null");
    for caller in ["sixty", "thirty", "ten"] {
        assert_near(number(row(&table, caller)[1]), number(row(&theirs, caller)[0]), 0.02);
    }

    folder.shell("perf script -F +srcline >perf.txt");
    let [all, early, late] =
        ["", "--until +0.2", "--since +0.2"].map(|it| folder.folded(&format!("perf.txt {it}")));
    all.assert_at_least(90.0, "web worker_2;*;main;*;burn");
    assert!(early.total() > 0 && late.total() > 0);
    assert_eq!(early.total() + late.total(), all.total());
    assert!(folder.folded("perf.txt --lines").mentioning("burn (known.c:").total() > 500);
}

#[test]
fn events_are_never_added_together() {
    let events = ["cpu-clock/period=1000000/", "page-faults/period=1/"];
    let (folder, _known) = recorded(&format!("-g -e {}", events.join(",")));
    folder.shell("perf script >perf.txt");
    for (event, title) in events.into_iter().zip(["# CPU time", "# page-faults"]) {
        let (args, text) = (format!("perf.txt --sample-type {event}"), folder.read("perf.txt"));
        assert_eq!(folder.folded(&args).total(), text.matches(event).count() as u64);
        assert!(folder.run(&format!("report {args}")).starts_with(title));
    }
    folder.expect("report perf.txt", 0, "--sample-type chooses from its other events");
    folder.expect("report perf.txt --sample-type cycles", 1, "choose from cpu-clock");
}

#[test]
fn a_stack_past_the_limit_is_refused() {
    let folder = Folder::new();
    folder.write("deep", "app 1 1.0: 1 cycles:\n".to_owned() + &"\t10 f (/app)\n".repeat(32_769));
    folder.expect("report deep", 1, "line 32770: a stack is deeper than the limit of 32,768");
}
