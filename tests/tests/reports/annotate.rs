//! Source lines: `annotate`, and `report --lines`.

use profiler_tests::{Workload, assert_near, succeed, workloads_dir};

use crate::support::{Folder, number, row, rows};

/// The two lines of `parse` in `job.c`, by a word of their comments, with their shares of the run.
const LINES: [(&str, f64); 2] = [("split", 60.0), ("check", 20.0)];

fn recorded(job: &Workload, flags: &str) -> Folder {
    let folder = Folder::new();
    folder.run(&format!("{flags} -o job.pb.gz -- {} 800 100 100", job.path()));
    folder
}

fn line_number(word: &str) -> String {
    let source = std::fs::read_to_string(workloads_dir().join("job.c")).unwrap();
    (1 + source.lines().position(|line| line.contains(&format!("/* {word}"))).unwrap()).to_string()
}

#[test]
fn each_line_has_its_share_whether_recorded_or_looked_up() {
    let job = Workload::c("job.c", &["-g"]);
    for flags in ["--lines", ""] {
        let folder = recorded(&job, flags);
        let (source, table) =
            (folder.run("annotate job.pb.gz parse"), folder.run("report job.pb.gz --lines"));
        assert!(source.contains("FRAME void parse(double ms) {"), "{source}");
        for (word, percent) in LINES {
            let (annotated, place) = (row(&source, word), format!("job.c:{}", line_number(word)));
            assert_eq!(annotated[2], line_number(word));
            assert_near(number(annotated[1]), percent, 5.0);
            assert_near(number(row(&table, &place)[1]), percent, 5.0);
        }
        assert_eq!(folder.run("report job.pb.gz --sort line"), table);
        assert_eq!(rows(&folder.run("annotate job.pb.gz render --context 0")).len(), 1);
    }
}

#[test]
fn lines_come_only_from_the_recorded_build() {
    let (job, other) = (Workload::c("job.c", &["-g"]), Workload::c("job.c", &["-g", "-O1"]));
    let folder = recorded(&job, "");
    folder.shell(&format!("mv {0} .; cp {1} {0}", job.path(), other.path()));
    folder.expect("annotate job.pb.gz parse", 1, "it has changed since the recording");
    let source = folder.run("annotate job.pb.gz parse --debug-dir .");
    assert_near(number(row(&source, "split")[1]), 60.0, 5.0);

    folder.expect("annotate job.pb.gz prase", 1, "the nearest: parse");
    recorded(&Workload::c("job.c", &[]), "").expect("annotate job.pb.gz parse", 1, "gives no");
}

#[test]
fn source_is_found_in_a_checkout_and_stays_text() {
    let built_elsewhere = format!("-ffile-prefix-map={}=/gone", workloads_dir().display());
    let job = Workload::c("job.c", &["-g", &built_elsewhere]);
    let folder = recorded(&job, "--lines");
    folder.expect("annotate job.pb.gz parse", 0, "give its folder as --source-dir");
    folder.expect("report job.pb.gz --embed-source -o page.html", 0, "as --source-dir");
    folder.expect("report job.pb.gz --embed-source", 2, "add -o page.html");
    assert_near(
        number(row(&folder.run("annotate job.pb.gz parse"), &line_number("split"))[1]),
        60.0,
        5.0,
    );

    let text = std::fs::read_to_string(workloads_dir().join("job.c")).unwrap();
    folder.write("job.c", text.replace('\n', "\r\n").replace("into", "\x1b[2J"));
    let source = folder.run("annotate job.pb.gz parse --source-dir .");
    assert!(source.contains("split \u{fffd}[2J words */\n"), "{source}");
    folder.expect("annotate job.pb.gz parse --source-dir .", 0, "is newer than the recording");
    let embed = "report job.pb.gz --embed-source --source-dir . -o page.html";
    folder.expect(embed, 0, "lines of ./job.c");
}

#[test]
fn a_python_function_is_annotated() {
    let folder = Folder::new();
    folder.write(
        "till.py",
        "def tally():\n    sum(range(45_000_000))  # most\n    sum(range(15_000_000))  # rest\ntally()\n",
    );
    succeed(&mut folder.command("--lines -o till.pb.gz -- /usr/bin/python3 till.py"));
    let source = folder.run("annotate till.pb.gz tally --source-dir .");
    let [most, rest] = ["most", "rest"].map(|word| number(row(&source, word)[1]));
    assert_near(100.0 * most / (most + rest), 75.0, 12.0);
    assert!(most + rest > 70.0, "{source}");
}
