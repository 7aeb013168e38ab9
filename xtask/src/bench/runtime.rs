//! The scenario that asks what reading a language runtime costs, beside that language's own tool.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Bench;
use super::process::Background;
use super::recording::Recording;
use super::sheet::Target::{AtLeast, RatioAtMost};
use super::sheet::{OURS, Sheet};
use super::stacks::{Stack, percent};
use super::tools::{Job, Product, Subject, Tool};
use crate::python;
use crate::shell::command;

const NATIVE: &str = "ours, native";
/// About 4.8 s of `fixed.py`.
const ROUNDS: u32 = 920;
/// Each tool stops when the program does, long before this.
const LONGEST: Duration = Duration::from_secs(600);

/// Each tool attaches as the work begins, so our shares include the time to warm up.
pub fn python(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let mut turns = vec![
        (OURS, Tool::Ours, &[][..]),
        (NATIVE, Tool::Ours, &["--frames=native"]),
        (Tool::PySpy.name(), Tool::PySpy, &[]),
        (Tool::Nothing.name(), Tool::Nothing, &[]),
    ];
    turns.extend(bench.beside.is_some().then_some((Tool::Beside.name(), Tool::Beside, &[][..])));
    for &(subject, tool, our_flags) in turns.iter().cycle().skip(bench.turn).take(turns.len()) {
        let args = ["-B", "tests/workloads/python/fixed.py", &bench.scaled(ROUNDS)];
        let mut program = Background::start_until_ready(command(python::DEBIAN).args(args))?;
        let job = Job::new(Subject::Pid(program.0.id(), LONGEST), Product::Folded);
        let run = Recording::make(bench, tool, &Job { our_flags, ..job })?;
        let seconds = program.read_line()?.trim().parse().context("fixed.py gave no time")?;

        let target = RatioAtMost(1.02, NATIVE);
        sheet.metric("the program's run time, s", &[target]).add(subject, seconds);
        if tool != Tool::Nothing {
            let target = RatioAtMost(0.04, Tool::PySpy.name());
            sheet.metric("the tool's CPU time, s", &[target]).add(subject, run.usage.cpu_seconds);
        }
        if tool.has_stats() && subject != NATIVE {
            let named = percent(&run.folded(), |_| true, is_whole_and_named)?;
            for (metric, least, value) in [
                ("whole, with all 42 Python frames named, %", 99.0, named),
                ("samples counted in the kernel, %", 97.0, run.stat_percent("counted_in_kernel")?),
            ] {
                sheet.metric(metric, &[AtLeast(least)]).add(subject, value);
            }
        }
    }
    Ok(())
}

fn is_whole_and_named(stack: &Stack) -> bool {
    let count = |name| stack.count_in_script(name, "python/fixed.py");
    stack.reaches_root() && [count("<module>"), count("descend"), count("work")] == [1, 40, 1]
}
