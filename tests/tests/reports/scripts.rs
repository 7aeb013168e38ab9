//! Script frames in saved profiles, and `--frames`.

use profiler_tests::Workload;

use crate::support::{Folder, boxes, row, rows};

/// Python calls C, which calls Python. The last stack has no script frame.
const ALL: &str = "\
app;main;Py_RunMain;<module> (shop/app.py)_[j];_PyEval_EvalFrameDefault;Till.tally (shop/till.py:9)_[j];python3.11+0x1a 50
app;main;Py_RunMain;<module> (shop/app.py)_[j];qsort;PyObject_Call;key (django/core/sort.py)_[j];libpython3.so+0x2b 30
app;main;Py_RunMain;<module> (shop/app.py)_[j];_PyEval_EvalFrameDefault;read;vfs_read_[k] 15
app;[truncated: no rules];Py_Initialize;malloc 5
";

const MIXED: &str = "\
app;main;<module> (shop/app.py)_[j];Till.tally (shop/till.py:9)_[j] 50
app;main;<module> (shop/app.py)_[j];qsort;key (django/core/sort.py)_[j] 30
app;main;<module> (shop/app.py)_[j];read;vfs_read_[k] 15
app;[truncated: no rules];Py_Initialize;malloc 5
";

const SCRIPT: &str = "\
app;<module> (shop/app.py)_[j];Till.tally (shop/till.py:9)_[j] 50
app;<module> (shop/app.py)_[j];key (django/core/sort.py)_[j] 30
app;<module> (shop/app.py)_[j] 15
app;[truncated: no rules];[native code] 5
";

const NATIVE: &str = "\
app;main;Py_RunMain;_PyEval_EvalFrameDefault;python3.11+0x1a 50
app;main;Py_RunMain;qsort;PyObject_Call;libpython3.so+0x2b 30
app;main;Py_RunMain;_PyEval_EvalFrameDefault;read;vfs_read_[k] 15
app;[truncated: no rules];Py_Initialize;malloc 5
";

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn each_view_of_folded_text_and_of_pprof() {
    let folder = Folder::with_folded(ALL);
    folder.run("report in.folded -o in.pb.gz");
    for file in ["in.folded", "in.pb.gz"] {
        for (flag, expected) in [
            ("", ALL),
            ("--frames all", ALL),
            ("--frames mixed", MIXED),
            ("--frames script", SCRIPT),
            ("--frames native", NATIVE),
        ] {
            let folded = folder.run(&format!("report {file} --format folded {flag}"));
            assert_eq!(sorted(&folded), sorted(expected), "{file} {flag}");
        }
    }
    folder.expect("report in.folded --frames python", 2, "mixed, script, native, all");
}

#[test]
fn only_files_that_can_be_read_back_get_the_interpreter_by_default() {
    let folder = Folder::with_folded(ALL);
    let names = ["a.folded", "a.svg", "a.txt", "a.speedscope.json"];
    for (flag, expected) in [("", [true, false, false, false]), ("--frames all", [true; 4])] {
        folder.run(&format!("report in.folded {flag} -o {}", names.join(" -o ")));
        assert_eq!(names.map(|name| folder.read(name).contains("_PyEval")), expected, "{flag}");
    }
}

#[test]
fn self_time_goes_to_the_script_function_of_each_file() {
    let more = "app;key (shop/till.py:3)_[j] 60\napp;key (shop/till.py:4)_[j] 40\n";
    let folder = Folder::with_folded(format!("{ALL}{more}"));
    assert_eq!(
        rows(&folder.run("report in.folded"))[..3],
        [
            ["50.00%", "50.00%", "100", "key", "shop/till.py"],
            ["25.00%", "25.00%", "50", "Till.tally", "shop/till.py"],
            ["15.00%", "15.00%", "30", "key", "django/core/sort.py"],
        ]
    );
    assert_eq!(row(&folder.run("report in.folded --sort file"), "shop/till.py")[0], "75.00%");
    assert_eq!(
        row(&folder.run("report in.folded --sort comm --frames script"), "app")[0],
        "100.00%"
    );
}

#[test]
fn filters_see_the_name_the_file_and_the_line() {
    let folder = Folder::with_folded(ALL);
    for (filter, total) in [
        ("--focus ^Till.tally$", 50),
        (r"--focus till.py\)$", 50),
        (r"--focus till.py:9\)$", 50),
        ("--ignore django/", 70),
        ("--focus PyObject_Call --frames script", 30),
    ] {
        assert_eq!(folder.folded(&format!("in.folded {filter}")).total(), total, "{filter}");
    }
}

#[test]
fn every_label_keeps_its_text_and_only_files_make_a_script_frame() {
    let scripts = [
        "f (app.py)",
        "f (bin/gunicorn:12)",
        "f (<string>:1)",
        "f (<frozen importlib._bootstrap>)",
        "<lambda> (Old (2)/é.py:7)",
    ];
    let others = [
        "StubRoutines (1)",
        "void Till.tally (java.lang.String)",
        "JS:*tally /srv/till.js:1:2",
        "f (/a/b/c.py)",
        "f (a/b.py:007)",
        "f (a/b.py:0)",
    ];
    let folded =
        |labels: &[&str]| String::from_iter(labels.iter().map(|it| format!("app;{it}_[j] 1\n")));
    let all = folded(&scripts) + &folded(&others);
    let folder = Folder::with_folded(&all);
    assert_eq!(sorted(&folder.run("report in.folded --format folded")), sorted(&all));
    assert_eq!(
        sorted(&folder.run("report in.folded --format folded --frames script")),
        sorted(&format!("{}app;[native code] {}", folded(&scripts), others.len()))
    );
}

