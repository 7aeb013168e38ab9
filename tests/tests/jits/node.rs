//! Node.

use std::process::Command;

use profiler_tests::{
    Folded, Running, Workload, assert_within_verifier_budget, record, succeed, workloads_dir,
};
use serde_json::json;

use crate::shares::{CLOCKS, assert_shares, line_of, record_shares};
use crate::support::*;

const FUNCTIONS: [&str; 3] = ["Till.sixty", "thirty", "ten"];

fn on_each_node(test: impl Fn(&str)) {
    on_each("PROFILER_NODES", "node", test);
}

fn script(name: &str) -> String {
    workloads_dir().join("node").join(name).to_str().unwrap().to_owned()
}

#[track_caller]
fn run(node: &str, flags: &[&str], name: &str, args: &[&str]) -> Running {
    start(Command::new(node).args(flags).arg(script(name)).args(args))
}

fn version(node: &str) -> String {
    output_of(node, "--version").trim()[1..].to_owned()
}

/// The samples of the main thread.
fn record_shape(node: &str, flags: &[&str], args: &[&str], kept: &[&str]) -> Folded {
    let target = run(node, flags, "shapes.js", args);
    outline(&record(&["--tid", &target.pid(), "-d1"]).folded, kept)
}

#[test]
fn sixty_thirty_ten_with_default_flags() {
    on_each_node(|node| {
        let (recording, clocks) = record_shares("3", &mut run(node, &[], "shares.js", &[]), &[]);
        let frame = |name| format!("{name} (node/shares.js)_[j]");
        let chain = |name| format!("{};*;{};*;{}", frame("forEver"), frame("round"), frame(name));
        assert_shares(&recording.folded, FUNCTIONS.map(chain), clocks);
        assert_mostly(&recording.folded, 98.0, "_start;*;uv_run");
        let runtime = json!({ "name": "node", "version": version(node), "supported": true });
        assert_eq!(recording.stats["runtimes"], json!([runtime]));
        assert!(recording.stat_percent("counted_in_kernel") >= 90.0, "{}", recording.stats);
    });
}

#[test]
fn each_tier_has_the_same_shares_and_lines() {
    let frame = |function: &str, comment| {
        format!("{function} (node/shares.js:{})_[j]", line_of("node/shares.js", comment))
    };
    on_each_node(|node| {
        let has_maglev = output_of(node, "--v8-options").contains("--maglev ");
        let slow = ["--no-opt", if has_maglev { "--no-maglev" } else { "--no-opt" }];
        // Until a function is optimised, V8 makes its table of lines only when asked to.
        let eager = "--no-enable-lazy-source-positions";
        for flags in [
            &[slow[0], slow[1], eager, "--no-sparkplug"][..],
            &[slow[0], slow[1], eager, "--sparkplug"],
            &["--no-turbo-inlining"],
            // From 24, this leaves the middle compiler.
            &["--no-opt", eager],
            &[],
        ] {
            let mut target = run(node, flags, "shares.js", &[]);
            let (recording, clocks) =
                record_shares("1.5", &mut target, &["--lines", "--frames=script"]);
            let mut chains = [0, 1, 2].map(|index| frame(FUNCTIONS[index], CLOCKS[index]));
            chains[0] = format!("{};{}", frame("round", "calls sixty"), chains[0]);
            assert_shares(&recording.folded, chains, clocks);
            assert_mostly(&outline(&recording.folded, &[]), 95.0, "forEver;rounds;round");
        }
    });
}

#[test]
fn each_shape_has_its_whole_chain() {
    let deep = format!("<module>;deep;repeat;*;{}spin", "descend;".repeat(1000));
    on_each_node(|node| {
        for (shape, chain) in [
            ("deep", deep.as_str()),
            ("async", "afterAwait;spin"),
            ("builtin", "repeat;*;sort;compare"),
            ("short", "<module>;short;repeat;count"),
            ("webassembly", "repeat;intoWasm;[webassembly]"),
            ("regexp", "repeat;match;*;[regular expression]"),
        ] {
            let folded = record_shape(node, &[], &[shape], &[]);
            assert_mostly(&folded, 93.0, chain);
            let depth = |frames: &[String]| frames.iter().filter(|it| *it == "descend").count();
            assert_eq!(folded.filter(|frames| depth(frames) > 1000).total(), 0);
        }
        let target = run(node, &[], "shapes.js", &["worker"]);
        let folded = outline(&attach("1", &target, &[]).folded, &["start_thread"]);
        assert_mostly(&folded, 90.0, "start_thread;*;<module>;worker;inWorker;spin");
    });
}

