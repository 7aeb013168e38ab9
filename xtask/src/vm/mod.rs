//! `cargo xtask vm`: the tests, or any command, on other kernels.

mod foreign;
mod guest;
mod kernel;

use std::ffi::OsStr;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cargo::{self, Profile};
use crate::cpu::Cpu;
use crate::shell::{announce, workspace};
use crate::{ebpf, packages};
use kernel::{Kernel, SERIES};

#[derive(clap::Args)]
pub struct Args {
    /// The guests' CPU [default: this machine's]
    #[arg(long, value_enum)]
    arch: Option<Cpu>,
    /// The kernels to boot
    #[arg(long, value_name = "SERIES", value_parser = SERIES, default_values = SERIES)]
    kernel: Vec<String>,
    /// The build of the profiler to put on the guest's PATH
    #[arg(long, value_enum, default_value = "release")]
    profile: Profile,
    /// The suites in tests/tests to run before the `guest` one
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_values = KERNEL_FACING)]
    suite: Vec<String>,
    /// Run only the tests that need a guest, and each mode in brief
    #[arg(long)]
    short: bool,
    /// Call a guest locked up after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    timeout: u64,
    /// Run this with bash in place of the tests. This machine's files are there, read-only
    #[arg(last = true)]
    command: Vec<String>,
}

/// Suites whose outcome depends on the kernel, and which allow for the speed of an emulator.
const KERNEL_FACING: [&str; 2] = ["faults", "machines"];

pub fn short_pass() -> Result<()> {
    run(&Args {
        arch: None,
        kernel: SERIES.map(str::to_owned).into(),
        profile: Profile::Release,
        suite: Vec::new(),
        short: true,
        timeout: 900,
        command: Vec::new(),
    })
}

pub fn run(args: &Args) -> Result<()> {
    packages::install_for_tests()?;
    ebpf::build_if_stale()?;
    let cpu = args.arch.unwrap_or(Cpu::HOST);
    if cpu == Cpu::Arm64 {
        packages::install_debian(&["qemu-system-arm"])?;
    }
    foreign::root(cpu)?;
    let profiler = cargo::build_profiler_for(cpu, args.profile)?;
    let job =
        if args.command.is_empty() { test_script(cpu, args)? } else { args.command.join(" ") };
    let script = format!(
        "export HOME=/tmp PATH={}:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin PROFILER_BIN={} WORKSPACE={}\n{job}",
        quote(profiler.with_file_name("")),
        quote(&profiler),
        quote(workspace()),
    );

    let kernels =
        args.kernel.iter().map(|series| Kernel::fetch(cpu, series)).collect::<Result<Vec<_>>>()?;
    let boot = |kernel: &Kernel| {
        announce(&format!("booting {}", kernel.series));
        let prefix =
            if kernels.len() > 1 { format!("{:>4} | ", kernel.series) } else { String::new() };
        let outcome = guest::run(kernel, &script, Duration::from_secs(args.timeout), &prefix);
        outcome.inspect_err(|error| eprintln!("error: {error:#}")).is_ok()
    };
    // A guest uses one of this machine's CPUs, so they run side by side.
    let passed = std::thread::scope(|scope| {
        let guests: Vec<_> = kernels.iter().map(|kernel| scope.spawn(|| boot(kernel))).collect();
        guests.into_iter().map(|guest| guest.join().unwrap_or(false)).filter(|ok| !ok).count() == 0
    });
    ensure!(passed, "a guest failed");
    Ok(())
}

fn test_script(cpu: Cpu, args: &Args) -> Result<String> {
    let suites = if args.short { &[][..] } else { &args.suite };
    let selection: Vec<_> = suites
        .iter()
        .map(String::as_str)
        .chain(["guest"])
        .flat_map(|suite| ["--test", suite])
        .collect();
    let mut tests = cargo::build_tests(cpu, args.profile, &selection)?;
    tests.sort_by_key(|test| test.name == "guest");

    let mut script = String::from("status=0\n");
    for test in tests {
        // An emulator takes many minutes over a storm's thousand execs.
        let filters: &[_] = if test.name == "guest" {
            &["--skip irreversible", "irreversible"]
        } else {
            &["--skip storm"]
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
