//! The flags of `profiler report` and `profiler diff`.

use std::path::PathBuf;

use clap::Args;
use regex::Regex;

use super::output::OutputArgs;
use super::selection::{FILTERS, SelectionArgs};
use super::{times, values};
use crate::output::text;
use crate::profile::compare::{Basis, Per};
use crate::profile::span::Span;
use crate::profile::{FrameView, GroupBy};

const OUTPUT: &str = "Output";

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// pprof, folded text, `perf script` text, speedscope or .cpuprofile files, or folders; - is
    /// standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// What the table's rows stand for [default: function, after the main waits if there are any]
    #[arg(long, value_name = "KEY", value_enum, help_heading = OUTPUT)]
    pub sort: Option<text::Sort>,
    /// Show the callers and callees of the functions that match, in place of the table
    #[arg(long, value_name = "REGEX", conflicts_with = "sort", help_heading = OUTPUT)]
    pub callers: Option<Regex>,
    #[command(flatten)]
    pub limit: Limit,
    /// Which frames to show [default: all in folded and pprof files, mixed elsewhere]
    #[arg(long, value_enum, help_heading = OUTPUT)]
    pub frames: Option<FrameView>,
    /// The root frames [default: as recorded]
    #[arg(long, value_enum, help_heading = OUTPUT)]
    pub group_by: Option<GroupBy>,
    /// Give each source line its own row and frame; lines that were not recorded are looked up
    #[arg(long, help_heading = OUTPUT)]
    pub lines: bool,
    /// Put the source text around each sampled line in the HTML page; implies --lines
    #[arg(long, help_heading = OUTPUT)]
    pub embed_source: bool,
    /// Look for that text here, by the ends of its recorded paths; repeatable
    #[arg(long, value_name = "DIR", requires = "embed_source", value_parser = values::folder, help_heading = OUTPUT)]
    pub source_dir: Vec<PathBuf>,
    #[command(flatten)]
    pub debug_dirs: DebugDirs,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// A profile that `report` reads, or a folder of them
    pub before: PathBuf,
    /// The same, to compare with BEFORE [default: BEFORE, in two spans or with two counts a line]
    pub after: Option<PathBuf>,
    /// What is compared
    #[arg(long, value_enum, default_value_t)]
    pub by: Basis,
    /// What amounts are divided by [default: run for commands that ran to their end, else second]
    #[arg(long, value_enum)]
    pub per: Option<Per>,
    /// Exit 3 if the total, or a function, grew by more than this percentage of the earlier total,
    /// and by more than sampling noise explains
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub fail_slower: Option<f64>,
    /// Exit 3 if a function's share, callees included, rose by more than this many percentage
    /// points, and by more than sampling noise explains
    #[arg(long, value_name = "POINTS", value_parser = points)]
    pub fail_above: Option<f64>,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub limit: Limit,
    /// Which frames to show [default: all in folded and pprof files, mixed elsewhere]
    #[arg(long, value_enum, help_heading = OUTPUT)]
    pub frames: Option<FrameView>,
    /// The span of the earlier side, as in 06:00..06:15 or 25h..24h; either end can be left out
    #[arg(long = "before", value_name = "SINCE..UNTIL", value_parser = times::range)]
    #[arg(conflicts_with_all = ["since", "until"], help_heading = FILTERS)]
    pub before_span: Option<Span>,
    /// The span of the later side
    #[arg(long = "after", value_name = "SINCE..UNTIL", value_parser = times::range)]
    #[arg(conflicts_with_all = ["since", "until"], help_heading = FILTERS)]
    pub after_span: Option<Span>,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Debug, Args)]
pub struct Limit {
    /// The most rows in the table; 0 for all
    #[arg(long, value_name = "N", default_value_t = text::DEFAULT_ROWS, help_heading = OUTPUT)]
    limit: usize,
}

impl Limit {
    pub fn rows(&self) -> usize {
        if self.limit == 0 { usize::MAX } else { self.limit }
    }
}

#[derive(Debug, Args)]
pub struct DebugDirs {
    /// Look here too for the binaries and debug files that give lines; repeatable
    #[arg(long, value_name = "DIR", value_parser = values::folder)]
    pub debug_dir: Vec<PathBuf>,
}

fn points(text: &str) -> Result<f64, String> {
    (percent(text).ok().filter(|&points| points <= 100.0))
        .ok_or_else(|| "expected percentage points from 0 to 100, such as 2.5".to_owned())
}

fn percent(text: &str) -> Result<f64, String> {
    (text.trim_end_matches('%').parse().ok().filter(|it| (0.0..f64::INFINITY).contains(it)))
        .ok_or_else(|| "expected a percentage of 0 or more, such as 10".to_owned())
}
