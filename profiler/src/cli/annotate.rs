//! The flags of `profiler annotate`.

use std::path::PathBuf;

use clap::Args;

use super::report::DebugDirs;
use super::selection::SelectionArgs;
use super::values;
use crate::profile::FrameView;

#[derive(Debug, Args)]
pub struct AnnotateArgs {
    /// A saved profile, or a folder of them; - is standard input
    pub profile: PathBuf,
    /// The function's name as `report` shows it, or its last parts, such as Till::tally
    pub function: String,
    /// Look for source files here, by the ends of their recorded paths; repeatable
    #[arg(long, value_name = "DIR", value_parser = values::folder)]
    pub source_dir: Vec<PathBuf>,
    #[command(flatten)]
    pub debug_dirs: DebugDirs,
    /// How many lines to show around each line that has samples
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub context: u32,
    /// Which frames count; with mixed, a script's line gets the interpreter's time as its own
    #[arg(long, value_enum, default_value_t)]
    pub frames: FrameView,
    #[command(flatten)]
    pub selection: SelectionArgs,
}
