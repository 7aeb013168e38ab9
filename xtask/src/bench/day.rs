//! What `report` costs on a day of the agent's files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::encoding::int64;

use super::Bench;
use super::process::{Background, MB, Usage};
use super::sheet::Target::{AtMost, RatioAtMost};
use super::sheet::{OURS, Sheet};
use super::tools::Tool;
use crate::shell::Run;

const WINDOW_SECONDS: u64 = 10;
/// Short recordings are merged up to this size, which is that of a window on two busy cores.
const WINDOW_BYTES: u64 = 40_000;
const WINDOWS: u32 = 8640;
/// In seconds since the epoch. It is before the files' modification times, as in a copied folder.
const FIRST_START: u64 = 1_700_000_000;
/// Fifteen minutes that start an hour into the day.
const SPAN: std::ops::Range<u64> = 360..450;
/// The fields `time_nanos` and `duration_nanos` of pprof's `Profile`.
const TIME_FIELDS: [u32; 2] = [9, 10];

const BESIDE: &str = Tool::Beside.name();
const TENTH: &str = "ours, a tenth";
const ALONE: &str = "ours, its files";

pub fn day(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let folder = bench.scratch().join("day");
    let windows = u64::from(WINDOWS * bench.scale_percent / 100).max(SPAN.end);
    if !folder.exists() {
        fill(&folder, &record_builds(bench)?, windows)?;
    }
    let files = files_in(&folder)?;
    let bytes: u64 = files.iter().filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum();
    sheet.metric("the folder, MB", &[]).add(OURS, bytes as f64 / MB);

    let whole = std::slice::from_ref(&folder);
    let [since, until] = [SPAN.start, SPAN.end].map(start_of);
    let span = ["--since", &since, "--until", &until];
    let page = ["-o", &bench.file("day.html")];
    let mut builds = vec![(OURS, &bench.profiler)];
    builds.extend(bench.beside.iter().map(|beside| (BESIDE, beside)));
    for &(subject, binary) in builds.iter().cycle().skip(bench.turn).take(builds.len()) {
        let (seconds, usage) = report(binary, whole, &[])?;
        sheet.metric("to a table: time, s", &[RatioAtMost(0.4, BESIDE)]).add(subject, seconds);
        sheet.metric("to a table: CPU time, s", &[]).add(subject, usage.cpu_seconds);
        add_page(sheet, subject, report(binary, whole, &page)?.1);
        add_span(sheet, subject, report(binary, whole, &span)?.0);
    }
    add_page(sheet, TENTH, report(&bench.profiler, &files[..files.len() / 10], &page)?.1);
    let of_span = &files[SPAN.start as usize..SPAN.end as usize];
    add_span(sheet, ALONE, report(&bench.profiler, of_span, &[])?.0);
    Ok(())
}

fn add_page(sheet: &mut Sheet, subject: &'static str, usage: Usage) {
    let targets = [AtMost(250.0), RatioAtMost(3.0, TENTH)];
    sheet.metric("to HTML: peak RSS, MB", &targets).add(subject, usage.peak_rss_mb);
}

fn add_span(sheet: &mut Sheet, subject: &'static str, seconds: f64) {
    sheet.metric("fifteen minutes: time, s", &[RatioAtMost(1.5, ALONE)]).add(subject, seconds);
}

fn report(binary: &Path, inputs: &[PathBuf], flags: &[&str]) -> Result<(f64, Usage)> {
    let (mut command, start) = (Command::new(binary), Instant::now());
    command.args(["report", "-q"]).args(inputs).args(flags).stdout(Stdio::null());
    let usage = Usage::wait_for(command.spawn()?)?;
    Ok((start.elapsed().as_secs_f64(), usage))
}

/// Windows of clean builds. A high rate gives in a minute what the usual one gives in half an hour.
fn record_builds(bench: &Bench) -> Result<Vec<Vec<u8>>> {
    let script = "trap exit TERM; while sh \"$0\" \"$1\"; do :; done";
    let mut builds = Command::new("sh");
    let builds = Background::start(builds.args([
        "-c",
        script,
        &bench.file("cargo.sh"),
        &bench.file("crate"),
    ]))?;
    let folder = tempfile::tempdir_in(bench.scratch())?;
    let mut agent = Command::new(&bench.profiler);
    agent.args([
        "agent",
        "-q",
        "-F499",
        "--interval=100ms",
        "-d",
        &bench.scaled(60),
        "--children",
        "-p",
    ]);
    agent.arg(builds.0.id().to_string()).arg("--dir").arg(folder.path()).run()?;
    drop(builds);

    let (mut windows, mut parts, merged) = (Vec::new(), Vec::new(), bench.file("window.pb.gz"));
    for part in files_in(folder.path())? {
        parts.push(part);
        report(&bench.profiler, &parts, &["-o", &merged])?;
        if fs::metadata(&merged)?.len() >= WINDOW_BYTES {
            windows.push(fs::read(&merged)?);
            parts.clear();
        }
    }
    ensure!(!windows.is_empty(), "the builds gave too few samples for a window");
    Ok(windows)
}

/// Repeats the recorded windows under new times. Gzip's members are read as one stream, and in
/// protobuf a later field replaces an earlier one, so each copy only has its time appended.
fn fill(folder: &Path, recorded: &[Vec<u8>], windows: u64) -> Result<()> {
    fs::create_dir(folder)?;
    for (index, window) in (0..windows).zip(recorded.iter().cycle()) {
        let start = FIRST_START + index * WINDOW_SECONDS;
        let mut fields = Vec::new();
        for (field, seconds) in TIME_FIELDS.into_iter().zip([start, WINDOW_SECONDS]) {
            int64::encode(field, &(seconds as i64 * 1_000_000_000), &mut fields);
        }
        let mut gzip = GzEncoder::new(window.clone(), Compression::fast());
        gzip.write_all(&fields)?;
        fs::write(
            folder.join(format!("{}-00000000.pb.gz", start_of(index).replace(':', ""))),
            gzip.finish()?,
        )?;
    }
    Ok(())
}

fn start_of(window: u64) -> String {
    let start = UNIX_EPOCH + Duration::from_secs(FIRST_START + window * WINDOW_SECONDS);
    humantime::format_rfc3339_millis(start).to_string()
}

/// The profiles in a folder, oldest first.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|it| it == "gz"));
    files.sort();
    Ok(files)
}
