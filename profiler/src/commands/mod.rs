//! One module per command.

mod agent;
mod annotate;
mod diff;
mod doctor;
mod events;
mod record;
mod reference;
mod report;
mod top;

use std::process::ExitCode;

use crate::cli::Command;
use crate::usage::UsageError;

pub fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => block_on(record::run(args)),
        Command::Report(args) => report::run(args),
        Command::Annotate(args) => annotate::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Agent(args) => block_on(agent::run(*args)),
        Command::Events(args) => events::run(args),
        Command::Doctor => block_on(doctor::run()),
        Command::Completions { shell } => reference::completions(shell),
        Command::Manual { dir } => reference::manual(&dir),
        Command::Top(args) => block_on(top::run(args)),
    }
}

pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
