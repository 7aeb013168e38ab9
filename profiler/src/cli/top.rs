//! The flags of `profiler top`.

use std::time::Duration;

use clap::Args;

use super::output::OutputArgs;
use super::sampling::SamplingArgs;
use super::values;

#[derive(Debug, Args)]
#[command(
    mut_arg("output", |arg| arg.help(
        "Where the s key saves; repeatable [default: top-TIME.html and top-TIME.pb.gz]"
    )),
    mut_arg("format", |arg| arg.help("The format of outputs whose extension names none")),
)]
pub struct TopArgs {
    /// Stop after this long, as in 30, 0.5, 500ms or 2m; a bare number is seconds
    #[arg(short, long, value_name = "T", value_parser = values::duration)]
    pub duration: Option<Duration>,
    /// How often the figures change
    #[arg(long, value_name = "T", default_value = "1s", value_parser = values::interval)]
    pub interval: Duration,
    /// How far back the figures reach [default: 10 intervals on a terminal, 1 otherwise]
    #[arg(long, value_name = "T", value_parser = values::duration)]
    pub window: Option<Duration>,
    #[command(flatten)]
    pub outputs: OutputArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
}
