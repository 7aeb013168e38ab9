//! Our files in other tools, and theirs in ours.

use std::collections::BTreeMap;
use std::process::Command;

use profiler_tests::{Folded, Workload, assert_near};

use crate::support::{Folder, number, row, rows};

const SPEEDSCOPE_VERSION: &str = "1.25.0";

/// The grand total, and each function's self and total figure, as `go tool pprof` shows them.
fn go_top(folder: &Folder, args: &str) -> (u64, BTreeMap<String, (u64, u64)>) {
    let top = folder.shell(&format!("go tool pprof -top -nodefraction=0 -symbolize=none {args}"));
    let (heading, table) = top.split_once("cum%\n").unwrap();
    let figure = |cell: &str| cell.trim_end_matches('B').parse::<u64>().unwrap();
    let total = heading.rsplit_once(" total\n").unwrap().0.rsplit(' ').next().unwrap();
    let function = |row: &Vec<&str>| (row[5].to_owned(), (figure(row[0]), figure(row[3])));
    (figure(total), rows(table).iter().map(function).collect())
}

fn go_program(source: &str) -> Workload {
    Workload::build(source, |source, output| {
        let mut go = Command::new("go");
        go.args(["build", "-o"]).args([output, source]);
        go
    })
}

#[test]
fn go_reads_our_profile_with_the_folded_totals() {
    let (folder, known) = (Folder::new(), Workload::known());
    folder.run(&format!("-o out.pb.gz -o out.folded -- {} split 400", known.path()));
    let folded = Folded::parse(&folder.read("out.folded"));
    let (total, top) = go_top(&folder, "-sample_index=samples out.pb.gz");
    assert_eq!(total, folded.total());
    for name in ["sixty", "thirty", "ten", "burn"] {
        assert_eq!(top[name].1, folded.with(name).total(), "{name}");
    }
    let raw = folder.shell("go tool pprof -raw out.pb.gz");
    for expected in ["PeriodType: cpu nanoseconds", "samples/count cpu/nanoseconds", "comm:[known]"]
    {
        assert!(raw.contains(expected), "{expected}: {raw}");
    }
    let build_id =
        folder.shell(&format!("readelf -n {} | awk '/Build ID/ {{print $3}}'", known.path()));
    assert!(raw.contains(&format!("{} {}", known.path(), build_id.trim())), "{raw}");
}

#[test]
fn our_profile_survives_being_rewritten_by_go() {
    let folder = Folder::with_fixture();
    folder.shell("go tool pprof -proto v1.pb.gz >rewritten");
    assert_eq!(folder.folded("rewritten").stacks, folder.folded("v1.pb.gz").stacks);
}

#[test]
fn go_filters_by_our_labels_and_keeps_calls_locks_and_wakers() {
    let folder = Folder::with_calls();
    folder.run("report v2.pb.gz -o again.pb.gz");
    let (_, top) = go_top(&folder, "-sample_index=samples -tagfocus=lock=queue_lock again.pb.gz");
    assert_eq!([top["work"].1, top["flush_[w]"].1], [5, 4]);
    let (_, top) = go_top(&folder, "-sample_index=samples -tagfocus=latency=50ms:1s again.pb.gz");
    assert_eq!([top["parse"].1, top["compress"].1], [5, 295]);

    folder.shell("go tool pprof -proto again.pb.gz >rewritten");
    for flags in ["--sort lock", "--slower-than p99", "--format folded"] {
        let [theirs, ours] =
            ["rewritten", "v2.pb.gz"].map(|it| folder.run(&format!("report {it} {flags}")));
        assert_eq!(theirs, ours);
    }
}

