//! Tells the formats apart by how they start, and names those that are not read.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::perf_script;

const CONVERT_LEGACY: &str = "it is in pprof's legacy format; convert it with \
    `go tool pprof -proto [PROGRAM] FILE > new.pb.gz`, or fetch it from Go without ?debug=1";
const LEGACY_HEADINGS: [&str; 9] = [
    "heap profile:",
    "goroutine profile:",
    "threadcreate profile:",
    "--- contention",
    "--- mutex:",
    "--- heapz",
    "--- growthz",
    "--- threadz",
    "--- symbol",
];

/// How files of other kinds start, and what to do with each.
const OTHER_BINARIES: [(&[u8], &str); 7] = [
    (b"PERFILE2", "it is perf's raw data; read it with `perf script -i FILE | profiler report -`"),
    (b"FLR\0", "it is a Java Flight Recorder file; convert it with `jfrconv -o collapsed`"),
    (b"\x7fELF", "it is a program or a core dump; record one with `profiler -- PROGRAM`"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (b"\xfd7zXZ\0", "it is compressed with xz; read it with `xzcat FILE | profiler report -`"),
    (
        b"\x28\xb5\x2f\xfd",
        "it is compressed with zstd; read it with `zstdcat FILE | profiler report -`",
    ),
    (b"BZh91AY", "it is compressed with bzip2; read it with `bzcat FILE | profiler report -`"),
];
/// How a line near the top of other tools' text starts. Their lines that end in a number must not
/// pass for stacks.
const OTHER_TEXTS: [(&str, &str); 5] = [
    ("@[", "it is bpftrace's output; fold it with FlameGraph's stackcollapse-bpftrace.pl"),
    ("heap_v2/", "it is a jemalloc profile; convert it with `jeprof --collapsed PROGRAM FILE`"),
    ("events: ", "it is in callgrind's format, which holds no stacks; record the program instead"),
    ("PeriodType: ", "it is what `pprof -raw` prints; give the profile itself"),
    ("goroutine 1 [", "it is a dump of goroutines; fetch it again without ?debug=2"),
];
const FIRST_LINES: usize = 20;

pub enum Text {
    Folded,
    PerfScript,
    Json,
}

pub enum Json {
    CpuProfile,
    Speedscope,
}

pub fn refuse_known_binary(head: &[u8]) -> Result<()> {
    if let Some(&(_, advice)) = OTHER_BINARIES.iter().find(|(magic, _)| head.starts_with(magic)) {
        bail!(advice);
    }
    // gperftools' CPU profile starts with the words 0, 3 and 0, of any size and byte order.
    let is_legacy = |word_bytes: usize| {
        let words = head
            .chunks_exact(word_bytes)
            .map(|word| word.iter().map(|&it| u32::from(it)).sum::<u32>());
        words.take(3).eq([0, 3, 0])
    };
    if is_legacy(4) || is_legacy(8) {
        bail!(CONVERT_LEGACY);
    }
    Ok(())
}

pub fn text(head: &[u8]) -> Result<Text> {
    let head = String::from_utf8_lossy(head);
    let start = head.trim_start_matches('\u{feff}').trim_start();
    if ["<?xml", "<svg", "<!DOCTYPE", "<!doctype"].iter().any(|it| start.starts_with(it)) {
        bail!("SVG and HTML cannot be read back; record with -o profile.pb.gz");
    }
    if LEGACY_HEADINGS.iter().any(|it| start.starts_with(it)) {
        bail!(CONVERT_LEGACY);
    }
    for line in start.lines().take(FIRST_LINES).filter(|line| !line.contains(';')) {
        if let Some(&(_, advice)) = OTHER_TEXTS.iter().find(|(start, _)| line.starts_with(start)) {
            bail!(advice);
        }
    }
    // A folded line can start with a brace too, as PHP's `{main}` does.
    let object = start.strip_prefix('[').unwrap_or(start).trim_start().strip_prefix('{');
    Ok(match object {
        Some(keys) if keys.trim_start().starts_with('"') => Text::Json,
        _ if perf_script::starts(&head) => Text::PerfScript,
        _ => Text::Folded,
    })
}

pub fn json(text: &str) -> Result<Json> {
    #[derive(Default, Deserialize)]
    struct Keys {
        nodes: Option<IgnoredAny>,
        profiles: Option<IgnoredAny>,
    }
    let keys = match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text).context("its JSON is damaged or cut short")?,
        false => Keys::default(),
    };
    match keys {
        Keys { nodes: Some(_), .. } => Ok(Json::CpuProfile),
        Keys { profiles: Some(_), .. } => Ok(Json::Speedscope),
        _ => bail!(
            "of JSON, only speedscope's files and V8's .cpuprofile are read; speedscope converts others"
        ),
    }
}
