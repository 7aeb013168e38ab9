//! What to record.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::profile::{GroupBy, SampleType, SlowerThan};

#[derive(Clone, Debug)]
pub struct Config {
    pub targets: Targets,
    pub mode: Mode,
    pub event: Event,
    /// The rate or period that the user gave, if any.
    pub pace: Option<Pace>,
    /// Replaces the rate that the targets imply, where the user gave none.
    pub default_hertz: Option<u32>,
    /// What is shown of the heap, if the user chose.
    pub sample_type: Option<SampleType>,
    pub min_wait: Option<Duration>,
    /// The calls to time, as the user named them. If there are any, only their insides count.
    pub calls: Vec<String>,
    pub slower_than: Option<SlowerThan>,
    /// Whether each wait says who ended it.
    pub wakers: bool,
    /// Whether waits for work are left out.
    pub hides_idle: bool,
    pub buffer_bytes: Option<u64>,
    /// Whether to record on a kernel that cannot be checked for a known lock-up.
    pub risks_lockup: bool,
    pub stacks: Stacks,
    pub unwind: Unwind,
    /// Whether script frames are read from the runtimes of the targets.
    pub reads_runtimes: bool,
    pub group_by: GroupBy,
    pub detail: Detail,
    /// How often the kernel's counts are drained, to be named.
    pub drain_interval: Duration,
    /// With none, each drain is one time slice.
    pub slicing: Option<Slicing>,
    /// Whether the recording is cut into one profile after another, as by `top` and `agent`.
    pub is_cut_often: bool,
    pub naming: Naming,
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
    /// The first word of that command line.
    pub program: Option<OsString>,
    /// More folders with the targets' debug files, in which functions are looked up by name.
    pub debug_dirs: Vec<PathBuf>,
    pub excluded_pids: Vec<u32>,
    pub excluded_comms: Vec<String>,
    /// An empty list stands for every CPU.
    pub cpus: Vec<u32>,
    pub idle: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Cpu,
    OffCpu,
    Wall,
    Lock,
    Heap,
}

impl Mode {
    /// The name that the command line and `--stats` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::OffCpu => "off-cpu",
            Self::Wall => "wall",
            Self::Lock => "lock",
            Self::Heap => "heap",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Event {
    #[default]
    CpuClock,
    /// Any other counter, or a tracepoint or a probe. The `probes` module finds what it means.
    Named(String),
}

impl Event {
    pub fn new(name: String) -> Self {
        if name == Self::CpuClock.name() { Self::CpuClock } else { Self::Named(name) }
    }

    /// The name that perf, the command line and `--stats` use.
    pub fn name(&self) -> &str {
        match self {
            Self::CpuClock => "cpu-clock",
            Self::Named(name) => name,
        }
    }
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Hertz(u32),
    /// Events per sample.
    Period(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stacks {
    #[default]
    Both,
    User,
    Kernel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unwind {
    /// Unwind rules where the code has them, frame pointers elsewhere.
    #[default]
    Auto,
    /// Frame pointers alone.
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

/// The length of a recording's time slices. It doubles whenever there would be too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slicing {
    pub first: Duration,
}

impl Slicing {
    pub const MOST_SLICES: u32 = 256;
    /// This makes 128 slices of two seconds, and never fewer of a longer recording.
    pub const TIMELINE: Self = Self { first: Duration::from_micros(15_625) };

    pub fn length_at(self, elapsed: Duration) -> Duration {
        let mut length = self.first;
        while elapsed / Self::MOST_SLICES >= length {
            length *= 2;
        }
        length
    }
}

/// How addresses are turned into names.
#[derive(Clone, Debug)]
pub struct Naming {
    pub lines: bool,
    pub inlined: bool,
    pub debug_dirs: Vec<PathBuf>,
    /// The most memory for one file's debug info, and also for all parsed files together.
    pub debug_memory_bytes: usize,
}
