//! `diff --by time`, and its gate.

use profiler_tests::{Workload, assert_near};

use crate::support::{Folder, number, row, rows};

/// Records `job.c` once for each name, with those milliseconds.
fn recorded(runs: &[(&str, &str)]) -> Folder {
    let (folder, job) = (Folder::new(), Workload::c("job.c", &[]));
    for (name, times) in runs {
        folder.run(&format!("-o {name}.pb.gz -- {} {times}", job.path()));
    }
    folder
}

/// The percentage in the heading's line about the total.
#[track_caller]
fn change_of_total(table: &str) -> f64 {
    number(table.split_once("# total:").expect(table).1.split_once(',').unwrap().0.trim())
}

#[test]
fn a_fix_that_halves_the_time_passes_and_blames_nothing_else() {
    let folder = recorded(&[("old", "400 1200 400"), ("fixed", "400 200 400")]);
    folder.expect("diff old.pb.gz fixed.pb.gz --fail-slower 10", 0, "");
    folder.expect("diff fixed.pb.gz old.pb.gz --fail-slower 10", 3, "compare_rows grew by");

    let table = folder.run("diff old.pb.gz fixed.pb.gz --by time --limit 0");
    assert_near(change_of_total(&table), -50.0, 4.0);
    assert_eq!(rows(&table)[0][4], "compare_rows", "{table}");
    assert_near(number(rows(&table)[0][0]), -50.0, 4.0);
    for unchanged in ["parse", "render"] {
        assert_near(number(row(&table, unchanged)[0]), 0.0, 3.0);
    }

    let by_share = folder.run("diff old.pb.gz fixed.pb.gz");
    assert_near(number(row(&by_share, "parse")[0]), 20.0, 4.0);
    assert_near(change_of_total(&by_share), -50.0, 4.0);
    assert!(by_share.contains("--by time"), "{by_share}");
}

#[test]
fn two_runs_of_one_build_pass_and_a_uniform_slowdown_fails() {
    let usual = "300 400 300";
    let folder = recorded(&[("old", usual), ("again", usual), ("slow", "600 800 600")]);
    folder.expect("diff old.pb.gz again.pb.gz --fail-slower 10", 0, "");
    folder.expect("diff again.pb.gz old.pb.gz --fail-slower 10", 0, "");
    folder.expect("diff old.pb.gz slow.pb.gz --fail-slower 10", 3, "the total grew by");
    folder.expect("diff old.pb.gz slow.pb.gz --fail-slower 150", 0, "");
    folder.expect("diff old.pb.gz slow.pb.gz --fail-above 10", 0, "");
    assert_near(change_of_total(&folder.run("diff old.pb.gz slow.pb.gz")), 100.0, 12.0);

    folder.shell("mkdir runs; cp old.pb.gz again.pb.gz runs");
    assert_near(change_of_total(&folder.run("diff runs slow.pb.gz")), 100.0, 12.0);
}

#[test]
fn timed_recordings_are_compared_per_second() {
    let (folder, known) = (Folder::new(), Workload::known());
    let naps = known.start(&["wall", "600000"]);
    for seconds in [1, 2] {
        folder.run(&format!("-p {} --mode wall -d {seconds} -o {seconds}.pb.gz", naps.pid()));
    }
    let table = folder.run("diff 1.pb.gz 2.pb.gz --by time");
    assert!(table.contains("per second"), "{table}");
    assert_near(change_of_total(&table), 0.0, 5.0);
    assert_near(change_of_total(&folder.run("diff 1.pb.gz 2.pb.gz --per run")), 100.0, 15.0);
}

#[test]
fn one_function_can_trip_the_gate_but_noise_cannot() {
    let folder = Folder::new();
    folder.write("before", "main;a 5000\nmain;b 5000\n");
    folder.write("traded", "main;a 7000\nmain;b 3000\n");
    folder.write("few", "main;a 5\nmain;b 5\n");
    folder.write("few-more", "main;a 8\nmain;b 6\n");
    folder.expect("diff before traded --fail-slower 10", 3, "a grew by 20.0% of the earlier total");
    folder.expect("diff before traded --fail-slower 20", 0, "");
    folder.expect("diff few few-more --fail-slower 10", 0, "");
    folder.expect("diff before traded --fail-slower=-1", 2, "a percentage of 0 or more");
    folder.expect("diff before traded --per second", 1, "needs the length of both recordings");
}
