//! The scenario that asks what `--call` adds to each call, in the target and in its neighbours.

use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Bench;
use super::process::Background;
use super::sheet::Target::{AtMost, RatioAtMost};
use super::sheet::{OURS, Sheet};
use crate::shell::{Run, command};

const TRACE: &str = "perf trace -s";
const RECORD: &str = "perf record";
const RECORD_BOTH: &str =
    "perf record --no-buildid -e syscalls:sys_enter_write -e syscalls:sys_exit_write";
pub const EMPTY_PROBES: &str = "empty probes";

pub fn build_loops(bench: &Bench) -> Result<String> {
    let cost = bench.file("cost");
    command("gcc").args(["-O2", "tests/workloads/calls/cost.c", "-o", &cost]).run()?;
    Ok(cost)
}

pub fn calls(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let cost = build_loops(bench)?;
    let writes = [&cost, "write", &bench.scaled(2_000_000)];
    let bare = nanos(command("env"), &writes)?;
    sheet.metric("a one-byte write, ns", &[]).add("no profiler", bare);
    let targets = [RatioAtMost(0.5, TRACE), RatioAtMost(0.5, RECORD)];
    let added = sheet.metric("--call write: added to each, ns", &targets);
    // perf's cost for each call is high, so fewer calls will do.
    for (peer, args, count) in [(TRACE, TRACE, 100_000), (RECORD, RECORD_BOTH, 500_000)] {
        added.add(peer, nanos(perf(bench, args), &[&cost, "write", &bench.scaled(count)])? - bare);
    }
    added.add(OURS, nanos_when_timed(bench, "write", &writes)? - bare);

    let recording = Background::start_until_ready(ours(bench, "write").args([&cost, "idle"]))?;
    let beside = nanos(command("env"), &writes)?;
    drop(recording);
    sheet
        .metric("added to a neighbour's, over a bare one's time", &[AtMost(0.5)])
        .add(OURS, beside / bare - 1.0);

    let count = bench.scaled(500_000);
    let (calls, probed) = ([&cost, "function", &count], [&cost, "probed", &count]);
    let bare = nanos(command("env"), &calls)?;
    let added =
        sheet.metric("--call FUNCTION: added to each, ns", &[RatioAtMost(1.3, EMPTY_PROBES)]);
    added.add(EMPTY_PROBES, nanos(command("env"), &probed)? - bare);
    added.add(OURS, nanos_when_timed(bench, "pushes", &calls)? - bare);
    Ok(())
}

/// The time of one call, by the workload's own clock.
pub fn nanos(mut tool: Command, workload: &[&str; 3]) -> Result<f64> {
    let output = tool.args(workload).stdin(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{tool:?}: {}: {said}", output.status);
    String::from_utf8(output.stdout)?.trim().parse().context("cost.c gave no time")
}

/// A time means nothing unless every call was counted.
fn nanos_when_timed(bench: &Bench, call: &str, workload: &[&str; 3]) -> Result<f64> {
    let nanos = nanos(ours(bench, call), workload)?;
    let stats: Value = serde_json::from_slice(&fs::read(bench.file("calls.json"))?)?;
    let (counted, made) = (stats["calls"][call]["count"].as_u64(), workload[2].parse()?);
    ensure!(counted >= Some(made), "counted {counted:?} of {made} calls of {call}");
    Ok(nanos)
}

fn ours(bench: &Bench, call: &str) -> Command {
    let mut profiler = command(&bench.profiler);
    profiler.args(["--quiet", "--call", call, "--stats", &bench.file("calls.json")]);
    profiler.args(["-o", &bench.file("calls.folded"), "--"]);
    profiler
}

/// perf needs tracefs, which it gets in a mount namespace of its own.
fn perf(bench: &Bench, words: &str) -> Command {
    let script = r#"mount -t tracefs tracefs /sys/kernel/tracing 2>/dev/null; exec "$@""#;
    let mut perf = command("unshare");
    perf.args(["--mount", "sh", "-c", script, "sh"]).args(words.split(' '));
    perf.args(["-o", &bench.file("calls.perf"), "--"]);
    perf
}
