//! The flags of `profiler report` and `profiler diff`.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use clap::Args;
use regex::Regex;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::output::OutputArgs;
use super::values;
use crate::input::{Options, Selection};
use crate::output::text;
use crate::profile::filter::{Filter, Moment, Span};
use crate::profile::{FrameView, GroupBy, SlowerThan};
use crate::usage::UsageError;

const FILTERS: &str = "Filters";
const OUTPUT: &str = "Output";

#[derive(Debug, Args)]
pub struct ReportArgs {
    /// pprof files, folded text, or folders of them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
    /// What the table's rows stand for
    #[arg(long, value_name = "KEY", value_enum, default_value_t, help_heading = OUTPUT)]
    pub sort: text::Sort,
    #[command(flatten)]
    pub limit: Limit,
    /// Which frames to show [default: all in folded and pprof files, mixed elsewhere]
    #[arg(long, value_enum, help_heading = OUTPUT)]
    pub frames: Option<FrameView>,
    /// The root frames [default: as recorded]
    #[arg(long, value_enum, help_heading = OUTPUT)]
    pub group_by: Option<GroupBy>,
    /// Show the source lines of other tools' pprof files; ours show them if they were recorded
    #[arg(long, help_heading = OUTPUT)]
    pub lines: bool,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// A pprof file, folded text, or a folder of them
    pub before: PathBuf,
    /// The same, to compare with BEFORE
    pub after: PathBuf,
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
pub struct SelectionArgs {
    /// Keep only stacks with a function that matches; repeatable
    #[arg(long, value_name = "REGEX", help_heading = FILTERS)]
    focus: Vec<Regex>,
    /// Drop stacks with a function that matches; repeatable
    #[arg(long, value_name = "REGEX", help_heading = FILTERS)]
    ignore: Vec<Regex>,
    /// Keep only these processes
    #[arg(short, long, value_delimiter = ',', help_heading = FILTERS)]
    pid: Vec<u32>,
    /// Keep only processes with this name
    #[arg(long, value_delimiter = ',', value_name = "NAME", help_heading = FILTERS)]
    comm: Vec<String>,
    /// Keep only calls at least this slow, as in 10ms or p99; the recording needs --call
    #[arg(long, value_name = "T|pNN", value_parser = values::slower_than, help_heading = FILTERS)]
    slower_than: Option<SlowerThan>,
    /// Leave out waits for work: condition variables, joins, epoll, accept and the like
    #[arg(long, help_heading = FILTERS)]
    hide_idle: bool,
    /// From this time on: 15m (ago), +10s (after the start), 2025-03-01T14:00:00Z or @1740837600
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = FILTERS)]
    since: Option<Moment>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = FILTERS)]
    until: Option<Moment>,
    /// Which of a pprof file's values to read, as in alloc_space [default: the file's own]
    #[arg(long, value_name = "NAME", help_heading = FILTERS)]
    sample_type: Option<String>,
}

impl SelectionArgs {
    /// The caller may go on to ask for lines and time slices.
    pub fn into_selection(self) -> Result<Selection> {
        let is_backwards = match self.since.zip(self.until) {
            Some((Moment::At(since), Moment::At(until))) => since >= until,
            Some((Moment::AfterStart(since), Moment::AfterStart(until))) => since >= until,
            Some(_) => {
                bail!(UsageError("start both --since and --until with +, or neither".into()))
            }
            None => false,
        };
        if is_backwards {
            bail!(UsageError(
                "--since must be earlier than --until, as in --since 15m --until 5m".into()
            ));
        }
        Ok(Selection {
            options: Options { lines: false, sample_type: self.sample_type },
            filter: Filter {
                focus: self.focus,
                ignore: self.ignore,
                pids: self.pid,
                comms: self.comm,
                hides_idle: self.hide_idle,
                slower_than: self.slower_than,
            },
            span: Span { since: self.since, until: self.until },
            keeps_slices: false,
        })
    }
}

fn points(text: &str) -> Result<f64, String> {
    (text.trim_end_matches('%').parse().ok().filter(|points| (0.0..=100.0).contains(points)))
        .ok_or_else(|| "expected percentage points from 0 to 100, such as 2.5".to_owned())
}

fn moment(text: &str) -> Result<Moment, String> {
    let length = |text: &str| match text {
        "0" | "0s" => Ok(Duration::ZERO),
        text => values::duration(text),
    };
    if let Some(offset) = text.strip_prefix('+') {
        return length(offset).map(Moment::AfterStart);
    }
    if text.parse::<f64>().is_ok() {
        return Err(format!(
            "write {text}s for that long ago, or +{text}s for that long after the start"
        ));
    }
    let time = match text.strip_prefix('@') {
        Some(seconds) => length(seconds).ok().map(|seconds| SystemTime::UNIX_EPOCH + seconds),
        None if text == "now" => Some(SystemTime::now()),
        None => (length(text.trim_end_matches(" ago")).ok())
            .and_then(|ago| SystemTime::now().checked_sub(ago))
            // RFC 3339 requires a zone. A time without one could be ours or the server's.
            .or_else(|| OffsetDateTime::parse(text, &Rfc3339).ok().map(SystemTime::from)),
    };
    time.map(Moment::At).ok_or_else(|| {
        "expected 15m (ago), +10s (after the start), @SECONDS, or a time with its zone, as in \
         2025-03-01T14:00:00Z or 2025-03-01T15:00:00+01:00"
            .to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments() {
        let two_pm = Moment::At(SystemTime::UNIX_EPOCH + Duration::from_secs(1_740_837_600));
        let spellings =
            ["2025-03-01T14:00:00Z", "2025-03-01 15:30:00+01:30", "2025-03-01T09:00:00-05:00"];
        for text in spellings.into_iter().chain(["@1740837600"]) {
            assert_eq!(moment(text), Ok(two_pm), "{text}");
        }
        assert_eq!(moment("+1.5"), Ok(Moment::AfterStart(Duration::from_millis(1500))));
        assert_eq!(moment("+0"), Ok(Moment::AfterStart(Duration::ZERO)));
        for text in ["", "15", "2025-03-01T14:00:00", "yesterday", "+", "@", "ééééé"] {
            assert!(moment(text).is_err(), "{text}");
        }
    }
}
