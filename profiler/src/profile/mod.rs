//! The one model that every output and view reads. It knows nothing of eBPF.
//!
//! All text in a profile is as its source gave it: whoever writes it out escapes it.

mod accounting;
mod builder;
mod calls;
pub mod compare;
mod crowd;
pub mod filter;
mod frames;
mod graph;
mod grid;
mod halves;
mod heap;
mod idle;
pub mod lines;
mod merge;
mod names;
pub mod span;
mod table;
pub mod units;
mod view;
pub mod waits;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytemuck::NoUninit;
use serde::{Deserialize, Serialize};

pub use accounting::Accounting;
pub use builder::ProfileBuilder;
pub use calls::{Call, CallStats, SlowerThan, bucket_of, bucket_start_ns};
pub use frames::{ShownFrame, ShownFrameId, ShownFrames};
pub use graph::{CallGraph, Relation};
pub use halves::Half;
pub use heap::{Flow, Ledger, SampleType};
pub use merge::{Copier, Merger, Slices};
pub use names::{file_name, shortened};
pub use table::{FlatProfile, Row, RowKey, rows_by_location};
pub use view::{FrameView, NATIVE_CODE};

/// Declares an index into one of [`Profile`]'s tables, so that `profile[id]` is the entry.
macro_rules! table_index {
    ($id:ident, $table:ident, $entry:ty) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, NoUninit)]
        #[repr(transparent)]
        pub struct $id(pub u32);

        impl Hash for $id {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.hash(state);
            }

            /// A stack hashes several times faster in one piece than frame by frame.
            fn hash_slice<H: Hasher>(ids: &[Self], state: &mut H) {
                state.write(bytemuck::cast_slice(ids));
            }
        }

        impl std::ops::Index<$id> for Profile {
            type Output = $entry;

            fn index(&self, id: $id) -> &$entry {
                &self.$table[id.0 as usize]
            }
        }
    };
}

table_index!(BinaryId, binaries, Binary);
table_index!(FunctionId, functions, Function);
table_index!(LocationId, locations, Location);
table_index!(StackId, stacks, [LocationId]);
table_index!(ThreadId, threads, Thread);
table_index!(SliceId, slices, Slice);

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub meta: Meta,
    pub accounting: Accounting,
    pub binaries: Vec<Binary>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// Each stack starts with its outermost frame. Root frames come from the sample's thread.
    pub stacks: Vec<Box<[LocationId]>>,
    pub threads: Vec<Thread>,
    pub slices: Vec<Slice>,
    pub samples: Vec<Sample>,
}

impl Profile {
    pub fn total(&self) -> Tally {
        self.samples.iter().map(|sample| sample.tally).sum()
    }

    /// The sum of each stack's samples, in the order of the stacks.
    pub fn tallies_by_stack(&self) -> Vec<Tally> {
        let mut sums = vec![Tally::default(); self.stacks.len()];
        self.samples.iter().for_each(|sample| sums[sample.stack.0 as usize] += sample.tally);
        sums
    }

    /// The stack's functions, outermost first, with the inlined ones.
    pub fn functions_of(&self, stack: StackId) -> impl Iterator<Item = &Function> {
        self[stack].iter().flat_map(|&id| &self[id].lines).map(|line| &self[line.function])
    }

    /// The frames that say how the stack's thread waited. There are none if it was on a CPU.
    pub fn wait_states(&self, stack: StackId) -> impl Iterator<Item = &Function> {
        self.functions_of(stack).filter(|it| it.kind == FrameKind::Wait && !it.is_woken_by())
    }

    /// Whether the location is a frame of whoever ended a wait.
    pub fn is_waker(&self, location: &Location) -> bool {
        location.lines.first().is_some_and(|line| self[line.function].kind == FrameKind::Waker)
    }

