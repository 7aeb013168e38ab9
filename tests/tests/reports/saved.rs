//! What a saved profile keeps.

use profiler_tests::{HIGH_RATE, Workload, assert_near};

use crate::support::{Folder, number, row};

#[test]
fn saving_and_converting_gives_what_recording_does() {
    let service = Workload::c("service.c", &["-g"]);
    for flags in [
        "",
        "--lines --group-by thread",
        "--group-by none --stacks kernel",
        "-e page-faults -c 3",
        "--mode wall",
        "--mode off-cpu --group-by pid",
    ] {
        let folder = Folder::new();
        let mut record =
            folder.command(&format!("{flags} -o saved.pb.gz -o a.folded -o a.svg -o a.txt"));
        let script = format!("{} old 100; sleep 0.05", service.path());
        profiler_tests::succeed(record.args(["--", "sh", "-c", &script]));
        folder.run("report saved.pb.gz -o b.folded -o b.svg -o b.txt");
        for extension in ["folded", "svg", "txt"] {
            let [recorded, converted] =
                ["a", "b"].map(|name| folder.read(&format!("{name}.{extension}")));
            assert!(!recorded.is_empty(), "{flags}");
            assert_eq!(converted, recorded, "{flags}");
        }
    }
}

#[test]
fn format_version_1_stays_readable() {
    let folder = Folder::with_fixture();
    assert_eq!(
        folder.run("report v1.pb.gz --format folded"),
        include_str!("../../fixtures/format-1.folded")
    );
}

#[test]
fn format_version_2_stays_readable() {
    assert_eq!(
        Folder::with_calls().run("report v2.pb.gz --format folded"),
        include_str!("../../fixtures/format-2.folded")
    );
}

#[test]
fn only_a_profile_with_wakers_needs_version_2() {
    let folder = Folder::new();
    for (stack, version) in [("app;[sleeping]", 1), ("app;[sleeping];[woken by a];f_[w]", 2)] {
        folder.write("in.folded", format!("{stack} 5"));
        let notes = folder.shell("$PROFILER report in.folded --format pprof | gunzip");
        assert!(notes.contains(&format!(r#""format_version":{version}"#)), "{stack}");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let folder = Folder::with_fixture();
    folder
        .shell(r#"gunzip <v1.pb.gz | LC_ALL=C sed 's/"format_version":1/"format_version":3/' >v3"#);
    folder.expect("report v3", 1, "format version 3, and we read up to 2; upgrade profiler");
}

#[test]
fn merges_weight_samples_by_their_period() {
    let (folder, known) = (Folder::new(), Workload::known());
    folder.run(&format!("-F {HIGH_RATE} -o fast.pb.gz -- {} split 500", known.copy_as("fast")));
    folder.run(&format!("-F 499 -o slow.pb.gz -- {} split 500", known.copy_as("slow")));
    let samples =
        ["fast", "slow"].map(|name| folder.folded(&format!("{name}.pb.gz")).total() as f64);
    let seconds = [samples[0] / HIGH_RATE.parse::<f64>().unwrap(), samples[1] / 499.0];
    let share = 100.0 * seconds[1] / (seconds[0] + seconds[1]);

    folder.run("report fast.pb.gz slow.pb.gz -o both.pb.gz");
    assert_near(number(row(&folder.run("report both.pb.gz --sort comm"), "slow")[0]), share, 1.0);
    let folded = folder.folded("both.pb.gz");
    assert_near(folded.percent("slow"), share, 1.0);
    assert_near(folded.total() as f64 / 1e6, seconds[0] + seconds[1], 0.01);
    assert_eq!(folder.folded("both.pb.gz --since 1h").total(), folded.total());
}
