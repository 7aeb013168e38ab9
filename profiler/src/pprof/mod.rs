//! How a profile is laid out in pprof: what its writer and its reader agree on.
//!
//! Saved profiles outlive releases. `docs/reports.md` describes this layout.

pub mod proto;

use serde::{Deserialize, Serialize};

use crate::profile::{Accounting, FrameKind, Measure, Runtime};

/// Rises only when an older reader would get a profile wrong. Additions keep the version.
pub const FORMAT_VERSION: u32 = 1;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runtimes: Vec<Runtime>,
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
}

pub const NANOSECONDS: &str = "nanoseconds";
pub const COUNT: &str = "count";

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
    (FrameKind::Waker, "_[w]"),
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
        Measure::Other { name, unit } => (name, unit),
        Measure::Count => ("samples", COUNT),
    }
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