#[test]
fn we_read_gos_profiles_with_the_totals_that_it_shows() {
    let program = go_program("self_profile.go");
    let folder = Folder::new();
    folder.shell(&format!("{} cpu heap", program.path()));

    let (total, top) = go_top(&folder, "-sample_index=samples cpu");
    let (table, folded) = (folder.run("report cpu --limit 0"), folder.folded("cpu"));
    assert_eq!(total, folded.total());
    assert!(top["main.spin"].1 > 0);
    for (name, &(own, through)) in &top {
        let row = row(&table, name);
        assert_eq!(row[2], own.to_string(), "{name}");
        assert_near(number(row[1]), 100.0 * through as f64 / total as f64, 0.011);
    }
    assert!(folder.folded("cpu --lines").mentioning("main.spin (self_profile.go:").total() > 0);

    for sample_type in ["inuse_space", "alloc_space"] {
        let (total, top) = go_top(&folder, &format!("-sample_index={sample_type} -unit=B heap"));
        let folded = folder.folded(&format!("heap --sample-type {sample_type}"));
        assert_eq!(total, folded.total());
        assert_eq!(top["main.hoard"].1, folded.with("main.hoard").total());
    }
    folder.expect("report heap --sample-type cpu", 1, "choose from alloc_objects, alloc_space");
    folder.expect("report cpu heap", 1, "the units differ");
}

#[test]
fn a_difference_of_two_heaps_shows_what_grew() {
    let (folder, program) = (Folder::new(), go_program("heap_formats.go"));
    folder.shell(&format!("{}; go tool pprof -proto -base before after >delta", program.path()));
    let grown = folder.folded("delta");
    assert_eq!(["main.grows", "main.shrinks"].map(|it| grown.with(it).total()), [2 << 20, 0]);
    folder.expect("report delta", 0, "leaves out those that fell, by 8,3");
    folder.expect("report delta", 0, "--sample-type alloc_objects or alloc_space has no negative");
}

#[test]
fn legacy_formats_are_named_with_a_conversion_that_works() {
    let (folder, program) = (Folder::new(), go_program("heap_formats.go"));
    folder.shell(program.path());
    // gperftools' CPU profile: a header, five samples at one address, and a trailer.
    let words: [u64; 11] = [0, 3, 0, 10_000, 0, 5, 1, 0x40_1000, 0, 1, 0];
    folder.write("cpu.txt", words.map(u64::to_le_bytes).concat());
    for name in ["heap", "goroutine", "block", "mutex", "cpu"] {
        folder.expect(&format!("report {name}.txt"), 1, "convert it with `go tool pprof -proto");
        folder.shell(&format!("go tool pprof -proto {} {name}.txt >{name}.pb.gz", program.path()));
    }
    assert_eq!(folder.folded("heap.pb.gz").with("main.grows").total(), 2 << 20);
    assert_eq!(folder.folded("cpu.pb.gz").total(), 5);
}

#[test]
fn speedscope_files_pass_its_schema_and_hold_the_folded_stacks() {
    let folder = Folder::with_fixture();
    folder.write("empty", "");
    folder.write("waits", "app;nap;[sleeping] 1500\n");
    let (cache, version) = (env!("CARGO_TARGET_TMPDIR"), SPEEDSCOPE_VERSION);
    folder.shell(&format!(
        "package='{cache}/speedscope-{version}.tgz'
        test -f \"$package\" || mv \"$(npm pack --silent speedscope@{version})\" \"$package\"
        tar -xOf \"$package\" package/dist/release/file-format-schema.json >schema.json
        for input in v1.pb.gz empty waits; do
            $PROFILER report $input -o $input.speedscope.json
            /usr/bin/python3 -m jsonschema -i $input.speedscope.json schema.json
        done"
    ));
    assert!(folder.read("waits.speedscope.json").contains(r#""unit":"microseconds""#));

    let file: serde_json::Value =
        serde_json::from_str(&folder.read("v1.pb.gz.speedscope.json")).unwrap();
    let list = |value: &serde_json::Value| value.as_array().unwrap().clone();
    let name = |id: &serde_json::Value| {
        file["shared"]["frames"][id.as_u64().unwrap() as usize]["name"].as_str().unwrap().to_owned()
    };
    let expected: BTreeMap<_, _> = folder.folded("v1.pb.gz").stacks.into_iter().collect();
    let profiles = list(&file["profiles"]);
    for group in [&profiles[..1], &profiles[1..]] {
        let mut stacks = BTreeMap::<Vec<String>, u64>::new();
        for profile in group {
            for (stack, weight) in list(&profile["samples"]).iter().zip(list(&profile["weights"])) {
                *stacks.entry(list(stack).iter().map(name).collect()).or_default() +=
                    weight.as_u64().unwrap();
            }
        }
        assert_eq!(stacks, expected);
    }
}