#[test]
fn a_wait_for_the_gil_has_a_row_and_a_colour_in_every_mode() {
    for (state, title) in
        [(";[sleeping]", "# Off-CPU time"), (";[futex]", "# Lock wait time"), ("", "# Samples")]
    {
        let waits = format!("[waiting for the GIL]{state} 2000\n");
        let folder =
            Folder::with_folded(format!("app;pay (a/b.py)_[j];PyEval_RestoreThread;{waits}"));
        folder.run("report in.folded -o in.pb.gz");
        for file in ["in.folded", "in.pb.gz"] {
            let table = folder.run(&format!("report {file}"));
            assert!(table.starts_with(title), "{table}");
            assert_eq!(row(&table, "pay")[0], "100.00%");
            assert_eq!(row(&table, "GIL]")[..2], ["0.00%", "100.00%"]);
            let script = folder.run(&format!("report {file} --frames script --format folded"));
            assert_eq!(script, format!("app;pay (a/b.py)_[j];{waits}"));
            let svg = folder.run(&format!("report {file} --format svg"));
            assert!(svg.contains(">GIL wait</text>") && !svg.contains(">incomplete</text>"));
        }
    }
}

#[test]
fn a_diff_tells_files_apart_and_ignores_lines() {
    let stacks = |line: u32, first: u32| {
        let run = |file| format!("app;run (shop/{file}.py:{line})_[j];_PyEval_EvalFrameDefault");
        format!("{} {first}\n{} {}\n", run("a"), run("b"), 1000 - first)
    };
    let folder = Folder::with_folded(stacks(1, 200));
    folder.write("after", stacks(2, 700));
    folder.expect("diff in.folded after --fail-above 9", 3, "run (shop/a.py) rose by 50.00 points");
    folder.run("diff in.folded after -o d.txt -o d.svg -o d.folded");
    assert_eq!(
        row(&folder.read("d.txt"), "(shop/b.py)")[..4],
        ["-50.00", "80.00%", "30.00%", "-50.00"]
    );
    let svg = folder.read("d.svg");
    let outlined = svg.lines().filter(|line| line.contains(r#"style="stroke:"#));
    assert_eq!(Vec::from_iter(outlined.map(|line| line.contains("<title>run ("))), [true; 2]);
    assert!(!svg.contains("_PyEval"));
    assert!(
        folder.read("d.folded").contains("run (shop/a.py)_[j];_PyEval_EvalFrameDefault 200 700")
    );
    assert!(!folder.run("diff in.folded after --frames native").contains("shop/"));
}

#[test]
fn the_flame_graph_colours_script_frames_apart_and_keeps_names_as_text() {
    let folder = Folder::with_folded("app;<b> (a/<i>.py)_[j];native;compiled_[j];kernel_[k] 1");
    let svg = folder.run("report in.folded --format svg");
    assert!(svg.contains(">script</text>") && !svg.contains("<b>") && !svg.contains("<i>"));
    let script = boxes(&svg, "&lt;b&gt; (a/&lt;i&gt;.py)")[0].colour;
    for name in ["native", "compiled", "kernel"] {
        let other = boxes(&svg, name)[0].colour;
        let distance: u32 = (0..3).map(|at| u32::from(script[at].abs_diff(other[at]))).sum();
        assert!(distance > 70, "{name}: {other:?} is too like {script:?}");
    }
}

#[test]
fn go_reads_a_script_frames_file_and_line_and_keeps_our_marks() {
    let folder = Folder::with_folded(ALL);
    folder.run("report in.folded -o in.pb.gz");
    let top = folder.shell("go tool pprof -top -lines -symbolize=none in.pb.gz");
    assert!(top.contains("Till.tally shop/till.py:9"), "{top}");
    folder.shell("go tool pprof -proto -symbolize=none in.pb.gz >rewritten.pb.gz");
    let mixed = folder.run("report rewritten.pb.gz --format folded --frames mixed");
    assert_eq!(sorted(&mixed), sorted(MIXED));
}

#[test]
fn every_command_that_records_takes_the_choice_of_frames() {
    let (folder, known) = (Folder::new(), Workload::known());
    let target = known.start(&["split", "600000"]);
    let flags = format!("--pid {} -F 499 -d 0.5 --frames script", target.pid());
    let table = folder.run(&format!("top {flags}"));
    folder.run(&format!("record {flags} -o saved.pb.gz --stats stats.json"));
    folder.run(&format!("agent {flags} --dir windows"));
    for table in [table, folder.run("report saved.pb.gz"), folder.run("report windows")] {
        assert!(table.contains("[native code]") && !table.contains("burn"), "{table}");
    }
    let stats: serde_json::Value = serde_json::from_str(&folder.read("stats.json")).unwrap();
    assert_eq!(stats["runtimes"], serde_json::json!([]));
}
