//! Builds, tests, packages and benchmarks the profiler.

mod bench;
mod cargo;
mod cpu;
mod dist;
mod ebpf;
mod fuzz;
mod lint;
mod packages;
mod python;
mod runtimes;
mod scripts;
mod shell;
mod test;
mod vm;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;

/// Builds, tests, packages and benchmarks the profiler. Each task installs what it needs.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the release binary and run it, through sudo if it records
    Run {
        /// The profiler's arguments
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run the linters, the tests, and a short pass on each test kernel
    Test {
        /// Test every supported version of each language runtime
        #[arg(long)]
        all: bool,
    },
    /// Run only the formatters, linters and type checkers
    Lint {
        /// Run only clippy, on the user-space code for this CPU
        #[arg(long, value_enum)]
        arch: Option<cpu::Cpu>,
    },
    /// Rebuild the committed eBPF object
    BuildEbpf {
        /// Keep source lines for the verifier's log; such an object is not for committing
        #[arg(long)]
        lines: bool,
    },
    /// Install the language runtimes that the tests run, and print the variables that name them
    Runtimes {
        /// Install every supported version
        #[arg(long)]
        all: bool,
    },
    /// Rewrite the committed table of CPython's offsets from each version's headers
    PythonLayouts,
    /// The same for PHP's and Perl's
    ScriptLayouts,
    /// Run the kernel-facing tests, or a command, in QEMU on Debian's kernels
    Vm(vm::Args),
    /// Measure right answers and cost beside perf, and profile-bee if `probee` is on the PATH
    Bench(bench::Args),
    /// Fuzz each parser in turn
    Fuzz(fuzz::Args),
    /// Make a tarball, a .deb and an .rpm of the static binary in target/dist
    Dist {
        /// The CPUs to make them for
        #[arg(long, value_enum, value_delimiter = ',', default_values = ["amd64", "arm64", "ppc64le"])]
        arch: Vec<cpu::Cpu>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Run { args } => run(&args),
        Task::Test { all } => test::run(all),
        Task::Lint { arch: Some(cpu) } => lint::foreign(cpu),
        Task::Lint { arch: None } => packages::install_for_tests().and_then(|()| lint::all()),
        Task::BuildEbpf { lines } => ebpf::build(lines),
        Task::Runtimes { all } => runtimes::print_variables(all),
        Task::PythonLayouts => python::layouts::write(),
        Task::ScriptLayouts => scripts::layouts::write(),
        Task::Vm(args) => vm::run(&args),
        Task::Bench(args) => bench::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Dist { arch } => dist::build(&arch),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Becomes the profiler, so that signals and the exit code are its own.
fn run(args: &[OsString]) -> Result<()> {
    const UNPRIVILEGED: [&str; 8] =
        ["report", "diff", "completions", "help", "-h", "--help", "-V", "--version"];
    ebpf::build_if_stale()?;
    let profiler = cargo::build_profiler(cargo::Profile::Release)?;
    let mut command = Command::new(&profiler);
    if !shell::is_root() && !args.first().is_some_and(|arg| UNPRIVILEGED.iter().any(|u| arg == u)) {
        // sudo resets PATH, on which COMMAND is looked up.
        let path = format!("PATH={}", std::env::var("PATH").unwrap_or_default());
        command = Command::new("sudo");
        command.args(["--preserve-env", "env", &path]).arg(&profiler);
    }
    let error = command.args(args).exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
