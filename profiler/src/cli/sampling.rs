//! The flags that `record`, `top` and `agent` share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, FromArgMatches, value_parser};

use super::choices::EventParser;
use super::values::{self, CpuList};
use crate::config::{Config, Detail, Event, Mode, Naming, Pace, Stacks, Targets, Unwind};
use crate::profile::{FrameView, GroupBy, SampleType, SlowerThan};

const TARGETS: &str = "Targets (default: the whole machine)";
const SAMPLING: &str = "Sampling";
const FRAMES: &str = "Frames";

#[derive(Debug, Args)]
pub struct SamplingArgs {
    /// Processes, with all their threads
    #[arg(short, long, value_delimiter = ',', value_parser = task_id, help_heading = TARGETS)]
    pid: Vec<u32>,
    /// Single threads
    #[arg(short, long, value_delimiter = ',', value_parser = task_id, help_heading = TARGETS)]
    tid: Vec<u32>,
    /// Processes with this name, as far as the kernel's 15 bytes go
    #[arg(long, value_delimiter = ',', value_name = "NAME", help_heading = TARGETS)]
    comm: Vec<String>,
    /// A cgroup v2 group and those below it
    #[arg(long, value_delimiter = ',', value_name = "PATH", help_heading = TARGETS)]
    cgroup: Vec<PathBuf>,
    /// Also the descendants of --pid, present and future
    #[arg(long, help_heading = TARGETS)]
    children: bool,
    /// Leave these processes out, whatever else matches
    #[arg(long, value_delimiter = ',', value_name = "PID", value_parser = task_id, help_heading = TARGETS)]
    exclude_pid: Vec<u32>,
    /// Leave processes with this name out, whatever else matches
    #[arg(long, value_delimiter = ',', value_name = "NAME", help_heading = TARGETS)]
    exclude_comm: Vec<String>,
    /// Only these CPUs, as in 0,2-3
    #[arg(short = 'C', long, value_name = "LIST", value_parser = values::cpu_list, help_heading = TARGETS)]
    cpu: Vec<CpuList>,
    /// Include idle CPUs
    #[arg(long, help_heading = TARGETS)]
    idle: bool,

    /// What to measure [default: cpu, or wall with --call]
    #[arg(long, value_enum, help_heading = SAMPLING)]
    mode: Option<Mode>,
    /// Samples per second and CPU [default: 997 with a target, 99 for the whole machine, 19 for agent]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency, help_heading = SAMPLING)]
    frequency: Option<u32>,
    /// The event to sample in cpu mode: one of these, another that `profiler events` lists, uprobe:PATH:FUNCTION, usdt:PATH:PROVIDER:NAME or kprobe:FUNCTION
    #[arg(short, long, value_name = "NAME", value_parser = EventParser, default_value = "cpu-clock", help_heading = SAMPLING)]
    event: Event,
    /// Take one sample every N events (nanoseconds, for cpu-clock; bytes on average, for the heap)
    #[arg(short = 'c', long, value_name = "N", conflicts_with = "frequency", value_parser = value_parser!(u64).range(1..1 << 62), help_heading = SAMPLING)]
    period: Option<u64>,
    /// What to show in heap mode; a saved profile has all four [default: inuse_space]
    #[arg(long, value_name = "NAME", value_enum, help_heading = SAMPLING)]
    sample_type: Option<SampleType>,
    /// Keep only waits at least this long, as in 10ms
    #[arg(long, value_name = "T", value_parser = values::duration_with_unit, help_heading = SAMPLING)]
    min_wait: Option<Duration>,
    /// Time these calls, and record only inside them: a system call, FUNCTION, PATH:FUNCTION,
    /// sys:NAME or sys:all; repeatable
    #[arg(long, value_name = "NAME", help_heading = SAMPLING)]
    call: Vec<String>,
    /// Keep only calls at least this slow, as in 10ms or p99
    #[arg(long, value_name = "T|pNN", requires = "call", value_parser = values::slower_than, help_heading = SAMPLING)]
    slower_than: Option<SlowerThan>,
    /// Add who ended each wait, such as the thread that released a lock
    #[arg(long, help_heading = SAMPLING)]
    wakers: bool,
    /// Leave out waits for work: condition variables, joins, epoll, accept and the like
    #[arg(long, help_heading = SAMPLING)]
    hide_idle: bool,
    /// Kernel memory for counts, rings, open waits and heap blocks, as in 32M [default: fitted to the job and the CPUs]
    #[arg(long, value_name = "SIZE", value_parser = values::size, help_heading = SAMPLING)]
    buffer_size: Option<u64>,
    /// Record on an old kernel whose code cannot be checked, though reading a stack may lock it up
    #[arg(long, help_heading = SAMPLING)]
    risk_lockup: bool,

