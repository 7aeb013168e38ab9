//! The scenarios that ask what `--mode heap` costs its target.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Bench;
use super::calls::{EMPTY_PROBES, build_loops, nanos};
use super::process::Background;
use super::sheet::Target::RatioAtMost;
use super::sheet::{OURS, Sheet};
use crate::shell::{Run, command};

const ALONE: &str = "no profiler";

pub fn pairs(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let (cost, count) = (build_loops(bench)?, bench.scaled(1_000_000));
    let (pairs, probed) = ([&cost, "heap", &count], [&cost, "entries", &count]);
    let bare = nanos(command("env"), &pairs)?;
    sheet.metric("a malloc and a free, ns", &[]).add(ALONE, bare);
    let added = sheet.metric("added to each pair, ns", &[RatioAtMost(1.3, EMPTY_PROBES)]);
    added.add(EMPTY_PROBES, nanos(command("env"), &probed)?);
    let mut profiler = ours(bench);
    profiler.arg("--");
    added.add(OURS, nanos(profiler, &pairs)? - bare);
    ensure_allocated(bench, count.parse::<u64>()? * 64 / 2)
}

pub fn redis(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let requests = bench.scaled(100_000);
    let run = |is_recorded: bool| -> Result<f64> {
        // The path of a socket must be short.
        let folder = tempfile::tempdir()?;
        let mut server = command("redis-server");
        server.current_dir(&folder).args(["--port", "0", "--unixsocket", "socket", "--save", ""]);
        let mut server = Background::start(&mut server)?;
        let mut log = std::iter::repeat_with(|| server.read_line().unwrap_or_default());
        log.find(|line| line.is_empty() || line.to_lowercase().contains("ready to accept"));
        let mut profiler = ours(bench);
        profiler.args(["--pid", &server.0.id().to_string()]);
        profiler.args(["--", "sh", "-c", "echo ready; exec sleep 3600"]);
        let _recording =
            is_recorded.then(|| Background::start_until_ready(&mut profiler)).transpose()?;
        let mut load = command("redis-benchmark");
        load.current_dir(&folder).args(["-s", "socket", "--csv", "-t", "set", "-r", "1000000"]);
        let table = load.args(["-n", &requests]).read()?;
        let rate = table.lines().last().and_then(|row| row.split('"').nth(3)?.parse().ok());
        rate.context("redis-benchmark gave no rate")
    };
    compare(bench, sheet, "SET commands a second", run)
}

pub fn postgres(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let run = |is_recorded: bool| -> Result<f64> {
        let (mut script, profiler) = (command("sh"), ours(bench));
        script.arg(bench.file("postgres.sh")).arg(bench.seconds(10.0).as_secs().to_string());
        if is_recorded {
            script.arg(profiler.get_program()).args(profiler.get_args());
        }
        let said = script.stderr(Stdio::null()).read()?;
        let rate =
            said.lines().find_map(|it| it.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
        rate.context("pgbench gave no rate")
    };
    compare(bench, sheet, "transactions a second", run)
}

fn compare(
    bench: &Bench,
    sheet: &mut Sheet,
    unit: &str,
    run: impl Fn(bool) -> Result<f64>,
) -> Result<()> {
    let (alone, recorded) = (run(false)?, run(true)?);
    ensure_allocated(bench, 1 << 20)?;
    let rates = sheet.metric(unit, &[]);
    rates.add(ALONE, alone);
    rates.add(OURS, recorded);
    sheet.metric("throughput, over that alone", &[]).add(OURS, recorded / alone);
    Ok(())
}

fn ours(bench: &Bench) -> Command {
    let mut profiler = command(&bench.profiler);
    profiler.args(["--quiet", "--mode=heap", "--stats", &bench.file("heap.json")]);
    profiler.args(["-o", &bench.file("heap.folded")]);
    profiler
}

/// A figure means nothing unless the allocations were seen.
fn ensure_allocated(bench: &Bench, least_bytes: u64) -> Result<()> {
    let stats: Value = serde_json::from_slice(&fs::read(bench.file("heap.json"))?)?;
    fs::remove_file(bench.file("heap.json"))?;
    let seen = stats["heap"]["alloc_space"].as_u64();
    ensure!(seen >= Some(least_bytes), "saw {seen:?} bytes, and expected {least_bytes} or more");
    Ok(())
}
