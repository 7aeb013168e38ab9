//! The flags of `profiler record`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::output::OutputArgs;
use super::sampling::SamplingArgs;
use super::values;

#[derive(Debug, Args)]
pub struct RecordArgs {
    /// How long to record, as in 30, 0.5, 500ms or 2m; a bare number is seconds
    #[arg(short, long, value_name = "T", value_parser = values::duration)]
    pub duration: Option<Duration>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Write the accounting to this file, as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// Under sudo, run COMMAND as root
    #[arg(long)]
    pub keep_root: bool,
    /// Run this command, and record it and all its descendants
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}
