//! Names, lines and inlined frames agree with `addr2line -fi`: binutils', or else LLVM's.

use std::collections::BTreeMap;
use std::process::Command;

use profiler_tests::{Workload, succeed};

use crate::everywhere;
use crate::languages::{cpp, rust};

const LEAST_ADDRESSES: usize = 10_000;

/// Innermost first.
type Frames = Vec<Frame>;

#[derive(Debug, PartialEq)]
struct Frame {
    name: String,
    /// Empty for line 0, which stands for no line.
    place: String,
}

impl Frame {
    fn new(name: &str, place: &str) -> Self {
        let has_line = !place.ends_with(":0") && !place.ends_with(":?");
        Self { name: outline(name), place: if has_line { place.to_owned() } else { String::new() } }
    }
}

/// A name without what demanglers spell differently: whatever is in brackets, return types,
/// `.cold`, and the abbreviations of the standard library's streams.
fn outline(name: &str) -> String {
    let name = name.replace("std::basic_", "std::").replace(".cold", "");
    let (name, operator) = name.split_once("operator").unwrap_or((&name, ""));
    let mut depth = 0;
    let outside = name.replace("->", "").chars().fold(String::new(), |mut outside, c| {
        depth += i32::from("<([".contains(c));
        outside.extend((depth == 0).then_some(c));
        depth -= i32::from(">)]".contains(c));
        outside
    });
    let outside = outside.replace(" const::", "::");
    let last_word =
        outside.trim_end_matches([' ', '&']).trim_end_matches(" const").rsplit(' ').next();
    format!("{}{operator:.1}", last_word.unwrap())
}

fn stdout(command: &mut Command) -> String {
    String::from_utf8(succeed(command).stdout).unwrap()
}

/// The addresses in the workload's own file, as Go's pprof reads them from our profile.
fn ours(workload: &Workload) -> BTreeMap<u64, Frames> {
    let saved = workload.dir().join("profile.pb.gz");
    everywhere::record(workload, ".text", &["--lines", "-o", saved.to_str().unwrap()]);
    let raw =
        stdout(Command::new("go").args(["tool", "pprof", "-raw", "-symbolize=none"]).arg(saved));
    let (locations, mappings) =
        raw.split_once("\nLocations\n").unwrap().1.split_once("Mappings\n").unwrap();
    let mapping = mappings.lines().find(|line| line.contains(workload.path())).unwrap();
    let marker = format!(" M={} ", mapping.split_once(':').unwrap().0);

    let (mut found, mut current) = (BTreeMap::<_, Frames>::new(), None);
    for mut line in locations.lines() {
        if !line.starts_with("          ") {
            current = line.split_once(&marker).map(|(head, frame)| {
                line = frame;
                u64::from_str_radix(head.split_once("0x").unwrap().1, 16).unwrap()
            });
        }
        // addr2line knows nothing of PLT stubs.
        if let Some(address) = current.filter(|_| !line.contains("@plt ")) {
            let (name, place) = line.rsplit_once(" s=").unwrap().0.rsplit_once(' ').unwrap();
            found.entry(address).or_default().push(Frame::new(name.trim(), place));
        }
    }
    found
}

fn theirs<'a>(
    tool: &str,
    workload: &Workload,
    addresses: impl Iterator<Item = &'a u64>,
) -> Vec<Frames> {
    let mut addr2line = Command::new(tool);
    addr2line.args(["-afiC", "-e", workload.path()]).args(addresses.map(|at| format!("{at:#x}")));
    let frames = |answer: &str| {
        let lines: Vec<_> = answer.lines().skip(1).collect();
        let frame = |pair: &[&str]| Frame::new(pair[0], pair[1].split(" (discr").next().unwrap());
        lines.chunks(2).map(frame).collect()
    };
    stdout(&mut addr2line).split("\n0x").map(frames).collect()
}

#[track_caller]
fn assert_agreement(workload: &Workload) {
    let ours = ours(workload);
    let theirs = theirs("addr2line", workload, ours.keys());
    assert!(ours.len() >= LEAST_ADDRESSES, "only {} addresses were recorded", ours.len());
    assert_eq!(ours.len(), theirs.len());
    let inlined = theirs.iter().filter(|frames| frames.len() > 1).count();
    assert!(inlined * 2 > ours.len(), "only {inlined} addresses have inlined frames");

    // binutils 2.40 gives the unit's own file for lines in the first file of a DWARF 5 table.
    let mut differences: Vec<_> = ours.iter().zip(&theirs).filter(|((_, a), b)| a != b).collect();
    differences.retain(|((address, ours), _)| {
        self::theirs("llvm-addr2line", workload, [*address].into_iter())[0] != **ours
    });
    let some = &differences[..differences.len().min(5)];
    assert!(differences.is_empty(), "{} of {} differ: {some:#x?}", differences.len(), ours.len());
    println!("{} addresses agree, {inlined} of them with inlined frames", ours.len());
}

#[test]
fn on_cpp() {
    assert_agreement(&cpp(&["-O2", "-g"]));
}

#[test]
fn on_rust() {
    assert_agreement(&rust(&["-g"]));
}
