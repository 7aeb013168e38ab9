//! Ordinary files work, and broken or huge ones are refused with their name.

use crate::support::{Folder, row};

const STACKS: &str = "app;main 2\napp;main;read file;vfs_read_[k] 5\n";

#[test]
fn ordinary_spellings_of_folded_text_read_alike() {
    let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|bytes| format!("\u{feff}{STACKS}").encode_utf16().flat_map(bytes).collect());
    let spellings = [
        STACKS.replace('\n', "\r\n"),
        STACKS.replace('\n', "\r"),
        format!("\u{feff}{STACKS}"),
        format!("\n# recorded on 3\n\n{}\n  \n#app;main 9", STACKS.replace('\n', "  \n")),
        STACKS.trim_end().to_owned(),
        format!("Tracing... press Ctrl-C to end.\n{STACKS}Detaching...\n"),
        "app;main;read file;vfs_read_[k]\t3\n  app;main   2.0\napp;idle 0\n\
         app;main;read file;vfs_read_[k]; 2\n"
            .to_owned(),
    ];
    for spelling in spellings.map(String::into_bytes).into_iter().chain(utf16) {
        let read = Folder::with_folded(&spelling).run("report in.folded --format folded");
        assert_eq!(read, STACKS, "{}", spelling.escape_ascii());
    }
}

#[test]
fn a_skipped_banner_is_named_and_prose_is_no_profile() {
    let folder = Folder::with_folded(format!("\nTracing... press Ctrl-C to end.\n{STACKS}"));
    folder.expect("report in.folded", 0, "skipped line 2, `Tracing... press Ctrl-C to end.`");
    folder.write("prose", "Dear reader,\nthis is page 1\nof a letter.\n");
    folder.expect("report prose", 1, "line 1: `Dear reader,` is not a stack with a count");
}

#[test]
fn fractions_are_added_up_before_they_are_rounded() {
    let folder = Folder::with_folded("app;hot 0.4\n".repeat(100) + "app;cold 1\n");
    assert_eq!(folder.run("report in.folded --format folded"), "app;cold 1\napp;hot 40\n");

    folder.write("seconds", "app;hot 0.3\napp;cold 0.1\n");
    folder.write("whole", "app;cold 2\n");
    assert_eq!(row(&folder.run("report seconds"), "hot")[0], "75.00%");
    assert_eq!(row(&folder.run("report whole seconds"), "hot")[0], "12.50%");
    assert_eq!(row(&folder.run("diff seconds whole"), "hot")[1..3], ["75.00%", "0.00%"]);
}

#[test]
fn content_decides_the_format_with_or_without_gzip() {
    let folder = Folder::with_folded(STACKS);
    folder.shell("$PROFILER report in.folded --format pprof >a; gunzip <a >b; gzip <in.folded >c");
    for name in ["a", "b", "c"] {
        assert_eq!(folder.run(&format!("report {name} --format folded")), STACKS);
        assert_eq!(
            folder.shell(&format!("cat {name} | $PROFILER report - --format folded")),
            STACKS
        );
    }
}

#[test]
fn a_broken_file_is_named_with_its_line() {
    for (line, message) in [
        ("app;main", "it ends in `app;main`"),
        ("app;main 1,200", "it ends in `1,200`"),
        ("app;main -3", "the count -3 is negative"),
        ("app;main 99999999999999999999999", "its counts add up to more than 2^63"),
    ] {
        let folder = Folder::with_folded(format!("# comment\r\n{STACKS}{line}\n"));
        folder.expect("report in.folded", 1, &format!("cannot read in.folded: line 4: {message}"));
    }
}

#[test]
fn files_of_other_kinds_are_recognised() {
    let folder = Folder::with_fixture();
    folder.shell(
        "$PROFILER report v1.pb.gz -o a.svg; printf 'PERFILE2h\\0\\0' >perf.data
        head -c 500 v1.pb.gz >half.gz; gunzip <v1.pb.gz >whole; head -c -3 whole >half.pb",
    );
    folder.expect("report a.svg", 1, "a.svg: SVG and HTML cannot be read back");
    folder.expect("report perf.data", 1, "perf.data: it is perf's raw data");
    folder.expect("report half.gz", 1, "half.gz: its gzip data is damaged or cut short");
    folder.expect("report half.pb", 1, "half.pb: the pprof data is cut short");
    folder.expect("report /dev/zero", 1, "neither pprof nor folded text");
}

#[test]
fn input_past_a_limit_is_refused() {
    let folder = Folder::with_folded(["f"; 32_769].join(";") + " 1\n");
    folder.expect("report in.folded", 1, "line 1: a stack is deeper than the limit of 32,768");
    folder.shell(
        "truncate -s 5G huge; head -c 10M /dev/zero | gzip >part
        for _ in {1..60}; do cat part; done >bomb.pb.gz",
    );
    folder.expect("report huge", 1, "huge: it is larger than the limit of 4.00 GiB");
    folder.expect("report bomb.pb.gz", 1, "bomb.pb.gz: it unpacks to more than the limit of 64");

    folder.write("deepest", ["f"; 32_768].join(";") + " 1\n");
    folder.run("report deepest -o a.svg -o a.pb.gz -o a.speedscope.json -o a.txt");
    assert_eq!(folder.run("report a.pb.gz --format folded"), folder.read("deepest"));
}

#[test]
fn different_units_are_not_merged_or_compared() {
    let folder = Folder::with_fixture();
    folder.write("counts", STACKS);
    folder.write("waits", "app;main;[sleeping] 1500\n");
    folder.expect("report v1.pb.gz waits", 1, "v1.pb.gz holds CPU time, and waits holds Off-CPU");
    folder.expect("report counts waits", 1, "the units differ");
    folder.expect("diff counts v1.pb.gz", 1, "the units differ");
}
