//! Wakers, locks and idle waits. [`Folder::with_calls`] says what the saved profile holds.

use crate::support::{Folder, boxes, row, rows};

/// `main` and `update` are on both sides of the wait, and `flush` is only the waker's.
const WOKEN: &str = "\
app;main;update;lock;[sleeping];[woken by app];main_[w];flush_[w];update_[w] 6000
app;main;read;[disk wait];[woken by interrupt];end_io_[w] 1000
app;main;spin 2000
app;main;spin;[stolen] 1000
";

#[test]
fn a_wakers_frames_are_not_the_targets_time() {
    let folder = Folder::with_folded(WOKEN);
    let table = folder.run("report in.folded");
    assert!(table.starts_with("# Wall time"), "{table}");
    assert_eq!(row(&table, "lock")[..2], ["60.00%", "60.00%"]);
    assert_eq!(row(&table, "update")[..2], ["0.00%", "60.00%"]);
    for args in [
        "report in.folded --sort function",
        "report in.folded --sort file",
        "report in.folded --format speedscope",
        "report in.folded --format folded --focus flush",
        "diff in.folded in.folded",
        "diff in.folded in.folded --format svg",
    ] {
        let output = folder.run(args);
        assert!(!output.contains("flush") && !output.contains("end_io"), "{args}: {output}");
    }
    assert_eq!(folder.folded("in.folded --ignore flush").total(), 10_000);
    assert_eq!(folder.folded("in.folded --focus woken.by.app").total(), 6000);
}

#[test]
fn wakers_and_stolen_time_have_their_own_colours() {
    let svg = Folder::with_folded(WOKEN).run("report in.folded --format svg");
    let [red, green, blue] = boxes(&svg, "flush")[0].colour;
    assert!(red > blue && blue > green);
    assert!(boxes(&svg, "lock")[0].warmth() < 0, "a wait with a waker is still off the CPU");
    assert_ne!(
        boxes(&svg, "[stolen]")[0].warmth().signum(),
        boxes(&svg, "[sleeping]")[0].warmth().signum()
    );
    assert!(svg.contains(">waker<") && svg.contains(">stolen<"));
}

#[test]
fn mixed_hides_a_wakers_interpreter() {
    let stack = "app;read;[sleeping];[woken by py];pay (a/b.py)_[w];_PyEval_Eval_[w];write_[w] 5\n";
    let folder = Folder::with_folded(stack);
    folder.run("report in.folded -o saved.pb.gz");
    assert_eq!(folder.run("report saved.pb.gz --format folded"), stack);
    let mixed = folder.run("report saved.pb.gz --format folded --frames mixed");
    assert_eq!(mixed, stack.replace("_PyEval_Eval_[w];", ""));
}

#[test]
fn each_lock_has_one_row_with_its_main_waker() {
    let table = Folder::with_calls().run("report v2.pb.gz --sort lock");
    let lines: Vec<_> = rows(&table).iter().map(|row| row.join(" ")).collect();
    assert_eq!(
        lines,
        [
            "5 200 ms 40.0 ms 40.0 ms queue_lock 80% [woken by app] in main > flush > pthread_mutex_unlock",
            "99 297 ms 3.00 ms 3.00 ms jobs_ready (idle)",
        ]
    );
    let none = Folder::with_fixture().run("report v1.pb.gz --sort lock");
    assert!(none.contains("record with --mode lock"), "{none}");
}

#[test]
fn contention_comes_before_idle_waits_and_little_stolen_time_has_no_row() {
    let table = Folder::with_calls().run("report v2.pb.gz --sort wait");
    let waits = rows(&table);
    let order = ["hang", "pthread_mutex_lock", "load", "(idle)"];
    assert_eq!(waits.len(), order.len(), "{table}");
    assert!(waits.iter().zip(order).all(|(row, name)| row.contains(&name)), "{table}");
    assert!(table.contains("[disk wait]  100% [woken by interrupt]"), "{table}");
    let table = Folder::with_folded(WOKEN).run("report in.folded --sort wait");
    assert_eq!(row(&table, "[stolen]")[..5], ["0", "1.00", "ms", "-", "-"]);
}

#[test]
fn hiding_idle_waits_drops_nothing_else() {
    let folder = Folder::with_calls();
    let [all, busy] = ["", "--hide-idle"].map(|flag| folder.folded(&format!("v2.pb.gz {flag}")));
    assert_eq!(busy.with("pthread_cond_wait").total(), 0);
    assert_eq!(busy.total(), all.total() - 297_000);
    assert!(!folder.run("diff v2.pb.gz v2.pb.gz --hide-idle").contains("pthread_cond_wait"));
}
