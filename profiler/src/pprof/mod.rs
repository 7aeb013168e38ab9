//! How a profile is laid out in pprof: what its writer and its reader agree on.
//!
//! Saved profiles outlive releases. `docs/reports.md` describes this layout.

pub mod proto;
pub mod window;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::profile::{
    Accounting, CallStats, FrameKind, Measure, Profile, Runtime, SampleType, bucket_of,
    bucket_start_ns,
};
use crate::text::printable;

/// Rises only when an older reader would get a profile wrong. Additions keep the version.
pub const FORMAT_VERSION: u32 = 2;

/// The lowest version that reads `profile` right. Version 1 takes a waker's frames for the
/// waiter's own.
pub fn format_version(profile: &Profile) -> u32 {
    if profile.has_waker_frames() { FORMAT_VERSION } else { 1 }
}

/// Starts the comment that holds [`Notes`]. pprof shows no comment that starts with `#`.
pub const NOTES_PREFIX: &str = "#profiler ";

/// What pprof has no field for.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    pub format_version: u32,
    pub subject: String,
    /// A value of `--group-by`.
    pub group_by: String,
    /// Whether the samples are those of a perf event, so that folded text shows their number.
    pub sampled_event: bool,
    pub accounting: Accounting,
    /// Release 0.1 did not write this.
    pub runs: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gaps_ns: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<Runtime>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slower_than: Option<String>,
    /// Only a ledger of the heap has one: see [`crate::profile::Ledger::recording`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap_recording: Option<u64>,
    /// Each is written in a comment of its own, since a comment's size is limited.
    #[serde(skip_serializing)]
    pub calls: Vec<SavedCall>,
}

/// A [`CallStats`] that does not depend on how this release numbers its buckets.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedCall {
    name: String,
    /// The number of calls, by the shortest length in their bucket.
    histogram_ns: BTreeMap<u64, u64>,
    total_ns: u64,
    max_ns: u64,
    running: u64,
    longest_running_ns: u64,
}

impl From<&CallStats> for SavedCall {
    fn from(stats: &CallStats) -> Self {
        let CallStats { total_ns, max_ns, running, longest_running_ns, .. } = *stats;
        let histogram_ns =
            stats.buckets.iter().map(|(&it, &count)| (bucket_start_ns(it), count)).collect();
        let name = printable(&stats.name).into_owned();
        Self { name, histogram_ns, total_ns, max_ns, running, longest_running_ns }
    }
}

impl From<&SavedCall> for CallStats {
    fn from(saved: &SavedCall) -> Self {
        let SavedCall { total_ns, max_ns, running, longest_running_ns, .. } = *saved;
        let mut buckets = BTreeMap::<_, u64>::new();
        for (&ns, &count) in &saved.histogram_ns {
            let sum = buckets.entry(bucket_of(ns)).or_default();
            *sum = sum.saturating_add(count);
        }
        Self { name: saved.name.clone(), buckets, total_ns, max_ns, running, longest_running_ns }
    }
}

pub mod label {
    pub const PID: &str = "pid";
    pub const TID: &str = "tid";
    pub const COMM: &str = "comm";
    pub const THREAD_NAME: &str = "thread_name";
    pub const CGROUP: &str = "cgroup";
    pub const SLICE_START: &str = "slice_start";
    pub const SLICE_END: &str = "slice_end";
    pub const LONGEST_WAIT: &str = "longest_wait";
    pub const CALL: &str = "call";
    /// The shortest length in the call's bucket.
    pub const LATENCY: &str = "latency";
    /// Its value is `true`, and it is absent from finished calls.
    pub const CALL_RUNNING: &str = "call_running";
    pub const LOCK: &str = "lock";
    /// A sample with these has no values, so that other tools leave it out.
    pub const FREED_OBJECTS: &str = "freed_objects";
    pub const FREED_SPACE: &str = "freed_space";
}

pub const NANOSECONDS: &str = "nanoseconds";
pub const COUNT: &str = "count";
pub const BYTES: &str = "bytes";

/// A function's `system_name` is its name and one of these; plain user code has none. Unlike a
/// table in a comment, that survives when other tools merge or filter the file.
pub const KIND_MARKS: [(FrameKind, &str); 8] = [
    (FrameKind::Kernel, "_[k]"),
    (FrameKind::Inlined, "_[i]"),
    (FrameKind::Jit, "_[j]"),
    (FrameKind::Script, "_[script]"),
    (FrameKind::Unnamed, "_[unnamed]"),
    (FrameKind::Marker, "_[marker]"),
    (FrameKind::Wait, "_[wait]"),
    (FrameKind::Waker, "_[waker]"),
];

/// Ends the `system_name` of a location's outermost function, after any mark of its kind, if the
/// location is an interpreter's own code.
pub const INTERPRETER_MARK: &str = "_[interpreter]";

/// The name and unit of the sample type that holds the weight.
pub fn weight_type(measure: &Measure) -> (&str, &str) {
    match measure {
        Measure::CpuTime => ("cpu", NANOSECONDS),
        Measure::OffCpuTime => ("off_cpu", NANOSECONDS),
        Measure::WallTime => ("wall", NANOSECONDS),
        Measure::LockTime => ("delay", NANOSECONDS),
        Measure::Event(name) => (name, COUNT),
        Measure::Heap(it) => heap_type(*it),
        Measure::Other { name, unit } => (name, unit),
        Measure::Count => ("samples", COUNT),
    }
}

pub fn heap_type(sample_type: SampleType) -> (&'static str, &'static str) {
    (sample_type.name(), if sample_type.is_bytes() { BYTES } else { COUNT })
}

/// The name and unit of the period. Pyroscope knows a profile of memory by Go's.
pub fn period_type(measure: &Measure) -> (&str, &str) {
    if measure.is_heap() { ("space", BYTES) } else { weight_type(measure) }
}

/// The name of the sample type that holds the count, unless the weight is that count.
pub fn count_type(measure: &Measure) -> Option<&'static str> {
    match measure {
        Measure::Count => None,
        Measure::OffCpuTime => Some("waits"),
        Measure::LockTime => Some("contentions"),
        _ => Some("samples"),
    }
}
