//! The scenarios that ask what reading a language runtime costs.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Bench;
use super::process::Background;
use super::recording::Recording;
use super::sheet::Target::{AtLeast, RatioAtMost};
use super::sheet::{OURS, Sheet};
use super::stacks::{Stack, percent};
use super::tools::{Job, Product, Subject, Tool};
use crate::scripts::{self, Language};
use crate::shell::{Run, command, workspace};
use crate::{packages, python, runtimes};

const NATIVE: &str = "ours, native";
/// Each tool stops when the program does, long before this.
const LONGEST: Duration = Duration::from_secs(600);

struct Workload {
    /// It takes a number of rounds, says `ready`, and then prints how long they took.
    command: Command,
    /// As many as take about five seconds.
    rounds: u32,
    /// The language's own profiler, and the most of its CPU time that we may take.
    peer: Option<(Tool, f64)>,
    least_named_percent: f64,
    is_named: fn(&Stack) -> bool,
}

pub fn python(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let mut command = command(python::DEBIAN);
    command.args(["-B", "tests/workloads/python/fixed.py"]);
    let is_named = |stack: &Stack| {
        let count = |name| stack.count_in_script(name, "python/fixed.py");
        [count("<module>"), count("descend"), count("work")] == [1, 40, 1]
    };
    let peer = Some((Tool::PySpy, 0.04));
    measure(
        bench,
        sheet,
        Workload { command, rounds: 920, peer, least_named_percent: 99.0, is_named },
    )
}

pub fn jvm(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    packages::install_debian(&["default-jdk-headless"])?;
    let classes = tempfile::tempdir()?;
    let source = "tests/workloads/java/Shares.java";
    command(runtimes::JAVAC).arg("-d").arg(classes.path()).arg(source).run()?;
    let mut java = command(runtimes::JAVA);
    java.arg("-cp").arg(classes.path()).arg("shop.Shares");
    measure(bench, sheet, Workload::with_jit(java))
}

pub fn v8(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let mut node = command("node");
    node.arg("tests/workloads/node/shares.js");
    measure(bench, sheet, Workload::with_jit(node))
}

pub fn ruby(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    packages::install_debian(&["ruby"])?;
    let is_named = |stack: &Stack| descends(stack, "ruby/shop.rb", "<main>", "Object#");
    measure(bench, sheet, Workload::shop(&scripts::RUBY, "ruby/shop.rb", 3000, is_named))
}

pub fn php(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    packages::install_debian(&["php-cli"])?;
    let is_named = |stack: &Stack| descends(stack, "php/shop.php", "{main}", "Shop\\");
    measure(bench, sheet, Workload::shop(&scripts::PHP, "php/shop.php", 3600, is_named))
}

pub fn perl(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let is_named = |stack: &Stack| descends(stack, "perl/shop.pl", "<main>", "main::");
    measure(bench, sheet, Workload::shop(&scripts::PERL, "perl/shop.pl", 3600, is_named))
}

/// Whether the stack is the one in which these workloads spend their time.
fn descends(stack: &Stack, file: &str, top_level: &str, scope: &str) -> bool {
    let count = |name| stack.count_in_script(&format!("{scope}{name}"), file);
    [stack.count_in_script(top_level, file), count("descend"), count("work")] == [1, 40, 1]
}

impl Workload {
    fn shop(language: &Language, file: &str, rounds: u32, is_named: fn(&Stack) -> bool) -> Self {
        let mut command = command(language.debian());
        command.arg(workspace().join("tests/workloads").join(file));
        Self { command, rounds, peer: None, least_named_percent: 99.0, is_named }
    }

    fn start(&self, rounds: &str) -> Result<Background> {
        let mut program = command(self.command.get_program());
        Background::start_until_ready(program.args(self.command.get_args()).arg(rounds))
    }

    fn with_jit(command: Command) -> Self {
        let is_named = |stack: &Stack| !stack.mentions("[unnamed jit code]");
        Self { command, rounds: 3500, peer: None, least_named_percent: 98.0, is_named }
    }
}

/// Each tool attaches as the work begins, so our shares include the time to warm up.
fn measure(bench: &Bench, sheet: &mut Sheet, workload: Workload) -> Result<()> {
    let mut turns = vec![
        (OURS, Tool::Ours, &[][..]),
        (NATIVE, Tool::Ours, &["--frames=native"]),
        (Tool::Nothing.name(), Tool::Nothing, &[]),
    ];
    turns.extend(workload.peer.map(|(peer, _)| (peer.name(), peer, &[][..])));
    turns.extend(bench.beside.is_some().then_some((Tool::Beside.name(), Tool::Beside, &[][..])));
    for &(subject, tool, our_flags) in turns.iter().cycle().skip(bench.turn).take(turns.len()) {
        let mut program = workload.start(&bench.scaled(workload.rounds))?;
        let job = Job::new(Subject::Pid(program.0.id(), LONGEST), Product::Folded);
        let run = Recording::make(bench, tool, &Job { our_flags, ..job })?;
        let seconds = program.read_line()?.trim().parse().context("the program gave no time")?;

        let target = RatioAtMost(1.02, NATIVE);
        sheet.metric("the program's run time, s", &[target]).add(subject, seconds);
        if tool != Tool::Nothing {
            let target = workload
                .peer
                .map_or(RatioAtMost(2.0, NATIVE), |(peer, most)| RatioAtMost(most, peer.name()));
            sheet.metric("the tool's CPU time, s", &[target]).add(subject, run.usage.cpu_seconds);
        }
    }
    measure_shares(bench, sheet, &workload)
}

/// This program does not end, since the samples of its exit would have none of its frames.
fn measure_shares(bench: &Bench, sheet: &mut Sheet, workload: &Workload) -> Result<()> {
    let program = workload.start(&(100 * workload.rounds).to_string())?;
    let job = Job::new(Subject::Pid(program.0.id(), bench.seconds(5.0)), Product::Folded);
    bench.compare(sheet, &[Tool::Ours], &job, |sheet, tool, run| {
        let is_good = |stack: &Stack| stack.reaches_root() && (workload.is_named)(stack);
        let named = percent(&run.folded(), |_| true, is_good)?;
        for (metric, least, value) in [
            ("whole, with their script frames named, %", workload.least_named_percent, named),
            ("samples counted in the kernel, %", 97.0, run.stat_percent("counted_in_kernel")?),
        ] {
            sheet.metric(metric, &[AtLeast(least)]).add(tool.name(), value);
        }
        Ok(())
    })
}
