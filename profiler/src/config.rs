//! What to record.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;

pub use crate::bpf::Pace;
use crate::profile::GroupBy;
use crate::symbols;

#[derive(Clone, Debug)]
pub struct Config {
    pub targets: Targets,
    pub mode: Mode,
    pub event: Event,
    /// As the user gave it.
    pub pace: Option<Pace>,
    /// Replaces the rate that the targets imply, where the user gave none.
    pub default_hertz: Option<u32>,
    pub min_wait: Option<Duration>,
    pub buffer_bytes: Option<u64>,
    pub stacks: Stacks,
    pub unwind: Unwind,
    pub group_by: GroupBy,
    pub detail: Detail,
    /// How often the kernel's counts are drained into a time slice.
    pub drain_interval: Duration,
    pub naming: symbols::Options,
}

#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub comms: Vec<String>,
    pub cgroups: Vec<PathBuf>,
    pub children: bool,
    /// A command line that the profiler is about to launch. Its next child is then a target.
    pub command: Option<String>,
    pub excluded_pids: Vec<u32>,
    pub excluded_comms: Vec<String>,
    /// Empty for all.
    pub cpus: Vec<u32>,
    pub idle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Time on a CPU
    #[default]
    Cpu,
    /// Time blocked, or waiting for a CPU
    OffCpu,
    /// Both, adding up to each thread's elapsed time
    Wall,
    /// Kernel lock contention and futex waits
    Lock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Event {
    #[default]
    CpuClock,
    #[value(alias = "cpu-cycles")]
    Cycles,
    Instructions,
    CacheMisses,
    BranchMisses,
    #[value(alias = "faults")]
    PageFaults,
    MajorFaults,
    #[value(alias = "cs")]
    ContextSwitches,
    #[value(alias = "migrations")]
    CpuMigrations,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Stacks {
    #[default]
    Both,
    User,
    Kernel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Unwind {
    /// Unwind rules where the code has them, frame pointers elsewhere
    #[default]
    Auto,
    /// Frame pointers alone
    Fp,
}

/// How much a profile tells apart. Less detail means less memory when processes come and go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Only what the root frames show, in one time slice.
    RootFrames,
    /// Each thread, in each time slice.
    Threads,
    /// The same, with each thread's cgroup.
    Cgroups,
}