    /// The name of the sample's process. In folded text, that can only be the first frame.
    pub fn comm(&self, sample: &Sample) -> &str {
        match &*self[sample.thread].comm {
            "" if self.binaries.is_empty() => {
                self.functions_of(sample.stack).next().map_or("", |first| &first.name)
            }
            comm => comm,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    /// What was recorded, as in `pid 4242` or `cargo build`.
    pub subject: String,
    pub measure: Measure,
    /// The nominal weight of one sample; 0 where there is none, as for waits and mixed rates.
    pub period: u64,
    pub start: Option<SystemTime>,
    pub duration: Duration,
    /// The part of `duration` in which nothing was recorded, as between two merged profiles.
    pub gaps: Duration,
    /// How many whole runs of a program this holds; 0 for a stretch of time.
    pub runs: u32,
    /// The root frames that the user asked for.
    pub group_by: GroupBy,
    /// Sorted, with no entry twice: add to it with [`Meta::add_runtimes`].
    pub runtimes: Vec<Runtime>,
    /// Sorted by name, with no name twice: add to it with [`Meta::add_calls`].
    pub calls: Vec<CallStats>,
    /// The value of `--slower-than`, if that left the samples of faster calls out.
    pub slower_than: Option<String>,
    /// With one, the samples are a ledger of the heap, and add up only in [`Profile::shown`].
    pub ledger: Option<Ledger>,
}

impl Meta {
    pub fn add_runtimes(&mut self, runtimes: impl IntoIterator<Item = Runtime>) {
        self.runtimes.extend(runtimes);
        self.runtimes.sort_unstable();
        self.runtimes.dedup();
    }
}

/// A language runtime that a recording met. Its fields are keys of `--stats`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Runtime {
    pub name: String,
    pub version: String,
    /// Whether this version's script frames can be read.
    pub supported: bool,
}

/// What a sample's weight measures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Measure {
    /// Nanoseconds on a CPU.
    CpuTime,
    /// Occurrences of the perf event with this name.
    Event(String),
    /// Nanoseconds off the CPU.
    OffCpuTime,
    /// Nanoseconds on and off the CPU.
    WallTime,
    /// Nanoseconds spent waiting for locks.
    LockTime,
    /// Bytes or objects on the heap.
    Heap(SampleType),
    /// Whatever else a pprof file names, such as `inuse_space` in `bytes`.
    Other { name: String, unit: String },
    /// Bare counts, as in folded text.
    #[default]
    Count,
}

impl Measure {
    /// Whether outputs show microseconds, rather than samples.
    pub fn is_wait(&self) -> bool {
        matches!(self, Self::OffCpuTime | Self::WallTime | Self::LockTime)
    }

    pub fn is_heap(&self) -> bool {
        matches!(self, Self::Heap(_))
    }
}

/// Which root frames a stack gets: see [`Thread::root_names`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GroupBy {
    #[default]
    Comm,
    Pid,
    Thread,
    None,
}

impl GroupBy {
    pub const ALL: [Self; 4] = [Self::Comm, Self::Pid, Self::Thread, Self::None];

    /// The name that the command line and saved profiles use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Comm => "comm",
            Self::Pid => "pid",
            Self::Thread => "thread",
            Self::None => "none",
        }
    }
}

/// A file that holds code, or a stand-in such as `[kernel]`, `[vdso]` or `[jit]`.
///
/// Script code has a stand-in for its runtime, as in `[cpython]`. The word in the brackets is the
/// runtime's `profile.frame.type` in OpenTelemetry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binary {
    pub path: String,
    /// The build id in lower-case hex; empty if there is none.
    pub build_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// The demangled or qualified name, with no file and no `_[k]`-style suffix.
    pub name: String,
    pub kind: FrameKind,
    /// The full path. Script functions always have it, and others only with `--lines`.
    pub source_file: String,
}

impl Function {
    pub fn is_gil_wait(&self) -> bool {
        self.kind == FrameKind::Marker && self.name == GIL_WAIT
    }

    pub fn is_woken_by(&self) -> bool {
        self.kind == FrameKind::Wait && self.name.starts_with(WOKEN_BY)
    }
}

