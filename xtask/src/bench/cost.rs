//! Scenarios that ask what recording costs, beside the peers.

use std::process::Command;

use anyhow::{Context, Result};

use super::Bench;
use super::process::Background;
use super::recording::Recording;
use super::sheet::Sheet;
use super::sheet::Target::{AtLeast, AtMost, RatioAtLeast, RatioAtMost};
use super::tools::{Job, Product, Subject, Tool};

const TOOLS: [Tool; 3] = [Tool::Ours, Tool::PerfDwarf, Tool::ProfileBee];
const PERF: &str = Tool::PerfDwarf.name();
const BEYOND: &str = "wall time beyond the duration, s";
const IN_KERNEL: &str = "samples counted in the kernel, %";
const RAW_DATA: &str = "raw data on disk, MB";

pub fn steady(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let maze =
        Background::start(Command::new(bench.file("known")).args(["maze", "9999999", "8", "28"]))?;
    let job = Job::new(Subject::Pid(maze.0.id(), bench.seconds(20.0)), Product::FlameGraph);
    bench.compare(sheet, &TOOLS, &job, |sheet, tool, run| {
        for (metric, target, value) in [
            ("the tool's CPU time, s", RatioAtMost(0.03, PERF), run.usage.cpu_seconds),
            (BEYOND, RatioAtMost(0.03, PERF), run.lag),
            ("peak RSS, MB", RatioAtMost(0.10, PERF), run.usage.peak_rss_mb),
            (RAW_DATA, AtMost(0.0), run.raw_data_mb()?),
            ("kernel memory in maps and rings, MB", AtMost(5.0), run.kernel_memory_mb()?),
        ] {
            sheet.metric(metric, &[target]).add(tool.name(), value);
        }
        if tool.has_stats() {
            sheet
                .metric(IN_KERNEL, &[AtLeast(99.0)])
                .add(tool.name(), run.stat_percent("counted_in_kernel")?);
        }
        Ok(())
    })
}

/// The timer interrupt costs every sampler the same, so the base is perf with no stacks.
pub fn slowdown(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let command = [&bench.file("known"), "fixed", &bench.scaled(100_000)];
    let job = Job { hertz: 9973, ..Job::command(&command, Product::Unused) };
    let tools = [Tool::Ours, Tool::PerfNoStacks, Tool::PerfDwarf, Tool::ProfileBee, Tool::Nothing];
    bench.compare(sheet, &tools, &job, |sheet, tool, run| {
        let target = RatioAtMost(1.02, Tool::PerfNoStacks.name());
        sheet
            .metric("run time, s", &[target])
            .add(tool.name(), run.read("stdout")?.trim().parse()?);
        Ok(())
    })
}

pub fn crowd(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    const EMPTY: &str = "ours, no crowd";
    /// Ours takes so little time that one stall can double it, so a median needs more runs.
    const REPEATS: usize = 7;
    let targets = [RatioAtMost(0.05, Tool::PerfFramePointers.name()), RatioAtMost(1.3, EMPTY)];
    let job =
        Job { hertz: 99, ..Job::new(Subject::Machine(bench.seconds(2.0)), Product::FlameGraph) };
    // Something to draw, or perf's pipeline fails.
    let _busy = Background::start(Command::new(bench.file("known")).args(["split", "9999999"]))?;
    for _ in 0..REPEATS {
        sheet.metric(BEYOND, &targets).add(EMPTY, Recording::make(bench, Tool::Ours, &job)?.lag);
    }

    let args = ["crowd", "3600", &bench.scaled(29_222)];
    let _crowd = Background::start_until_ready(Command::new(bench.file("known")).args(args))?;
    // The kernel is busy for a few seconds after that many forks, which would count against the first tool.
    std::thread::sleep(bench.seconds(4.0));
    // perf's DWARF mode would write the stack memory of every process on the machine to disk.
    let tools = [&[Tool::Ours; REPEATS][..], &[Tool::PerfFramePointers, Tool::ProfileBee]].concat();
    bench.compare(sheet, &tools, &job, |sheet, tool, run| {
        sheet.metric(BEYOND, &targets).add(tool.name(), run.lag);
        Ok(())
    })
}

pub fn build(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let (plain, inlined) =
        ("from its end to the graph, s", "the same, ours with inlined frames, s");
    let (plain_target, inlined_target) = ([RatioAtMost(0.5, PERF)], [RatioAtMost(1.0, PERF)]);
    let command = ["sh", &bench.file("cargo.sh"), &bench.file("crate")];
    let job = Job::command(&command, Product::FlameGraph);

    let without_inlining = Job { our_flags: &["--no-inline"], ..job.clone() };
    bench.compare(sheet, &TOOLS, &without_inlining, |sheet, tool, run| {
        sheet.metric(plain, &plain_target).add(tool.name(), run.lag);
        if tool == Tool::PerfDwarf {
            sheet.metric(inlined, &inlined_target).add(PERF, run.lag);
        }
        Ok(())
    })?;
    bench.compare(sheet, &[Tool::Ours], &job, |sheet, tool, run| {
        sheet.metric(inlined, &inlined_target).add(tool.name(), run.lag);
        let in_kernel = run.stat_percent("counted_in_kernel")?;
        sheet.metric(IN_KERNEL, &[AtLeast(95.0)]).add(tool.name(), in_kernel);
        Ok(())
    })
}

pub fn dd(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let script = r#"timeout --foreground -s INT "$1" dd if=/dev/zero of="$2" bs=4k oflag=dsync 2>&1; rm "$2""#;
    let seconds = bench.seconds(3.0).as_secs_f64().to_string();
    let command = ["sh", "-c", script, "sh", &seconds, &bench.file("written")];
    let job = Job { mode: "off-cpu", ..Job::command(&command, Product::Unused) };
    bench.compare(sheet, &[Tool::Ours, Tool::PerfDwarf, Tool::Nothing], &job, |sheet, tool, run| {
        let report = run.read("stdout")?;
        let writes = report.lines().find_map(|line| line.strip_suffix("+0 records out"));
        let target = RatioAtLeast(0.9, Tool::Nothing.name());
        sheet
            .metric("writes", &[target])
            .add(tool.name(), writes.context("dd gave no count")?.parse()?);
        sheet.metric(RAW_DATA, &[AtMost(0.0)]).add(tool.name(), run.raw_data_mb()?);
        Ok(())
    })
}

/// Each tool starts its command once sampling is on.
pub fn start_up(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let job = Job::command(&["sleep", "0.2"], Product::Unused);
    bench.compare(sheet, &TOOLS, &job, |sheet, tool, run| {
        sheet
            .metric("from launch until the command runs, ms", &[RatioAtMost(0.15, PERF)])
            .add(tool.name(), run.lead * 1e3);
        Ok(())
    })
}
