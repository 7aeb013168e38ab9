//! Scenarios that compare the cost of some work with that of a small part of it.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Bench;
use super::calls::build_loops;
use super::process::{Background, KernelUse, Usage, thread_seconds};
use super::recording::Recording;
use super::sheet::Target::RatioAtMost;
use super::sheet::{OURS, Sheet};
use super::stacks::percent;
use super::tools::{Job, Product, Subject, Tool};
use crate::python;
use crate::shell::command;

const TENTH: &str = "ours, a tenth";
/// The recording ends with its target, long before this.
const LONGEST: Duration = Duration::from_secs(600);

pub fn churn(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    for (subject, count) in [(TENTH, bench.scaled(20_000)), (OURS, bench.scaled(200_000))] {
        let job =
            Job::command(&[&bench.file("many"), "runs", &count, "/bin/true"], Product::FlameGraph);
        let usage = Recording::make(bench, Tool::Ours, &job)?.usage;
        let each = usage.cpu_seconds * 1e6 / count.parse::<f64>()?;
        sheet.metric("CPU time per process, us", &[RatioAtMost(1.2, TENTH)]).add(subject, each);
        sheet.metric("peak RSS, MB", &[RatioAtMost(1.5, TENTH)]).add(subject, usage.peak_rss_mb);
    }
    Ok(())
}

pub fn native(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let (known, many) = (bench.file("known"), bench.file("many"));
    for (subject, factor) in [(TENTH, 1), (OURS, 10)] {
        let count = bench.scaled(200 * factor);
        // Nearly every sample of a 24-bit maze is a new stack, so the rate sets their number.
        for (what, hertz, command) in [
            ("duration", 997, &[&known, "maze", &bench.scaled(6000 * factor), "8", "28"][..]),
            ("stacks", 997 * factor, &[&known, "maze", &bench.scaled(10_000), "24", "28"]),
            ("processes", 997, &[&many, "processes", &count, "5"]),
            ("threads", 997, &[&many, "threads", &count, "5"]),
        ] {
            let job = Job { hertz, ..Job::command(command, Product::FlameGraph) };
            let usage = Recording::make(bench, Tool::Ours, &job)?.usage;
            note(sheet, what, subject, usage);
        }
    }
    Ok(())
}

/// These targets are large, so they are attached to: a command's memory would count as ours.
pub fn features(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let cost = build_loops(bench)?;
    let functions = [python::DEBIAN, "-B", "tests/workloads/python/functions.py"];
    for (subject, factor) in [(TENTH, 1), (OURS, 10)] {
        for (what, words, count, mode, our_flags, frame) in [
            ("script functions", &functions[..], 2000, "cpu", &[][..], "made_"),
            ("calls", &[&cost, "write"], 1_000_000, "cpu", &["--call=write"], "write"),
            ("live allocations", &[&cost, "hold"], 100_000, "heap", &["--period=640"], "main"),
        ] {
            let mut target = command("sh");
            target.args(["-c", r#"echo ready; sleep 1; exec "$@""#, "sh"]).args(words);
            let target = Background::start_until_ready(target.arg(bench.scaled(count * factor)))?;
            let job = Job::new(Subject::Pid(target.0.id(), LONGEST), Product::Folded);
            let run = Recording::make(bench, Tool::Ours, &Job { mode, our_flags, ..job })?;
            let share = percent(&run.folded(), |_| true, |stack| stack.mentions(frame))?;
            ensure!(share > 50.0, "{what}: {frame} is in only {share}% of the profile");
            note(sheet, what, subject, run.usage);
        }
    }
    Ok(())
}

pub fn cpus(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    const TWO: &str = "ours, on 2 CPUs";
    let target =
        Background::start(command(bench.file("known")).args(["maze", "9999999", "8", "28"]))?;
    for (subject, cpus) in [(TWO, "2"), (OURS, "256")] {
        let mut profiler = command("unshare");
        profiler.args(["--mount", "tests/workloads/cpus.sh", cpus]).arg(&bench.profiler);
        // Two CPUs take the ticks of all. From 128 Hz, the maps for 256 are at their largest.
        profiler.args(["-q", "-F131", "--children", "-o", &bench.file("cpus.folded")]);
        let profiler = Background::start(profiler.arg(format!("--pid={}", target.0.id())))?;
        let (pid, span) = (profiler.0.id(), bench.seconds(10.0));
        std::thread::sleep(Duration::from_secs(3));
        let before = thread_seconds(pid, |_| true)?;
        std::thread::sleep(span);
        let share = (thread_seconds(pid, |_| true)? - before) / span.as_secs_f64();
        for (metric, value) in [
            ("CPU time for each second, with its drain, ms", 1000.0 * share),
            ("kernel memory, MB", KernelUse::of(pid)?.memory_mb),
            ("descriptors", std::fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64),
        ] {
            sheet.metric(metric, &[RatioAtMost(128.0, TWO)]).add(subject, value);
        }
    }
    Ok(())
}

fn note(sheet: &mut Sheet, what: &str, subject: &'static str, usage: Usage) {
    for (metric, value) in [("CPU time, s", usage.cpu_seconds), ("peak RSS, MB", usage.peak_rss_mb)]
    {
        sheet.metric(&format!("{what}: {metric}"), &[RatioAtMost(10.0, TENTH)]).add(subject, value);
    }
}
