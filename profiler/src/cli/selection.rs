//! The flags that choose which samples of saved profiles are read.

use anyhow::Result;
use clap::Args;
use regex::Regex;

use super::times::{self, End};
use super::values;
use crate::config::{Mode, Stacks};
use crate::input::{Options, Selection};
use crate::profile::filter::Filter;
use crate::profile::{Half, Measure, SampleType, Slices, SlowerThan};
use crate::usage::UsageError;

pub const FILTERS: &str = "Filters";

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
    /// Keep only these threads
    #[arg(short, long, value_delimiter = ',', help_heading = FILTERS)]
    tid: Vec<u32>,
    /// Keep only processes with this name
    #[arg(long, value_delimiter = ',', value_name = "NAME", help_heading = FILTERS)]
    comm: Vec<String>,
    /// Read a recording in wall mode as cpu or as off-cpu [default: as recorded]
    #[arg(long, value_enum, hide_possible_values = true, help_heading = FILTERS)]
    mode: Option<Mode>,
    /// Which half of each stack to keep
    #[arg(long, value_enum, default_value_t, help_heading = FILTERS)]
    stacks: Stacks,
    /// Keep only calls at least this slow, as in 10ms or p99; the recording needs --call
    #[arg(long, value_name = "T|pNN", value_parser = values::slower_than, help_heading = FILTERS)]
    slower_than: Option<SlowerThan>,
    /// Leave out waits for work: condition variables, joins, epoll, accept and the like
    #[arg(long, help_heading = FILTERS)]
    hide_idle: bool,
    /// From this time on: 15m (ago), +10s (after the start), 06:31:30 or "2025-03-01 06:31" (local
    /// time), 2025-03-01T14:00:00Z or @1740837600
    #[arg(long, value_name = "TIME", value_parser = times::end, help_heading = FILTERS)]
    since: Option<End>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = times::end, help_heading = FILTERS)]
    until: Option<End>,
    /// Which of a pprof file's values or of perf's events to read, as in alloc_space [default: the
    /// file's own]
    #[arg(long, value_name = "NAME", help_heading = FILTERS)]
    sample_type: Option<String>,
}

impl SelectionArgs {
    /// The caller may go on to ask for lines, addresses and time slices.
    pub fn into_selection(self) -> Result<Selection> {
        Ok(Selection {
            options: Options { sample_type: self.sample_type, ..Options::default() },
            filter: Filter {
                focus: self.focus,
                ignore: self.ignore,
                pids: self.pid,
                tids: self.tid,
                comms: self.comm,
                hides_idle: self.hide_idle,
                measure: self.mode.map(|mode| match mode {
                    Mode::Cpu => Measure::CpuTime,
                    Mode::OffCpu => Measure::OffCpuTime,
                    Mode::Wall => Measure::WallTime,
                    Mode::Lock => Measure::LockTime,
                    Mode::Heap => Measure::Heap(SampleType::default()),
                }),
                slower_than: self.slower_than,
            },
            span: times::span(self.since, self.until, ["--since", "--until"])
                .map_err(UsageError)?,
            half: match self.stacks {
                Stacks::Both => None,
                Stacks::User => Some(Half::User),
                Stacks::Kernel => Some(Half::Kernel),
            },
            slices: Slices::None,
            keeps_addresses: false,
        })
    }
}
