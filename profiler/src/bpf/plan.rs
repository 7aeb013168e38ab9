//! What the kernel is asked to do, in its own terms.

use perf_event_open_sys::bindings::{PERF_COUNT_SW_CPU_CLOCK, PERF_TYPE_SOFTWARE};
use profiler_common::count::Name;
use profiler_common::settings::mark;

use super::{Linking, Uprobe};
pub use crate::config::Pace;

const CPU_CLOCK: (u32, u64) = (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK as u64);

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub filter: Filter,
    /// An empty list stands for every CPU.
    pub cpus: Vec<u32>,
    pub event: Option<SampledEvent>,
    /// They are attached in this order, so one that ends a wait goes before one that begins it.
    pub tracepoints: Vec<Tracepoint>,
    /// A tracepoint or a kernel function whose hits are the samples.
    pub counted_tracepoint: Option<String>,
    pub kprobe: Option<String>,
    /// They too are attached in order.
    pub uprobes: Vec<Uprobe>,
    /// With one, the uprobes are found in each target's own files.
    pub heap: Option<HeapPlan>,
    /// It is 0 unless hits are the samples.
    pub hits_per_sample: u64,
    /// Each number comes with what is [`profiler_common::call::wanted`] of it.
    pub system_calls: Vec<(u32, u64)>,
    /// The timed calls, by their index.
    pub call_names: Vec<String>,
    pub min_call_ns: u64,
    pub labels_wakers: bool,
    pub labels_locks: bool,
    /// Whether a long wait is counted bit by bit as it goes on, rather than at its end.
    pub credits_open_waits: bool,
    /// Whether the programs keep a table of threads and their open waits.
    pub follows_waits: bool,
    /// Of the scheduler's waits, only futex waits count.
    pub locks_only: bool,
    /// Whether one of the programs runs where its task can be taken off the CPU.
    pub can_be_preempted: bool,
    pub min_wait_ns: u64,
    pub user_stacks: bool,
    pub kernel_stacks: bool,
    pub frame_pointers_only: bool,
    pub reads_runtimes: bool,
    pub script_lines: bool,
    pub labels_cgroups: bool,
    pub risks_lockup: bool,
    pub buffer_bytes: Option<u64>,
    /// How much code the targets have mapped, if no other process can join them.
    pub code_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct HeapPlan {
    /// The mean bytes between two chosen allocations.
    pub period: u64,
    pub linking: Linking,
    /// Whether what a process held at its exit stays held, as a leak.
    pub keeps_exited: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Each pid or name comes with its [`mark`]s.
    pub pids: Vec<(u32, u8)>,
    pub names: Vec<(Name, u8)>,
    pub cgroup_ids: Vec<u64>,
    /// The profiler's next child is a target, with all its descendants.
    pub launches: bool,
    pub idle: bool,
}

#[derive(Clone, Debug)]
pub struct SampledEvent {
    pub name: String,
    /// perf's `type` and `config`.
    pub code: (u32, u64),
    pub pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    pub name: &'static str,
    /// The function in `profiler-ebpf` that runs there.
    pub program: &'static str,
}

impl Plan {
    /// The time between ticks, if the event is the clock.
    pub fn tick_ns(&self) -> Option<u64> {
        match self.event {
            Some(SampledEvent { code: CPU_CLOCK, pace: Pace::Period(ns), .. }) => Some(ns),
            _ => None,
        }
    }

    pub fn has_uprobes(&self) -> bool {
        !self.uprobes.is_empty() || self.heap.is_some()
    }

    /// Whether every sample comes from a perf event.
    pub fn needs_only_ticks(&self) -> bool {
        let has_tracepoints = !self.tracepoints.is_empty() || self.counted_tracepoint.is_some();
        let has_probes = self.kprobe.is_some() || self.has_uprobes();
        !(has_tracepoints || has_probes || self.follows_waits || self.times_calls())
    }

    pub fn linking(&self) -> Linking {
        self.heap.map_or(Linking::Events, |heap| heap.linking)
    }

    pub fn times_calls(&self) -> bool {
        !self.call_names.is_empty()
    }

    pub fn watches_cpu(&self, cpu: u32) -> bool {
        self.cpus.is_empty() || self.cpus.contains(&cpu)
    }
}

impl Filter {
    pub fn is_whole_machine(&self) -> bool {
        let mut marks =
            self.pids.iter().map(|pid| pid.1).chain(self.names.iter().map(|name| name.1));
        !self.launches && self.cgroup_ids.is_empty() && marks.all(|marks| marks == mark::EXCLUDED)
    }

    /// The ids of all the targets, unless others can join them.
    pub fn only_ids(&self) -> Option<impl Iterator<Item = u32>> {
        let is_open = self.is_whole_machine()
            || self.launches
            || self.follows_children()
            || !self.cgroup_ids.is_empty()
            || self.names.iter().any(|&(_, marks)| marks != mark::EXCLUDED);
        (!is_open).then(|| self.listed_ids())
    }

    /// The processes and threads that were chosen by their ids.
    pub fn listed_ids(&self) -> impl Iterator<Item = u32> {
        self.pids.iter().filter(|&&(_, marks)| marks != mark::EXCLUDED).map(|&(id, _)| id)
    }

    pub fn uses_pids(&self) -> bool {
        self.launches || !self.pids.is_empty()
    }

    pub fn follows_children(&self) -> bool {
        self.pids.iter().any(|(_, marks)| marks & mark::FOLLOWED != 0)
    }
}
