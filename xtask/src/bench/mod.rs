//! `cargo xtask bench`: right answers and cost, with every tool taking turns in one run.

mod answers;
mod calls;
mod cost;
mod day;
mod growth;
mod heap;
mod process;
mod recording;
mod runtime;
mod scaling;
mod sheet;
mod soak;
mod stacks;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cargo::{self, Profile};
use crate::shell::{
    Run, announce, command, env_as_root, find_on_path, is_root, target_dir, tools_dir, workspace,
};
use crate::{ebpf, packages, python};
use recording::Recording;
use sheet::Sheet;
use tools::{Job, Tool};

/// Adds one run's figures to the sheet.
type Scenario = fn(&Bench, &mut Sheet) -> Result<()>;

const SCENARIOS: [(&str, &str, Scenario); 33] = [
    ("maze", "a million call paths, 28 calls deep", answers::maze),
    ("deep", "one call path, 500 calls deep", answers::deep),
    ("short-lived", "300 processes of 10 ms, whole and named", answers::short_lived),
    ("cargo", "a clean cargo build", answers::cargo),
    ("postgres", "PostgreSQL under pgbench", answers::postgres),
    ("python", "Debian's python3", answers::python),
    ("node", "node with --perf-basic-prof", answers::node),
    ("steady", "256 call paths for 20 s", cost::steady),
    ("slowdown", "a fixed amount of work at 9,973 Hz", cost::slowdown),
    ("crowd", "the whole machine at 99 Hz, beside 29,222 idle processes", cost::crowd),
    ("build", "the wait after a clean cargo build", cost::build),
    ("dd", "off-CPU stacks of 3 s of dd oflag=dsync", cost::dd),
    ("start-up", "the time to the first sample", cost::start_up),
    ("runtime", "Python's frames, 42 deep, beside py-spy", runtime::python),
    ("jvm", "Java's frames, beside --frames native", runtime::jvm),
    ("v8", "Node's frames, beside --frames native", runtime::v8),
    ("ruby", "Ruby's frames, 40 deep, beside --frames native", runtime::ruby),
    ("php", "PHP's frames, 40 deep, beside --frames native", runtime::php),
    ("perl", "Perl's frames, 40 deep, beside --frames native", runtime::perl),
    ("calls", "what --call adds to a system call and to a function", calls::calls),
    ("heap", "what --mode heap adds to a malloc and a free", heap::pairs),
    ("heap-redis", "redis under redis-benchmark, in heap mode", heap::redis),
    ("heap-postgres", "PostgreSQL under pgbench, in heap mode", heap::postgres),
    ("churn", "200,000 short processes against 20,000", growth::churn),
    ("depth", "the eBPF program's own time, by stack depth", scaling::depth),
    (
        "own-share",
        "the profiler in its own profile of a busy machine, at 99 Hz",
        scaling::own_share,
    ),
    ("growth", "ten times the duration, stacks, processes and threads", growth::native),
    (
        "growth-features",
        "ten times the script functions, calls and live allocations",
        growth::features,
    ),
    ("growth-cpus", "the sizes and events of 256 CPUs, against those of 2", growth::cpus),
    ("switches", "perf bench sched in each mode", scaling::switches),
    ("day", "report on a day of the agent's files", day::day),
    (
        SOAK,
        "the agent beside builds for 20 minutes, judged on the last quarter",
        soak::beside_builds,
    ),
    ("soak-runtimes", "the same, with six runtimes that make and drop code", soak::beside_runtimes),
];
/// Scenarios whose names start with this are so long that they run only when asked for.
const SOAK: &str = "soak";

#[derive(clap::Args)]
pub struct Args {
    /// Run only these scenarios [default: all but the soaks]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = scenario_names())]
    only: Vec<String>,
    /// Runs of each scenario
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Shrink or stretch durations and counts to this percentage; the targets are meant for 100
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    scale: u32,
    /// Where to write the figures [default: target/bench.json]
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Measure this binary in place of a fresh release build
    #[arg(long, value_name = "FILE", overrides_with = "binary")]
    binary: Option<PathBuf>,
    /// Let another build of the profiler, such as the last release, take turns with ours
    #[arg(long, value_name = "FILE")]
    beside: Option<PathBuf>,
}

fn scenario_names() -> PossibleValuesParser {
    SCENARIOS.map(|(name, about, _)| PossibleValue::new(name).help(about)).into()
}

