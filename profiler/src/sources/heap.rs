//! Allocations, chosen by their bytes, and their frees.

use std::sync::Arc;

use anyhow::Result;

use super::Source;
use crate::bpf::{HeapPlan, Linking, Plan, Tracepoint};
use crate::config::{Config, Pace};
use crate::probes::Allocators;
use crate::profile::{Measure, SampleType};

/// A sample costs little more than the probes that every call pays for, so they can be this dense.
/// It gives 100 MB to within 2%, and the table then has room for 4 GiB.
const USUAL_PERIOD: u64 = 32 << 10;
const EXEC: Tracepoint = Tracepoint { name: "sched_process_exec", program: "on_heap_exec" };
const EXIT: Tracepoint = Tracepoint { name: "sched_process_exit", program: "on_heap_exit" };

pub struct Heap {
    plan: HeapPlan,
    sample_type: SampleType,
    allocators: Arc<Allocators>,
}

impl Heap {
    pub fn new(config: &Config) -> Result<Self> {
        let period = match config.pace {
            Some(Pace::Period(bytes)) => bytes,
            _ => USUAL_PERIOD,
        };
        let linking = Linking::best();
        Ok(Self {
            plan: HeapPlan { period, linking, keeps_exited: !config.is_cut_often },
            sample_type: config.sample_type.unwrap_or_default(),
            allocators: Arc::new(Allocators::new(&config.targets, linking == Linking::Sessions)?),
        })
    }
}

impl Source for Heap {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        (plan.heap, plan.can_be_preempted) = (Some(self.plan), true);
        plan.tracepoints.extend([EXEC, EXIT]);
        Ok(())
    }

    fn measure(&self) -> Measure {
        Measure::Heap(self.sample_type)
    }

    fn allocators(&self) -> Option<&Arc<Allocators>> {
        Some(&self.allocators)
    }
}
