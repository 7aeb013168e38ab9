//! The other tables of `report`, and the filters that a recording has too.

use profiler_tests::Workload;

use crate::support::{Folder, number, row, rows};

const STACKS: &str = "\
app;main;load;copy 30
app;main;save;copy;fault_[k] 10
app;main;save;save;copy 20
app;main;save 25
app;main;think 15
";

#[test]
fn rows_can_be_sorted_by_total() {
    let table = Folder::with_folded(STACKS).run("report in.folded --sort total");
    let names: Vec<_> = rows(&table).iter().map(|row| row[3]).collect();
    assert_eq!(names, ["app", "main", "copy", "save", "load", "think", "fault"]);
}

#[test]
fn callers_and_callees_have_their_shares() {
    let folder = Folder::with_folded(STACKS);
    let table = folder.run("report in.folded --callers ^copy$");
    let lines: Vec<_> = rows(&table).iter().map(|row| row.join(" ")).collect();
    assert_eq!(
        lines,
        [
            "30.00% 50.00% 30 samples caller load",
            "30.00% 50.00% 30 samples caller save",
            "60.00% 100.00% 60 samples total copy",
            "50.00% 83.33% 50 samples self copy",
            "10.00% 16.67% 10 samples callee fault",
        ]
    );
    assert_eq!(row(&folder.run("report in.folded --callers save"), "total")[0], "55.00%");
    assert!(folder.run("report in.folded --callers nothing").contains("No function matches"));
}

#[test]
fn either_half_of_the_stacks_keeps_every_sample() {
    let folder = Folder::with_fixture();
    let [both, user, kernel] =
        ["both", "user", "kernel"].map(|half| folder.folded(&format!("v1.pb.gz --stacks {half}")));
    let in_kernel = both.mentioning("_[k]").total();
    assert!(in_kernel > 0);
    assert_eq!([user.total(), kernel.total()], [both.total(); 2]);
    assert_eq!(user.mentioning("_[k]").total(), 0);
    assert_eq!(user.with("main").total(), both.with("main").total());
    assert_eq!(kernel.with("main").total(), 0);
    assert_eq!(kernel.with("[user]").total(), both.total() - in_kernel);
}

#[test]
fn each_thread_has_a_row_and_can_be_chosen() {
    let (folder, lifetimes) = (Folder::new(), Workload::c("lifetimes.c", &[]));
    let mut pair = lifetimes.start(&["pair"]);
    let (second, pid) = (pair.read_line(), pair.pid());
    folder.run(&format!("-p {pid} -d 1 -o pair.pb.gz"));
    let (all, alone) =
        (folder.folded("pair.pb.gz"), folder.folded(&format!("pair.pb.gz --tid {second}")));
    alone.assert_at_least(99.0, "second");
    assert_eq!(alone.with("second").total(), all.with("second").total());

    let table = folder.run("report pair.pb.gz --sort thread");
    let thread = rows(&table).into_iter().find(|row| row[3].ends_with(&format!("-{second}")));
    let thread = thread.expect(&table);
    assert_eq!([thread[2], thread[4]], [alone.total().to_string(), format!("lifetimes-{pid}")]);
}

#[test]
fn a_waiting_mode_leads_with_its_waits_and_blames_no_scheduler() {
    let (folder, known) = (Folder::new(), Workload::known());
    folder.run(&format!("--mode off-cpu -o waits.pb.gz -- {} wall 800", known.path()));
    let table = folder.run("report waits.pb.gz --limit 0");
    let (waits, _) = table.split_once("#  self").expect(&table);
    let nap = waits.lines().find(|line| line.contains("nap") && line.ends_with("[sleeping]"));
    assert_eq!(nap.expect(&table).split_whitespace().nth(1), Some("20"));

    assert!(rows(&table)[..2].iter().all(|row| number(row[0]) > 10.0), "{table}");
    assert!(number(row(&table, "__schedule")[0]) < 5.0, "{table}");
    let [.., total_time, unit] = row(&table, "nap")[..] else { panic!("{table}") };
    assert!(unit == "s" || (unit == "ms" && number(total_time) >= 600.0), "{table}");
}