/// Starts the frame that names who ended a wait.
pub const WOKEN_BY: &str = "[woken by ";
/// The wait state of time that the hypervisor took from a running thread.
pub const STOLEN: &str = "[stolen]";

/// The marker that ends the user stack of a thread that wants Python's global interpreter lock.
/// It is no [`FrameKind::Wait`], since such a thread can also be on a CPU.
pub const GIL_WAIT: &str = "[waiting for the GIL]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FrameKind {
    User,
    Inlined,
    Kernel,
    /// Code that a perf map names.
    Jit,
    /// A function of a language such as Python, read from its runtime's own frames.
    Script,
    /// Code with no symbol, named as in `libfoo.so+0x1a2b`.
    Unnamed,
    /// Not code: `[truncated: REASON]`, `[lost: REASON]`, `[user]`, `[kernel]`, `[native code]`
    /// or [`GIL_WAIT`].
    Marker,
    /// Not code: the state that ends a wait's stack, such as `[sleeping]` or `[behind COMM]`,
    /// and the `[woken by COMM]` after it.
    Wait,
    /// A frame of whoever ended the wait. It follows `[woken by COMM]`, and has no time of its own.
    Waker,
}

impl FrameKind {
    /// Whether this is code of the sample's own thread.
    pub fn is_code(self) -> bool {
        !matches!(self, Self::Marker | Self::Wait | Self::Waker)
    }

    /// Whether a stack that ends in such a frame was off the CPU.
    pub fn ends_wait(self) -> bool {
        matches!(self, Self::Wait | Self::Waker)
    }

    /// What FlameGraph's tools expect after the name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Kernel => "_[k]",
            Self::Inlined => "_[i]",
            Self::Jit | Self::Script => "_[j]",
            Self::Waker => "_[w]",
            Self::User | Self::Unnamed | Self::Marker | Self::Wait => "",
        }
    }
}

/// One address, and the frames that it stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    pub binary: Option<BinaryId>,
    /// The address in the ELF file, as `addr2line` takes it; 0 if there is none.
    pub address: u64,
    /// The function, then those inlined into it, outermost first.
    pub lines: Vec<Line>,
    /// Whether this is an interpreter's own native code, which script frames can stand for.
    pub is_interpreter: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: FunctionId,
    /// The line number is 0 unless `--lines` asked for it and it is known.
    pub number: u32,
}

/// Whose sample it is, and in which call and on which lock. What is not known is 0 or empty.
///
/// One is looked up for every count. An empty `Box<str>` points nowhere, which makes comparing it
/// slow with AVX-512, so the strings are `Arc`s.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    /// The process's name. Where it is empty, the sample has no root frames.
    pub comm: Arc<str>,
    pub name: Arc<str>,
    /// The cgroup v2 path, as in `/system.slice/ssh.service`.
    pub cgroup: Arc<str>,
    pub call: Option<Call>,
    /// The lock that was waited for, as in `queue_lock`, `0x7f12345678 in pid 42` or `rwsem 3f2a91`.
    pub lock: Arc<str>,
    /// Only the samples of a [`Ledger`] have one.
    pub flow: Option<Flow>,
}

/// A stretch of the timeline, counted from [`Meta::start`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Slice {
    pub start: Duration,
    pub end: Duration,
}

impl Slice {
    pub fn middle(self) -> Duration {
        (self.start + self.end) / 2
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub stack: StackId,
    pub thread: ThreadId,
    pub slice: SliceId,
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The number of ticks or waits. A wait that spans slices is counted once, where it ends.
    pub count: u64,
    /// The weight is in the unit of the profile's [`Measure`].
    pub weight: u64,
    /// The longest single wait, in nanoseconds; 0 for ticks.
    pub longest_ns: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.weight = self.weight.saturating_add(other.weight);
        self.longest_ns = self.longest_ns.max(other.longest_ns);
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

impl Tally {
    /// Shares go by weight, so that they hold across sampling rates.
    pub fn percent_of(self, total: Self) -> f64 {
        100.0 * self.weight as f64 / total.weight.max(1) as f64
    }
}
