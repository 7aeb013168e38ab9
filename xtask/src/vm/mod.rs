//! `cargo xtask vm`: the tests, or any command, on other kernels.

mod foreign;
mod guest;
mod kernel;
mod share;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use crate::cargo::{self, Profile};
use crate::cpu::Cpu;
use crate::shell::{announce, workspace};
use crate::{ebpf, packages};
use guest::Machine;
use kernel::{Kernel, SERIES};

#[derive(Clone, clap::Args)]
pub struct Args {
    /// The guests' CPU [default: this machine's]
    #[arg(long, value_enum)]
    arch: Option<Cpu>,
    /// The kernels to boot [default: all that there are for the CPU]
    #[arg(long, value_name = "SERIES", value_parser = SERIES)]
    kernel: Vec<String>,
    /// The build of the profiler to put on the guest's PATH
    #[arg(long, value_enum, default_value = "release")]
    profile: Profile,
    /// The suites in tests/tests to run before the `guest` one [default: faults,machines; or
    /// unwinding, for another CPU]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    suite: Vec<String>,
    /// Run only the tests that need a guest, and each mode in brief
    #[arg(long)]
    short: bool,
    /// Run only the tests whose names contain one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    only: Vec<String>,
    /// Call a guest locked up after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u64,
    /// Run this with bash in place of the tests. This machine's files are there, read-only
    #[arg(last = true)]
    command: Vec<String>,
}

/// Suites whose outcome depends on the kernel, and which allow for the speed of an emulator.
const KERNEL_FACING: [&str; 2] = ["faults", "machines"];
/// Those whose outcome depends on the CPU.
const CPU_FACING: [&str; 1] = ["unwinding"];
/// The tests of the short pass on arm64: ticks, waits, probes, and the frames that the kernel makes.
const ON_ARM64: [&str; 4] = [
    "modes::cpu",
    "modes::off_cpu",
    "modes::stacks_through_signals_system_calls_and_the_vdso",
    "calls::a_function",
];

pub fn short_pass() -> Result<()> {
    let own = Args {
        arch: None,
        kernel: Vec::new(),
        profile: Profile::Release,
        suite: Vec::new(),
        short: true,
        only: Vec::new(),
        timeout: 1800,
        command: Vec::new(),
    };
    let arm64 = Args {
        arch: Some(Cpu::Arm64),
        kernel: vec!["6.12".into()],
        profile: Profile::Quick,
        only: ON_ARM64.map(str::to_owned).into(),
        ..own.clone()
    };
    let own = Job::prepare(&own, foreign::ALL_PACKAGES)?;
    if Cpu::HOST == Cpu::Arm64 {
        return own.run();
    }
    let arm64 = std::thread::scope(|scope| {
        let preparing = scope.spawn(|| {
            // This thread and what it starts take only the time that the guests leave over.
            rustix::process::nice(19)?;
            Job::prepare(&arm64, foreign::FEW_PACKAGES)
        });
        own.run()?;
        preparing.join().map_err(|_| anyhow!("the build for arm64 panicked"))?
    })?;
    arm64.run()
}

pub fn run(args: &Args) -> Result<()> {
    Job::prepare(args, foreign::ALL_PACKAGES)?.run()
}

/// A script, and all that is needed to run it on each kernel.
struct Job {
    script: String,
    root: PathBuf,
    kernels: Vec<Kernel>,
    time_limit: Duration,
}

impl Job {
    /// `packages` are those that a guest with another CPU gets.
    fn prepare(args: &Args, packages: &str) -> Result<Self> {
        packages::install_for_tests()?;
        ebpf::build_if_stale()?;
        let cpu = args.arch.unwrap_or(Cpu::HOST);
        packages::install_debian(&[Machine::of(cpu).package])?;
        let root = foreign::root(cpu, packages)?;
        let mut series = Vec::from_iter(args.kernel.iter().map(String::as_str));
        if series.is_empty() {
            series.extend(kernel::series_for(cpu));
        }
        let kernels = series.iter().map(|it| Kernel::fetch(cpu, it)).collect::<Result<_>>()?;

        let profiler = cargo::build_profiler_for(cpu, args.profile)?;
        let job =
            if args.command.is_empty() { test_script(cpu, args)? } else { args.command.join(" ") };
        let script = format!(
            "export HOME=/tmp PATH={}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin PROFILER_BIN={} WORKSPACE={}\n{job}",
            quote(profiler.with_file_name("")),
            quote(&profiler),
            quote(workspace()),
        );
        Ok(Self { script, root, kernels, time_limit: Duration::from_secs(args.timeout) })
    }

    fn run(&self) -> Result<()> {
        let Self { script, root, kernels, time_limit } = self;
        let boot = |kernel: &Kernel| {
            announce(&format!("booting {} on {}", kernel.series, kernel.cpu.name()));
            let prefix =
                if kernels.len() > 1 { format!("{:>4} | ", kernel.series) } else { String::new() };
            let outcome = guest::run(kernel, root, script, *time_limit, &prefix);
            outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_ok()
        };
        // A guest uses one of this machine's CPUs, so they run side by side.
        let passed = std::thread::scope(|scope| {
            let guests = Vec::from_iter(kernels.iter().map(|kernel| scope.spawn(|| boot(kernel))));
            guests.into_iter().map(|guest| guest.join().unwrap_or(false)).filter(|ok| !ok).count()
                == 0
        });
        ensure!(passed, "a guest failed");
        Ok(())
    }
}

fn test_script(cpu: Cpu, args: &Args) -> Result<String> {
    let suites = match &args.suite[..] {
        _ if args.short => Vec::new(),
        [] if cpu == Cpu::HOST => KERNEL_FACING.into(),
        [] => CPU_FACING.into(),
        chosen => chosen.iter().map(String::as_str).collect(),
    };
    let selection: Vec<_> =
        suites.into_iter().chain(["guest"]).flat_map(|suite| ["--test", suite]).collect();
    let mut tests = cargo::build_tests(cpu, args.profile, &selection)?;
    tests.sort_by_key(|test| test.name == "guest");

    let mut script = String::from("status=0\n");
    for name in &args.only {
        // A name that matches nothing would otherwise pass.
        let lists = Vec::from_iter(tests.iter().map(|it| quote(&it.path) + " --list;")).concat();
        let name = quote(name);
        script += &format!("[[ $({lists}) = *{name}* ]] || {{ echo no test {name}; exit 1; }}\n");
    }
    let only = Vec::from_iter(args.only.iter().map(quote)).join(" ");
    for test in tests {
        let filters: &[&str] = match &*test.name {
            _ if !only.is_empty() => &[&only],
            "guest" => &["--skip irreversible", "irreversible"],
            // An emulator takes many minutes over a storm's thousand execs.
            _ => &["--skip storm"],
        };
        for filter in filters {
            script += &format!("{} --test-threads=1 {filter} || status=1\n", quote(&test.path));
        }
    }
    Ok(script + "exit $status")
}

fn quote(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
