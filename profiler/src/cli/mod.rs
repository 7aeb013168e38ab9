//! The command line: parsed here, resolved into a config by each command.

pub mod agent;
pub mod annotate;
mod choices;
pub mod events;
mod examples;
mod output;
pub mod record;
pub mod report;
pub mod sampling;
mod selection;
mod times;
pub mod top;
pub mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};
use log::LevelFilter;

/// Shows where a Linux machine's time goes, counting whole stacks in the kernel.
#[derive(Debug, Parser)]
#[command(name = "profiler", version, args_conflicts_with_subcommands = true)]
#[command(after_help = examples::RECORD)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    record: record::RecordArgs,
    #[command(flatten)]
    pub verbosity: Verbosity,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Record until the duration ends, the targets exit, or Ctrl-C (the default command)
    #[command(after_help = examples::RECORD)]
    Record(record::RecordArgs),
    /// Watch the hottest functions and processes, live; without a terminal, prints tables
    #[command(after_help = examples::TOP)]
    Top(top::TopArgs),
    /// Merge, filter and convert saved profiles; prints the hottest functions unless -o is given
    #[command(after_help = examples::REPORT)]
    Report(report::ReportArgs),
    /// Show a function's source, with each line's share of a saved profile
    #[command(after_help = examples::ANNOTATE)]
    Annotate(annotate::AnnotateArgs),
    /// Compare two saved profiles
    #[command(after_help = examples::DIFF)]
    Diff(report::DiffArgs),
    /// Record without end, to a folder, Pyroscope or an OTLP back end
    #[command(after_help = examples::AGENT)]
    Agent(Box<agent::AgentArgs>),
    /// List the events that -e takes, and the calls that --call takes
    #[command(after_help = examples::EVENTS)]
    Events(events::EventsArgs),
    /// Say what this kernel and these privileges allow, and how to fix the rest
    #[command(after_help = examples::DOCTOR)]
    Doctor,
    /// Print shell completions
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(after_help = examples::MANUAL)]
    Manual { dir: PathBuf },
}

impl Cli {
    pub fn from_env() -> Self {
        let mut words = Vec::from_iter(std::env::args_os());
        // After any flag, clap takes the rest for `record`'s, so the command's name goes first.
        let is_verbosity = |word: &OsString| {
            let flags = Verbosity::augment_args(clap::Command::new("").no_binary_name(true));
            word != "--" && flags.try_get_matches_from([word]).is_ok()
        };
        if let Some(at) = (1..words.len()).find(|&at| !is_verbosity(&words[at]))
            && words[at].to_str().is_some_and(Command::has_subcommand)
        {
            words[1..=at].rotate_right(1);
        }
        Self::parse_from(words)
    }

    pub fn into_command(self) -> Command {
        self.command.unwrap_or(Command::Record(self.record))
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Messages")]
pub struct Verbosity {
    /// Print only warnings and errors
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    quiet: bool,
    /// Print more; twice adds the eBPF programs' log
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

impl Verbosity {
    pub fn level(&self) -> LevelFilter {
        match (self.quiet, self.verbose) {
            (true, _) => LevelFilter::Warn,
            (_, 0) => LevelFilter::Info,
            (_, 1) => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        }
    }
}
