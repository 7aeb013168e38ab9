//! Scenarios that follow our own cost as the work changes.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::process::{Background, time_bpf_programs};
use super::recording::Recording;
use super::sheet::Target::{AtMost, RatioAtMost};
use super::sheet::{OURS, Sheet};
use super::stacks::percent;
use super::tools::{Job, Product, Subject, Tool};

pub fn depth(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let _timing = time_bpf_programs()?;
    let known = bench.file("known");
    let calls = ["1", "8", "32", "128", "500", "1000"].map(|depth| vec!["deep", "9999999", depth]);
    for args in calls.iter().chain([&vec!["maze", "9999999", "8", "28"]]) {
        // On one CPU, which it fills, so that every run of the program is a whole walk.
        let target =
            Background::start(Command::new("taskset").args(["-c", "0", &known]).args(args))?;
        let job = Job::new(Subject::Pid(target.0.id(), bench.seconds(3.0)), Product::Unused);
        let job = Job { our_flags: &["--cpu=0"], ..job };
        bench.compare(sheet, &[Tool::Ours], &job, |sheet, tool, run| {
            let ticks = f64::from(job.hertz) * bench.seconds(3.0).as_secs_f64();
            ensure!(run.stat("samples")? > 0.95 * ticks, "something else was using CPU 0");
            let seen: Vec<_> = run.kernel.iter().filter(|used| used.runs > 0).collect();
            // The first third includes the cache's misses.
            let (early, late) =
                seen.get(seen.len() / 3).zip(seen.last()).context("no run was timed")?;
            ensure!(late.runs > early.runs, "the eBPF program did not run");
            let nanos =
                (late.run_time_ns - early.run_time_ns) as f64 / (late.runs - early.runs) as f64;
            let metric = format!("{}, {} calls: ns per sample", args[0], args[args.len() - 1]);
            sheet.metric(&metric, &[]).add(tool.name(), nanos);
            Ok(())
        })?;
    }
    Ok(())
}

pub fn own_share(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let busy = |_| {
        Background::start(Command::new(bench.file("known")).args(["maze", "9999999", "8", "28"]))
    };
    let _busy =
        (0..std::thread::available_parallelism()?.get()).map(busy).collect::<Result<Vec<_>>>()?;
    let job = Job { hertz: 99, ..Job::new(Subject::Machine(bench.seconds(20.0)), Product::Folded) };
    let run = Recording::make(bench, Tool::Ours, &job)?;
    let name = bench.profiler.file_name().unwrap_or_default().to_string_lossy();
    let share = percent(&run.folded(), |_| true, |stack| stack.is_of(&name))?;
    sheet.metric("our share of the samples, %", &[AtMost(1.0)]).add(OURS, share);
    Ok(())
}

pub fn switches(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    // On one CPU, the pipe's time is all switches rather than waking idle CPUs.
    for (name, loops, cpus) in
        [("messaging", bench.scaled(200), "0-8191"), ("pipe", bench.scaled(200_000), "0")]
    {
        let command = [
            "taskset",
            "-c",
            cpus,
            "perf",
            "bench",
            "--format=simple",
            "sched",
            name,
            "-l",
            &loops,
        ];
        let job = Job::command(&command, Product::Unused);
        let seconds = |tool, job: &Job| -> Result<f64> {
            let output = Recording::make(bench, tool, job)?.read("stdout")?;
            output.trim().parse().with_context(|| format!("perf bench printed {output:?}"))
        };
        for mode in ["cpu", "off-cpu", "wall", "lock"] {
            let alone = seconds(Tool::Nothing, &job)?;
            let as_target = seconds(Tool::Ours, &Job { mode, ..job.clone() })?;

            let mut elsewhere = Command::new(&bench.profiler);
            elsewhere.args([
                "-q",
                "-o",
                &bench.file("neighbour.folded"),
                "--mode",
                mode,
                "--keep-root",
            ]);
            elsewhere.args(["--", "sh", "-c", "echo ready; exec cat"]).stdin(Stdio::piped());
            let mut elsewhere = Background::start_until_ready(elsewhere.stderr(Stdio::null()))?;
            let as_neighbour = seconds(Tool::Nothing, &job)?;
            elsewhere.0.wait()?;

            for (role, value) in [("target", as_target), ("neighbour", as_neighbour)] {
                let most = match (name, mode, role) {
                    ("pipe", "cpu", "neighbour") => Some(1.03),
                    ("pipe", "cpu", "target") => Some(1.05),
                    ("pipe", "off-cpu", "neighbour") => Some(1.08),
                    ("pipe", "off-cpu", "target") => Some(1.25),
                    _ => None,
                };
                let target = most.map(|most| RatioAtMost(most, Tool::Nothing.name()));
                let metric = format!("{name}, {mode} mode, as the {role}, s");
                let metric = sheet.metric(&metric, target.as_slice());
                metric.add(OURS, value);
                metric.add(Tool::Nothing.name(), alone);
            }
        }
    }
    Ok(())
}