#[test]
fn javascript_calls_c_which_calls_javascript() {
    let addon = Workload::c("node/addon.c", &["-shared", "-fPIC"]);
    on_each_node(|node| {
        let folded = record_shape(node, &[], &["addon", addon.path()], &["bridge", "grind"]);
        assert_mostly(&folded, 96.0, "<module>;addon;repeat;intoC;*;bridge");
        folded.assert_at_least(3.0, "bridge;grind");
        folded.assert_at_least(3.0, "bridge;fromC;spin");
    });
}

#[test]
fn a_thread_that_was_blocked_before_the_recording() {
    on_each_node(|node| {
        let target = run(node, &[], "shapes.js", &["blocked"]);
        for mode in ["--mode=off-cpu", "--mode=wall", "--mode=lock"] {
            assert_one_thread(&attach("0.5", &target, &[mode]), "<module>;blocked");
        }
    });
}

#[test]
fn code_that_is_collected_never_lends_its_name() {
    on_each_node(|node| {
        let flags = ["--expose-gc", "--stress-compaction", "--max-semi-space-size=1"];
        let folded =
            outline(&attach("4", &run(node, &flags, "shapes.js", &["churn"]), &[]).folded, &[]);
        let numbers = |frames: &[String]| numbers_after(&["work", "step"], frames);
        let generated = folded.filter(|frames| !numbers(frames).is_empty());
        let wrong = generated.filter(|frames| {
            let numbers = numbers(frames);
            let other_caller = ["callOdd", "callEven"][numbers[0] as usize % 2];
            numbers.iter().any(|&it| it != numbers[0]) || frames.iter().any(|it| it == other_caller)
        });
        assert_eq!(wrong.total(), 0, "{wrong}");
        // A frame that could not be named leaves a mark.
        generated.whole().assert_at_least(100.0, "<module>;*;repeat;churn");
        let seen = generated.stacks.iter().map(|(frames, _)| numbers(frames)[0]);
        let seen = std::collections::BTreeSet::from_iter(seen);
        assert!(seen.len() >= 20, "{seen:?}");
    });
}

#[test]
fn launched_as_the_command() {
    let folded = record(&["--", "node", &script("shares.js"), "400"]).folded;
    let folded = outline(&folded.mentioning("shares.js"), &["_start"]);
    assert_mostly(&folded, 95.0, "_start;*;<module>");
    folded.assert_at_least(15.0, "<module>;rounds;round;Till.sixty");
}

/// Node is the JIT at hand that writes one.
#[test]
fn a_jitdump_names_the_code_of_a_runtime_that_is_not_read() {
    let dir = tempfile::tempdir().unwrap();
    let mut node = Command::new("node");
    node.args(["--perf-prof", "--no-turbo-inlining", &script("shares.js")]).current_dir(&dir);
    let (recording, clocks) = record_shares("1.5", &mut start(&mut node), &["--frames=native"]);
    let leaf = |name: &str| {
        let frames = recording.folded.stacks.iter().flat_map(|(frames, _)| frames);
        let mut named = frames.filter(|frame| frame.contains(&format!("*{name} ")));
        named.next().unwrap_or_else(|| panic!("no {name}:\n{}", recording.folded)).clone()
    };
    assert_shares(&recording.folded, CLOCKS.map(leaf), clocks);
}

#[test]
fn its_programs_are_well_within_the_verifiers_limit() {
    let target = run("node", &[], "shares.js", &[]);
    assert_within_verifier_budget(&target.pid(), |names| {
        names.iter().any(|it| it.starts_with("v8"))
    });
}

#[test]
fn an_unknown_version_gets_native_frames_and_one_warning() {
    let (dir, release) = (tempfile::tempdir().unwrap(), version("node"));
    let future = format!("99{}", &release[2..]);
    // Debian's Node is a small program and a library.
    let find = "p=process.report.getReport().sharedObjects; p.find(it => /libnode/.test(it)) ?? process.execPath";
    let original = succeed(Command::new("node").args(["-p", find])).stdout;
    let original = str::from_utf8(&original).unwrap().trim();
    let copy = dir.path().join(original.rsplit('/').next().unwrap());
    let copy = copy.to_str().unwrap();
    copy_with(original, copy, &format!("node.js/v{release}"), &format!("node.js/v{future}"));
    let mut node = Command::new(if copy.contains("libnode") { "node" } else { copy });
    let target = start(node.arg(script("shares.js")).env("LD_LIBRARY_PATH", dir.path()));
    assert_unknown(&attach("0.5", &target, &["-q"]), "node", &future);
}
