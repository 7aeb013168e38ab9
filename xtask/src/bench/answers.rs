//! Scenarios that ask whether the stacks are whole.

use anyhow::Result;

use super::Bench;
use super::sheet::{Sheet, Target};
use super::stacks::{Stack, percent};
use super::tools::{Job, Product, Tool};

const TOOLS: [Tool; 4] = [Tool::Ours, Tool::PerfFramePointers, Tool::PerfDwarf, Tool::ProfileBee];

fn compare(
    bench: &Bench,
    sheet: &mut Sheet,
    command: &[&str],
    target: f64,
    among: impl Fn(&Stack) -> bool,
    good: impl Fn(&Stack) -> bool,
) -> Result<()> {
    let job = Job::command(command, Product::Folded);
    bench.compare(sheet, &TOOLS, &job, |sheet, tool, recording| {
        let share = percent(&recording.folded(), &among, &good)?;
        sheet.metric("right stacks, %", &[Target::AtLeast(target)]).add(tool.name(), share);
        if tool.has_stats() {
            sheet
                .metric("whole by --stats, %", &[])
                .add(tool.name(), recording.stat_percent("whole")?);
        }
        Ok(())
    })
}

fn in_burn(stack: &Stack) -> bool {
    stack.count(&["burn"]) > 0
}

pub fn maze(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let command = [&bench.file("known"), "maze", &bench.scaled(4000), "20", "28"];
    let good = |stack: &Stack| stack.reaches_root() && stack.count(&["left", "right"]) == 28;
    compare(bench, sheet, &command, 99.9, in_burn, good)
}

pub fn deep(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let command = [&bench.file("known"), "deep", &bench.scaled(4000), "500"];
    let good = |stack: &Stack| stack.reaches_root() && stack.count(&["descend"]) == 500;
    compare(bench, sheet, &command, 99.9, in_burn, good)
}

pub fn short_lived(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let command =
        [&bench.file("many"), "runs", &bench.scaled(300), &bench.file("known"), "split", "10"];
    let good = |stack: &Stack| stack.reaches_root() && stack.is_named();
    compare(bench, sheet, &command, 99.0, |stack| stack.is_of("known"), good)
}

pub fn cargo(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let command = ["sh", &bench.file("cargo.sh"), &bench.file("crate")];
    compare(bench, sheet, &command, 99.0, |_| true, |stack| stack.reaches_root())
}

pub fn postgres(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let command = ["sh", &bench.file("postgres.sh"), &bench.scaled(5)];
    let among = |stack: &Stack| stack.is_of("postgres");
    compare(bench, sheet, &command, 99.0, among, |stack| stack.reaches_root())
}

pub fn python(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    const WORK: &str = "import json, re, sys
for _ in range(int(sys.argv[1])):
    text = json.dumps([{'n': n, 's': str(n) * 3} for n in range(2000)])
    sorted(json.loads(text), key=lambda row: row['s']), re.findall(r'\\d+', text)";
    let command = ["/usr/bin/python3", "-c", WORK, &bench.scaled(1000)];
    compare(bench, sheet, &command, 99.5, |_| true, |stack| stack.reaches_root())
}

pub fn node(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    const WORK: &str = "const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
for (const end = Date.now() + Number(process.argv[1]); Date.now() < end; )
  JSON.parse(JSON.stringify(Array.from({ length: 500 }, (_, n) => ({ n, fib: fib(n % 20) }))));";
    let command = ["node", "--perf-basic-prof", "-e", WORK, &bench.scaled(4000)];
    compare(bench, sheet, &command, 99.0, |_| true, |stack| stack.reaches_root())
}
