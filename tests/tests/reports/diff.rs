//! `profiler diff`.

use profiler_tests::{Workload, assert_near};

use crate::support::{Folder, boxes, number, row, rows};

fn folder(before: &str, after: &str) -> Folder {
    let folder = Folder::new();
    folder.write("before", before);
    folder.write("after", after);
    folder
}

fn shifted() -> Folder {
    folder(
        "main;parse 2000\nmain;query;scan 2000\nmain;log 1000\n",
        "main;parse 4020\nmain;query;scan 5980\n",
    )
}

#[test]
fn the_table_compares_shares_and_marks_noise() {
    let table = shifted().run("diff before after");
    assert_eq!(rows(&table)[0], ["-20.00", "20.00%", "0.00%", "-20.00", "log"]);
    assert_eq!(row(&table, "scan"), ["+19.80", "40.00%", "59.80%", "+19.80", "scan"]);
    assert_eq!(row(&table, "query"), ["+19.80", "40.00%", "59.80%", "0.00", "query"]);
    assert_eq!(row(&table, "parse")[0], "+0.20~");
}

#[test]
fn the_function_where_the_change_is_comes_before_its_callers() {
    let folder =
        folder("main;a;b;c;hot 2000\nmain;rest 8000\n", "main;a;b;c;hot 6000\nmain;rest 8000\n");
    let table = folder.run("diff before after --by time --limit 0");
    let (own_changes, _) = table.split_once("# These only pass on").expect(&table);
    let names: Vec<_> = rows(own_changes).iter().map(|row| row[4]).collect();
    assert_eq!(names, ["hot", "rest"]);
    folder.expect("diff before after --fail-slower 10", 3, "hot grew by 40.0%");
}

#[test]
fn our_file_with_two_counts_is_a_pair() {
    let folder = shifted();
    let table = folder.run("diff before after -o pair.folded -o -");
    assert_eq!(rows(&folder.run("diff pair.folded")), rows(&table));
    assert_eq!(rows(&folder.shell("cat pair.folded | $PROFILER diff -")), rows(&table));
    folder.expect("report pair.folded", 1, "it is a pair of profiles; give it alone to");
    folder.expect("diff before", 1, "it holds one profile; give a second one");
}

#[test]
fn the_gate_needs_a_rise_that_is_both_large_and_real() {
    let large = shifted();
    large.expect("diff before after --fail-above 19", 3, "query rose by 19.80 points");
    large.expect("diff before after --fail-above 19.8", 0, "");
    large.expect("diff before before --fail-above 0", 0, "");
    large.expect("diff before after --fail-above 5 --ignore scan|log", 0, "");
    large.expect("diff before after --fail-above nan", 2, "percentage points");
    large.expect("diff before after -o out.pb.gz", 2, "diff writes text");

    let few_samples = folder("main;a 8\nmain;b 12\n", "main;a 12\nmain;b 8\n");
    few_samples.expect("diff before after --fail-above 1", 0, "");
    folder("main 5\n", "").expect("diff before after --fail-above 1", 1, "after has no samples");
}

#[test]
fn chance_alone_rarely_trips_the_gate_among_many_functions() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = || {
        let mut counts = [0; 200];
        (0..5000).for_each(|_| counts[random.usize(..200)] += 1);
        counts
            .iter()
            .enumerate()
            .map(|(n, count)| format!("main;f{n} {count}\n"))
            .collect::<String>()
    };
    let mut trips = || {
        let folder = folder(&draw(), &draw());
        !folder.command("diff before after --fail-above 0").output().unwrap().status.success()
    };
    assert!((0..40).filter(|_| trips()).count() <= 2);
}

#[test]
fn the_graph_shows_what_grew_and_what_vanished() {
    let folder = shifted();
    folder.shell(
        "$PROFILER diff before after -o out.svg -o out.folded; xmllint --noout --nonet out.svg",
    );
    let svg = folder.read("out.svg");
    let [log, scan, parse] = ["log", "scan", "parse"].map(|name| boxes(&svg, name).remove(0));
    assert_eq!(log.title, "log (20.00% → 0.00%, -20.00 points, gone)");
    assert_near(log.percent, 10.0, 0.001);
    assert!(log.warmth() < -50 && scan.warmth() > 50 && parse.warmth().abs() < 10);
    assert!(folder.read("out.folded").starts_with("main;log 1000 0\nmain;parse 2000 4020\n"));
}

#[test]
fn a_regression_shows_across_rates_names_and_lines() {
    let (folder, service) = (Folder::new(), Workload::c("service.c", &["-g"]));
    let renamed = service.copy_as("service-2");
    folder.run(&format!("-F 1999 --group-by pid -o old.pb.gz -- {} old 1000", service.path()));
    folder.run(&format!("-F 3989 --lines -o new.pb.gz -- {renamed} new 700"));

    let table = folder.run("diff old.pb.gz new.pb.gz -o - -o out.svg --limit 10000");
    for (name, points) in [("scan_table", 40.0), ("log_request", -15.0), ("parse", 0.0)] {
        assert_near(number(row(&table, name)[0]), points, 7.0);
    }
    assert_eq!(
        boxes(&folder.read("out.svg"), "handle_request")
            .iter()
            .filter(|it| it.percent > 80.0)
            .count(),
        1
    );
    folder.expect("diff old.pb.gz new.pb.gz --fail-above 25", 3, "scan_table rose");
    folder.expect("diff old.pb.gz new.pb.gz --fail-above 55", 0, "");
}

#[test]
fn unnamed_code_that_moved_in_a_rebuild_is_no_change() {
    let folder = Folder::new();
    for (name, alignment) in [("old", "-falign-functions=16"), ("new", "-falign-functions=512")] {
        let stripped = Workload::c("service.c", &["-s", alignment]);
        folder.run(&format!("-o {name}.pb.gz -- {} old 300", stripped.path()));
    }
    assert!(folder.folded("new.pb.gz").mentioning("service+0x").total() > 0);
    let table = folder.run("diff old.pb.gz new.pb.gz --fail-above 20 --limit 10000");
    assert!(number(row(&table, "[service]")[2]) > 80.0, "{table}");
}
