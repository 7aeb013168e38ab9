//! The table, the filters and merging.

use profiler_tests::assert_near;

use crate::support::{Folder, number, row, rows};

const STACKS: &str = "\
db;main;walk;walk;walk 40
db;main;walk;compare 30
db;[truncated: too deep];walk 10
web;main;parse;read_[k] 15
[lost: count map full] 5
";

#[test]
fn the_table_counts_recursion_once_and_looks_past_markers() {
    let table = Folder::with_folded(STACKS).run("report in.folded");
    let hottest = [
        ["50.00%", "80.00%", "50", "walk"],
        ["30.00%", "30.00%", "30", "compare"],
        ["15.00%", "15.00%", "15", "read"],
    ];
    assert_eq!(rows(&table)[..3], hottest);
    assert_eq!(row(&table, "[lost:")[..2], ["5.00%", "5.00%"]);
    assert_eq!(row(&table, "[truncated:")[..2], ["0.00%", "10.00%"]);
}

#[test]
fn a_wait_belongs_to_the_function_that_waited() {
    let table =
        Folder::with_folded("app;nap;[sleeping] 3000\napp;work 1000\n").run("report in.folded");
    assert_eq!(rows(&table)[0], ["75.00%", "75.00%", "0", "nap", "3.00", "ms", "3.00", "ms"]);
}

#[test]
fn self_shares_add_up_to_100_with_any_limit() {
    let folder =
        Folder::with_folded((0..700).map(|n| format!("main;f{n} 1\n")).collect::<String>());
    for (limit, lines, last) in
        [("", 51, "[651"), ("--limit 3", 4, "[698"), ("--limit 0", 701, "main")]
    {
        let table = folder.run(&format!("report in.folded {limit}"));
        let rows = rows(&table);
        assert_eq!((rows.len(), rows[lines - 1][3]), (lines, last));
        assert_near(rows.iter().map(|row| number(row[0])).sum(), 100.0, 1e-6);
        assert_eq!(rows.iter().map(|row| number(row[2])).sum::<f64>(), 700.0);
    }
}

#[test]
fn filters_keep_whole_stacks() {
    let folder = Folder::with_folded(STACKS);
    for (filter, total) in [
        ("--focus ^wa", 80),
        ("--focus compare --focus ^read$", 45),
        ("--ignore walk", 20),
        ("--focus walk --ignore comp|truncated", 40),
        ("--comm web", 15),
        ("--comm web,db --focus main", 85),
    ] {
        assert_eq!(folder.folded(&format!("in.folded {filter}")).total(), total, "{filter}");
    }
    folder.expect("report in.folded --focus nothing", 0, "no samples match");
    folder.expect("report in.folded --focus (", 2, "unclosed group");
    folder.expect("report in.folded --pid 1", 1, "holds no pids");
    folder.expect("report in.folded --since 5m", 1, "holds no times");
}

#[test]
fn rows_can_be_files_or_processes() {
    let folder = Folder::with_fixture();
    let all = folder.folded("v1.pb.gz");
    let by_comm = folder.run("report v1.pb.gz --sort comm");
    let by_file = folder.run("report v1.pb.gz --sort file");
    let known = all.with("known").total();
    assert_eq!(row(&by_comm, "known")[2], known.to_string());
    let in_kernel = all.filter(|frames| frames.last().unwrap().ends_with("_[k]"));
    assert_eq!(row(&by_file, "[kernel]")[2], in_kernel.total().to_string());
    assert_eq!(row(&folder.run("report v1.pb.gz"), "scan_table")[4], "service");

    let by_pid = folder.run("report v1.pb.gz --sort pid");
    let pid = rows(&by_pid).iter().find_map(|row| row[3].strip_prefix("known-")).unwrap();
    let alone = folder.folded(&format!("v1.pb.gz --pid {pid} --group-by pid"));
    assert_eq!((alone.total(), alone.with(&format!("known-{pid}")).total()), (known, known));
    assert_eq!(folder.folded("v1.pb.gz --comm known").total(), known);
}

/// In the fixture, `known` runs for more than the first second, and `service` after it.
#[test]
fn adjoining_spans_share_out_the_samples() {
    let folder = Folder::with_fixture();
    let total = folder.folded("v1.pb.gz").total();
    let (early, late) =
        (folder.folded("v1.pb.gz --until +1s"), folder.folded("v1.pb.gz --since +1s"));
    assert_eq!(early.total() + late.total(), total);
    assert!(early.total() > 0 && early.with("service").total() == 0);
    assert!(late.with("service").total() > 0);

    assert_eq!(folder.folded("v1.pb.gz --since 2001-01-01T00:00:00Z").total(), total);
    folder.expect("report v1.pb.gz --until 2001-01-01T00:00:00Z", 0, "no samples match");
    folder.expect("report v1.pb.gz --since 5m --until 15m", 2, "--since must be earlier");
    folder.expect("report v1.pb.gz --since 5", 2, "+5s for that long after the start");
}

#[test]
fn a_folder_is_the_sum_of_its_profiles() {
    let folder = Folder::with_fixture();
    folder.shell("mkdir d empty; cp v1.pb.gz d/a.pb.gz; cp v1.pb.gz d/b.pprof; echo x | tee d/.c.pb.gz >d/notes");
    let once = folder.folded("v1.pb.gz").stacks;
    let twice: Vec<_> = once.into_iter().map(|(stack, count)| (stack, 2 * count)).collect();
    assert_eq!(folder.folded("d").stacks, twice);
    assert_eq!(folder.folded("v1.pb.gz d/a.pb.gz").stacks, twice);
    folder.expect("report empty", 1, "the folder has no file that ends in .pb.gz");
}
