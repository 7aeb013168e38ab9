//! The agent's cost over time, beside work whose samples keep meeting code not seen before.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::Bench;
use super::process::{Background, KernelUse, MB, thread_seconds};
use super::sheet::Target::{AtMost, RatioAtMost};
use super::sheet::{OURS, Sheet};
use super::stacks::percent;
use crate::cargo::cargo;
use crate::shell::{Run, command};
use crate::{packages, python, runtimes};

const SECOND_QUARTER: &str = "ours, quarter 2";
const QUARTERS: [&str; 4] = ["ours, quarter 1", SECOND_QUARTER, "ours, quarter 3", OURS];
const LOOKS_PER_QUARTER: u32 = 100;
/// How long each runtime's passing process lives.
const VISIT: Duration = Duration::from_secs(2);

/// Part of a frame that it shows, a program, and its arguments.
type Churner = (&'static str, &'static str, &'static [&'static str]);
const CHURNERS: [Churner; 6] = [
    ("names.py)", python::DEBIAN, &["-B", "tests/workloads/python/names.py", "reused"]),
    ("shop.Churn", runtimes::JAVA, &["shop.Churn"]),
    ("shapes.js)", "node", &["--expose-gc", "tests/workloads/node/shapes.js", "churn"]),
    ("shop.rb)", "/usr/bin/ruby", &["tests/workloads/ruby/shop.rb"]),
    ("shop.php)", "/usr/bin/php", &["tests/workloads/php/shop.php"]),
    ("shop.pl)", "/usr/bin/perl", &["tests/workloads/perl/shop.pl"]),
];

pub fn beside_builds(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    let build = || {
        let target = tempfile::tempdir_in(bench.scratch())?;
        let flags = ["build", "--quiet", "--offline", "--package=xtask", "--target-dir"];
        cargo().args(flags).arg(target.path()).run()
    };
    soak(bench, sheet, build).map(drop)
}

/// Each runtime has one process that makes and drops code throughout, and others that come and go.
pub fn beside_runtimes(bench: &Bench, sheet: &mut Sheet) -> Result<()> {
    packages::install_debian(&["default-jdk-headless", "php-cli", "ruby"])?;
    let scratch = tempfile::tempdir_in(bench.scratch())?;
    let source = "tests/workloads/java/Churn.java";
    command(runtimes::JAVAC).arg("-d").arg(scratch.path()).arg(source).run()?;
    let start = |&(_, program, args): &Churner| -> Result<Background> {
        let mut churner = command(program);
        churner.args(args).env("CLASSPATH", scratch.path()).stdin(Stdio::piped());
        let files = tempfile::tempdir_in(&scratch)?.keep();
        let mut churner = Background::start(churner.env("SCRATCH", files))?;
        ensure!(churner.read_line()?.starts_with("ready"), "{program} did not start");
        // Ruby's, PHP's and Perl's wait to be told what to do.
        churner.0.stdin.as_mut().expect("piped").write_all(b"churn 9999999\n")?;
        Ok(churner)
    };
    let _residents = CHURNERS.iter().map(start).collect::<Result<Vec<_>>>()?;
    let end = Instant::now() + 4 * quarter(bench);
    let folder = thread::scope(|scope| {
        let visits = scope.spawn(|| {
            let mut turns = CHURNERS.iter().cycle().take_while(|_| Instant::now() < end);
            turns.try_for_each(|churner| start(churner).map(|_visitor| thread::sleep(VISIT)))
        });
        // With its share of the CPUs, a larger build would outlast the soak by minutes.
        let build = || command("sh").args([bench.file("cargo.sh"), bench.file("crate")]).run();
        let folder = soak(bench, sheet, build);
        visits.join().expect("visits do not panic").and(folder)
    })?;

    // The figures mean nothing unless each runtime was read.
    let folded = scratch.path().join("all.folded");
    command(&bench.profiler).args(["report", "-q", "-o"]).args([&folded, folder.path()]).run()?;
    for (frame, program, _) in CHURNERS {
        let share = percent(&folded, |_| true, |stack| stack.mentions(frame))?;
        ensure!(share > 1.0, "{program}'s frames are in only {share}% of the samples");
    }
    Ok(())
}

fn quarter(bench: &Bench) -> Duration {
    bench.seconds(300.0)
}

/// Returns the agent's folder.
fn soak(
    bench: &Bench,
    sheet: &mut Sheet,
    build: impl Fn() -> Result<()> + Sync,
) -> Result<TempDir> {
    let quarter = quarter(bench);
    let folder = tempfile::tempdir_in(bench.scratch())?;
    let mut agent = Command::new(&bench.profiler);
    let agent = Background::start(agent.args(["agent", "-q", "--dir"]).arg(folder.path()))?;
    let end = Instant::now() + 4 * quarter;
    thread::scope(|scope| {
        let builds =
            scope.spawn(|| (0..).take_while(|_| Instant::now() < end).try_for_each(|_| build()));
        QUARTERS.iter().try_for_each(|subject| watch(agent.0.id(), quarter, subject, sheet))?;
        builds.join().expect("builds do not panic")
    })?;
    ensure!(fs::read_dir(folder.path())?.count() > 1, "the agent wrote no window");
    Ok(folder)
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
        ("mean RSS, MB", &[RatioAtMost(1.1, SECOND_QUARTER), AtMost(80.0)][..], mean(resident_mb)),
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
    thread_seconds(pid, |name| name == "naming")
}

fn number(text: &str, index: usize) -> Result<f64> {
    let word = text.split_whitespace().nth(index);
    word.and_then(|word| word.parse().ok()).with_context(|| format!("/proc gave {text:?}"))
}