pub fn run(args: &Args) -> Result<()> {
    let find = |file: &PathBuf| {
        file.canonicalize().with_context(|| format!("--beside {}", file.display()))
    };
    let beside = args.beside.as_ref().map(find).transpose()?;
    install_peers()?;
    let profiler = match &args.binary {
        Some(binary) => binary.canonicalize()?,
        None => ebpf::build_if_stale().and_then(|()| cargo::build_profiler(Profile::Release))?,
    };
    if !is_root() {
        let mut again = env_as_root();
        again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
        return again.arg("--binary").arg(profiler).current_dir(std::env::current_dir()?).run();
    }

    let mut bench = Bench::prepare(profiler, beside, args.scale)?;
    let mut report = json!({ "machine": machine()?, "runs": args.runs, "scale": args.scale });
    println!("{}", report["machine"]);
    let json_path = args.json.clone().unwrap_or_else(|| target_dir().join("bench.json"));
    let (mut missed, mut broken) = (0, 0);
    for (name, about, scenario) in SCENARIOS {
        let is_default = args.only.is_empty() && !name.starts_with(SOAK);
        if !is_default && !args.only.iter().any(|only| only == name) {
            continue;
        }
        println!("\n{name}: {about}");
        let mut sheet = Sheet::default();
        for turn in 0..args.runs {
            bench.turn = turn as usize;
            if let Err(error) = scenario(&bench, &mut sheet) {
                sheet.failures.push(format!("{error:#}"));
                broken += 1;
            }
        }
        sheet.print();
        missed += sheet.missed_targets();
        report["scenarios"][name] = sheet.to_json();
        fs::write(&json_path, format!("{report:#}\n"))?;
    }
    println!("\nTargets missed: {missed}. The figures are in {}", json_path.display());
    ensure!(broken == 0, "{broken} runs failed");
    Ok(())
}

fn install_peers() -> Result<()> {
    // libc's symbols name the frames at the root of a thread.
    packages::install_debian(&[
        "gcc",
        "libc6-dbg",
        "linux-perf",
        "nodejs",
        "postgresql",
        "python3",
        "redis-server",
    ])?;
    if !tools_dir().join("bin/inferno-flamegraph").exists() {
        announce("installing inferno, which draws perf's flame graphs, once");
        let bins = ["--bin=inferno-collapse-perf", "--bin=inferno-flamegraph"];
        let flags = ["install", "inferno", "--version=^0.12", "--locked", "--root"];
        cargo::cargo().args(flags).arg(tools_dir()).args(bins).run()?;
    }
    Ok(())
}

fn machine() -> Result<Value> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(json!({
        "cpu": model.map(|(_, name)| name),
        "cores": std::thread::available_parallelism()?.get(),
        "kernel": rustix::system::uname().release().to_string_lossy(),
        "perf": command("perf").arg("--version").read()?.trim(),
    }))
}

pub struct Bench {
    profiler: PathBuf,
    /// Another build of it.
    beside: Option<PathBuf>,
    py_spy: PathBuf,
    /// On the checkout's disk, since `/tmp` may be memory.
    scratch: TempDir,
    scale_percent: u32,
    turn: usize,
}

impl Bench {
    fn prepare(profiler: PathBuf, beside: Option<PathBuf>, scale_percent: u32) -> Result<Self> {
        let bench = Self {
            profiler,
            beside,
            py_spy: python::install_py_spy()?,
            scratch: tempfile::tempdir_in(target_dir())?,
            scale_percent,
            turn: 0,
        };
        for name in ["known", "many"] {
            let source = format!("tests/workloads/{name}.c");
            command("gcc").args(["-O2", "-pthread", &source, "-o", &bench.file(name)]).run()?;
        }
        fs::write(bench.file("cargo.sh"), include_str!("cargo.sh"))?;
        fs::write(bench.file("postgres.sh"), include_str!("postgres.sh"))?;

        // Our lock file pins its dependency, which our own build has downloaded.
        let manifest = "workspace = {}\n[package]\nname = 'subject'\nedition = '2024'\n[dependencies]\nregex = '1'\n";
        fs::create_dir_all(bench.file("crate/src"))?;
        fs::write(bench.file("crate/Cargo.toml"), manifest)?;
        fs::write(
            bench.file("crate/src/main.rs"),
            "fn main() { drop(regex::Regex::new(\"\")) }\n",
        )?;
        fs::copy(workspace().join("Cargo.lock"), bench.file("crate/Cargo.lock"))?;
        Ok(bench)
    }

    fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    fn file(&self, name: &str) -> String {
        self.scratch().join(name).to_string_lossy().into_owned()
    }

    /// A count or a time, as a command-line argument.
    fn scaled(&self, usual: u32) -> String {
        (usual * self.scale_percent).div_ceil(100).to_string()
    }

    fn seconds(&self, usual: f64) -> Duration {
        Duration::from_secs_f64((usual * f64::from(self.scale_percent) / 100.0).max(1.0))
    }

    /// Has each tool do `job`, starting with a different one on each run. Only our failure is fatal.
    fn compare(
        &self,
        sheet: &mut Sheet,
        tools: &[Tool],
        job: &Job,
        note: impl Fn(&mut Sheet, Tool, &Recording) -> Result<()>,
    ) -> Result<()> {
        let mut tools = tools.to_vec();
        if self.beside.is_some() {
            let our_turns = tools.iter().filter(|&&tool| tool == Tool::Ours).count();
            tools.extend(std::iter::repeat_n(Tool::Beside, our_turns));
        }
        for &tool in tools.iter().cycle().skip(self.turn).take(tools.len()) {
            if tool == Tool::ProfileBee && find_on_path("probee").is_none() {
                continue;
            }
            match Recording::make(self, tool, job).and_then(|run| note(sheet, tool, &run)) {
                Err(error) if tool != Tool::Ours => sheet.failures.push(format!("{error:#}")),
                outcome => outcome?,
            }
        }
        Ok(())
    }
}
