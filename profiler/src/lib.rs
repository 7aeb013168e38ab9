//! A Linux profiler that unwinds and counts stacks in the kernel.
//!
//! The command line is the interface; this library exists for the binary and its fuzz targets.
//! `docs/architecture.md` maps the modules.

mod agent;
mod arch;
mod assemble;
mod attach;
mod batch;
mod binaries;
mod bpf;
mod cli;
mod clock;
mod collect;
mod commands;
mod config;
#[cfg(fuzzing)]
pub mod fuzz;
mod input;
mod limits;
mod name_service;
mod output;
mod plan;
mod pprof;
mod preflight;
mod probes;
mod processes;
mod procfs;
mod profile;
mod runtimes;
mod session;
mod signals;
mod sources;
mod sudo;
mod symbols;
mod terminal;
mod text;
mod tls;
mod top;
mod unwind;
mod usage;

use std::process::ExitCode;

/// Runs the command line of this process.
#[doc(hidden)]
pub fn main() -> ExitCode {
    signals::survive_file_size_limit();
    name_service::prepare();
    let cli = cli::Cli::from_env();
    terminal::init(cli.verbosity.level());
    commands::run(cli.into_command()).unwrap_or_else(|error| {
        log::error!("{}", limits::with_cause(&error));
        commands::exit_code(&error)
    })
}
