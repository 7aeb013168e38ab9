//! The arguments of `profiler events`.

use clap::Args;

use super::sampling::task_id;

#[derive(Debug, Args)]
pub struct EventsArgs {
    /// List only the names that hold this text, in any case; * stands for any characters
    pub pattern: Option<String>,
    /// Also list the USDT probes and the functions of this process
    #[arg(short, long, value_parser = task_id)]
    pub pid: Option<u32>,
}
