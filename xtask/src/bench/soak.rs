//! The agent's cost over time, beside builds: many of their samples meet code not seen before.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::process::{Background, KernelUse, MB};
use super::sheet::Target::{AtMost, RatioAtMost};
use super::sheet::{OURS, Sheet};
use crate::cargo::cargo;
use crate::shell::Run;

const SECOND_QUARTER: &str = "ours, quarter 2";
const QUARTERS: [&str; 4] = ["ours, quarter 1", SECOND_QUARTER, "ours, quarter 3", OURS];
const LOOKS_PER_QUARTER: u32 = 100;

pub fn soak(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let quarter = bench.seconds(300.0);
    let folder = tempfile::tempdir_in(bench.scratch())?;
    let mut agent = Command::new(&bench.profiler);
    let agent = Background::start(agent.args(["agent", "-q", "--dir"]).arg(folder.path()))?;
    let end = Instant::now() + 4 * quarter;
    thread::scope(|scope| {
        let builds = scope.spawn(|| build_until(bench, end));
        QUARTERS.iter().try_for_each(|subject| watch(agent.0.id(), quarter, subject, sheet))?;
        builds.join().expect("builds do not panic")
    })?;
    ensure!(fs::read_dir(folder.path())?.count() > 1, "the agent wrote no window");
    Ok(())
}

fn build_until(bench: &Bench, end: Instant) -> Result<()> {
    while Instant::now() < end {
        let target = tempfile::tempdir_in(bench.scratch())?;
        let flags = ["build", "--quiet", "--offline", "--package=xtask", "--target-dir"];
        cargo().args(flags).arg(target.path()).run()?;
    }
    Ok(())
}

fn watch(pid: u32, length: Duration, subject: &'static str, sheet: &mut Sheet) -> Result<()> {
    let (start, before) = (Instant::now(), (cpu_seconds(pid)?, naming_seconds(pid)?));
    let (mut resident_mb, mut descriptors) = (0.0, 0.0);
    for _ in 0..LOOKS_PER_QUARTER {
        thread::sleep(length / LOOKS_PER_QUARTER);
        let pages = number(&fs::read_to_string(format!("/proc/{pid}/statm"))?, 1)?;
        ensure!(pages > 0.0, "the agent has exited");
        resident_mb += pages * rustix::param::page_size() as f64 / MB;
        descriptors += fs::read_dir(format!("/proc/{pid}/fd"))?.count() as f64;
    }
    let mean = |sum| sum / f64::from(LOOKS_PER_QUARTER);
    let share = |seconds| 100.0 * seconds / start.elapsed().as_secs_f64();
    for (metric, targets, value) in [
        ("mean RSS, MB", &[RatioAtMost(1.1, SECOND_QUARTER)][..], mean(resident_mb)),
        ("mean descriptors", &[], mean(descriptors)),
        ("kernel memory at the end, MB", &[], KernelUse::of(pid)?.memory_mb),
        ("CPU, % of one core", &[AtMost(0.5)], share(cpu_seconds(pid)? - before.0)),
        ("of which naming, % of one core", &[], share(naming_seconds(pid)? - before.1)),
    ] {
        sheet.metric(metric, targets).add(subject, value);
    }
    Ok(())
}

/// Threads that have exited count too.
fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks = number(after_name, 11)? + number(after_name, 12)?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

fn naming_seconds(pid: u32) -> Result<f64> {
    let mut nanos = 0.0;
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let task = task?.path();
        if fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "naming\n") {
            nanos += number(&fs::read_to_string(task.join("schedstat"))?, 0)?;
        }
    }
    Ok(nanos / 1e9)
}

fn number(text: &str, index: usize) -> Result<f64> {
    let word = text.split_whitespace().nth(index);
    word.and_then(|word| word.parse().ok()).with_context(|| format!("/proc gave {text:?}"))
}