    /// Which half of each stack to keep
    #[arg(long, value_enum, default_value_t, help_heading = FRAMES)]
    stacks: Stacks,
    /// Which frames to show [default: all in folded and pprof files, mixed elsewhere]
    #[arg(long, value_enum, help_heading = FRAMES)]
    pub frames: Option<FrameView>,
    /// How to walk user stacks
    #[arg(long, value_enum, default_value_t, help_heading = FRAMES)]
    unwind: Unwind,
    /// The root frames
    #[arg(long, value_enum, default_value_t, help_heading = FRAMES)]
    group_by: GroupBy,
    /// Add each frame's source file and line
    #[arg(long, help_heading = FRAMES)]
    lines: bool,
    /// Leave inlined frames out
    #[arg(long, help_heading = FRAMES)]
    no_inline: bool,
    /// Also look for separate debug info in this folder
    #[arg(long, value_name = "DIR", value_parser = folder, help_heading = FRAMES)]
    debug_dir: Vec<PathBuf>,
    /// Memory for symbols and debug info; a file that needs more is named from its symbol table
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = values::size, help_heading = FRAMES)]
    debug_memory: u64,
}

pub fn task_id(text: &str) -> Result<u32, String> {
    (text.trim().parse().ok().filter(|id| (1..=i32::MAX as u32).contains(id)))
        .ok_or_else(|| "expected a number above 0; to choose by name, use --comm".to_owned())
}

fn folder(text: &str) -> Result<PathBuf, String> {
    (Some(PathBuf::from(text)).filter(|path| path.is_dir())).ok_or_else(|| {
        "expected a folder that holds debug files, such as /usr/lib/debug".to_owned()
    })
}

fn frequency(text: &str) -> Result<u32, String> {
    (text.parse().ok().filter(|&hertz| hertz > 0))
        .ok_or_else(|| "expected samples per second, at least 1, such as 99 or 997".to_owned())
}

impl SamplingArgs {
    /// Parses `flags` as if they had followed `profiler record`.
    pub fn parse(flags: &[&str]) -> Result<Self, clap::Error> {
        let parser = Self::augment_args(clap::Command::new("").no_binary_name(true));
        Self::from_arg_matches(&parser.try_get_matches_from(flags)?)
    }

    /// The caller may go on to set the launched command, the default rate and the detail.
    pub fn into_config(self) -> Config {
        Config {
            targets: Targets {
                pids: self.pid,
                tids: self.tid,
                comms: self.comm,
                cgroups: self.cgroup,
                children: self.children,
                command: None,
                program: None,
                debug_dirs: self.debug_dir.clone(),
                excluded_pids: self.exclude_pid,
                excluded_comms: self.exclude_comm,
                cpus: self.cpu.into_iter().flat_map(|list| list.0).collect(),
                idle: self.idle,
            },
            mode: self.mode.unwrap_or(if self.call.is_empty() { Mode::Cpu } else { Mode::Wall }),
            event: self.event,
            pace: self.period.map(Pace::Period).or(self.frequency.map(Pace::Hertz)),
            default_hertz: None,
            sample_type: self.sample_type,
            min_wait: self.min_wait,
            calls: self.call,
            slower_than: self.slower_than,
            wakers: self.wakers,
            hides_idle: self.hide_idle,
            buffer_bytes: self.buffer_size,
            risks_lockup: self.risk_lockup,
            stacks: self.stacks,
            unwind: self.unwind,
            reads_runtimes: self.frames != Some(FrameView::Native),
            group_by: self.group_by,
            detail: Detail::Threads,
            drain_interval: Duration::from_secs(1),
            slicing: None,
            is_cut_often: false,
            naming: Naming {
                lines: self.lines,
                inlined: !self.no_inline,
                debug_dirs: self.debug_dir,
                debug_memory_bytes: self.debug_memory as usize,
            },
        }
    }
}
