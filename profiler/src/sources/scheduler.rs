//! The time that threads spend off the CPU, with or without the time that they spend on it.

use anyhow::Result;
use profiler_common::count::{Leaf, State};

use super::tick::Ticks;
use super::{NameVariable, Source};
use crate::bpf::{Plan, Tracepoint};
use crate::profile::Measure;

pub const WAKEUP: Tracepoint = Tracepoint { name: "sched_wakeup", program: "on_wakeup" };
pub const SWITCH: Tracepoint = Tracepoint { name: "sched_switch", program: "on_switch" };
pub const WAKING: Tracepoint = Tracepoint { name: "sched_waking", program: "on_waking" };
const NEW_THREAD: Tracepoint = Tracepoint { name: "sched_wakeup_new", program: "on_first_wakeup" };

pub struct OffCpu;

impl Source for OffCpu {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        plan.follows_waits = true;
        plan.tracepoints.extend([WAKEUP, SWITCH, NEW_THREAD]);
        Ok(())
    }

    fn measure(&self) -> Measure {
        Measure::OffCpuTime
    }

    fn leaf_frames(&self, leaf: &Leaf, _: NameVariable<'_>) -> Vec<String> {
        match leaf.state() {
            State::Sleeping => vec!["[sleeping]".to_owned()],
            State::DiskWait => vec!["[disk wait]".to_owned()],
            State::Runnable => {
                let holder = match leaf.detail.as_bytes() {
                    b"" => "unknown".into(),
                    name if name.starts_with(b"swapper/") => "idle".into(),
                    name => String::from_utf8_lossy(name),
                };
                vec!["[waiting for cpu]".to_owned(), format!("[behind {holder}]")]
            }
            State::Stolen => vec!["[stolen]".to_owned()],
            _ => Vec::new(),
        }
    }
}

pub struct Wall(pub Ticks);

impl Source for Wall {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        self.0.add_to(plan)?;
        if plan.min_wait_ns != 0 {
            log::warn!(
                "--min-wait drops only short waits, and all time on a CPU is still kept; to see only slow work, use --call NAME --slower-than T"
            );
        }
        OffCpu.add_to(plan)
    }

    fn measure(&self) -> Measure {
        Measure::WallTime
    }

    fn leaf_frames(&self, leaf: &Leaf, name_variable: NameVariable<'_>) -> Vec<String> {
        OffCpu.leaf_frames(leaf, name_variable)
    }
}
