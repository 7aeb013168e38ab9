//! Loads a runtime's programs when that runtime is first met.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use profiler_common::runtimes::RuntimeId;

use super::Plan;
use super::programs::Programs;

/// The functions in `profiler-ebpf` that walk one runtime's frames.
#[derive(Clone, Copy)]
pub struct RuntimePrograms {
    pub id: RuntimeId,
    pub on_tick: &'static str,
    pub on_trace: &'static str,
    pub on_probe: &'static str,
}

pub struct RuntimeLoader {
    /// The programs go when sampling ends.
    programs: Arc<Mutex<Option<Programs>>>,
    loaded: Mutex<Vec<RuntimeId>>,
    has_ticks: bool,
    has_tracepoints: bool,
    has_probes: bool,
}

impl RuntimeLoader {
    pub(super) fn new(programs: Arc<Mutex<Option<Programs>>>, plan: &Plan) -> Self {
        let has_probes =
            plan.hits_per_sample != 0 && (plan.kprobe.is_some() || !plan.uprobes.is_empty());
        let has_tracepoints = !plan.tracepoints.is_empty() || plan.counted_tracepoint.is_some();
        // The heap's tracepoints take no stack.
        let (has_probes, has_tracepoints) =
            if plan.heap.is_some() { (true, false) } else { (has_probes, has_tracepoints) };
        Self {
            programs,
            loaded: Mutex::default(),
            has_ticks: plan.event.is_some(),
            has_tracepoints,
            has_probes,
        }
    }

    pub fn load(&self, runtime: RuntimePrograms) -> Result<()> {
        if !profiler_common::arch::HAS_TAIL_CALLS {
            return Ok(());
        }
        let (mut programs, mut loaded) = (self.programs.lock(), self.loaded.lock());
        let Some(programs) = programs.as_mut().filter(|_| !loaded.contains(&runtime.id)) else {
            return Ok(());
        };
        if self.has_ticks {
            let program = programs.load_for_events(runtime.on_tick)?;
            programs.make_callable("TICK_RUNTIMES", runtime.id as u32, &program)?;
        }
        if self.has_tracepoints {
            let program = programs.load_unattached(runtime.on_trace)?;
            programs.make_callable("TRACE_RUNTIMES", runtime.id as u32, &program)?;
        }
        if let Some(relinked) = &mut programs.relinked {
            relinked.make_callable(runtime.on_probe, runtime.id as u32)?;
        } else if self.has_probes {
            let program = programs.load_for_probes(runtime.on_probe)?;
            programs.make_callable("PROBE_RUNTIMES", runtime.id as u32, &program)?;
        }
        loaded.push(runtime.id);
        Ok(())
    }
}
