//! The lengths of calls, and `--slower-than`. [`Folder::with_calls`] says what the profile holds.

use profiler_tests::assert_near;

use crate::support::{Folder, number, row};

/// The words of a call's line above the table, without the `#`.
fn figures<'a>(table: &'a str, call: &str) -> Vec<&'a str> {
    let line = table.lines().find(|line| line.starts_with('#') && line.ends_with(call));
    line.unwrap_or_else(|| panic!("no {call} in\n{table}")).split_whitespace().skip(1).collect()
}

#[test]
fn the_table_starts_with_each_calls_figures() {
    let table = Folder::with_calls().run("report v2.pb.gz");
    let work = figures(&table, "work");
    assert_eq!([work[0], work[2], work[6]], ["500", "µs", "µs"]);
    for percentile in [1, 3, 5] {
        assert_near(number(work[percentile]), 1000.0, 32.0);
    }
    assert_eq!(work[7..], ["100", "ms", "995", "ms", "work"]);
    assert!(table.contains("█·····") && table.contains("1 still running, for 2.00 s"), "{table}");
}

#[test]
fn a_length_keeps_the_calls_that_slow_with_both_halves() {
    let folder = Folder::with_calls();
    for length in ["50ms", "100ms"] {
        let slow = folder.folded(&format!("v2.pb.gz --slower-than {length}"));
        let times =
            ["parse", "compress", "pthread_mutex_lock", "hang"].map(|it| slow.with(it).total());
        assert_eq!(times, [5_000, 295_000, 200_000, 2_000_000]);
        assert_eq!(slow.total(), 2_500_000);
    }
    assert_eq!(folder.folded("v2.pb.gz --slower-than 107ms").total(), 2_000_000);
    folder.expect("report v2.pb.gz --slower-than 1h", 0, "no samples match the filters");
    assert_eq!(figures(&folder.run("report v2.pb.gz --slower-than 1h"), "work")[0], "500");
}

#[test]
fn each_name_has_its_own_percentile() {
    let slow = Folder::with_calls().folded("v2.pb.gz --slower-than p99");
    let times = ["work", "load", "pthread_cond_wait"].map(|it| slow.with(it).total());
    assert_eq!(times, [500_000, 20_000, 0]);
}

#[test]
fn merging_adds_the_calls_up_and_counts_a_running_one_once() {
    let folder = Folder::with_calls();
    folder.run("report v2.pb.gz v2.pb.gz -o twice.pb.gz");
    let table = folder.run("report twice.pb.gz");
    assert_eq!([figures(&table, "work")[0], figures(&table, "fetch")[0]], ["1,000", "200"]);
    assert!(table.contains(" 1 still running"), "{table}");
    assert_eq!(folder.folded("twice.pb.gz --slower-than p99").with("work").total(), 1_000_000);
}

#[test]
fn diff_filters_both_sides() {
    let folder = Folder::with_calls();
    folder.run("report v2.pb.gz --ignore hang -o after.pb.gz");
    let table = folder.run("diff v2.pb.gz after.pb.gz --slower-than 50ms");
    assert_eq!(row(&table, "compress")[1..3], ["11.80%", "59.00%"]);
}

#[test]
fn a_threshold_that_cannot_work_is_refused() {
    let folder = Folder::with_fixture();
    folder.expect("report v1.pb.gz --slower-than 1ms", 1, "it holds no calls; record with --call");
    folder.expect("report v1.pb.gz --slower-than 5", 2, "needs a unit");
    for value in ["p101", "p", "pnan", "slow", "0"] {
        folder.expect(&format!("report v1.pb.gz --slower-than {value}"), 2, "such as p99");
    }
    folder.expect("record --slower-than 1ms -- true", 2, "--call");
}
