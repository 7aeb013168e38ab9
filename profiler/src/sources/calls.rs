//! Narrows another source to the insides of some calls, and times those.

use anyhow::{Result, ensure};
use profiler_common::call::Cookie;
use profiler_common::count::Leaf;

use super::hits::uprobe;
use super::{NameVariable, Source};
use crate::bpf::{Plan, Tracepoint};
use crate::config::Config;
use crate::probes::{self, CallTarget};
use crate::profile::{Measure, SlowerThan};

const ENTRY: Tracepoint = Tracepoint { name: "sys_enter", program: "on_system_call" };
const EXIT: Tracepoint = Tracepoint { name: "sys_exit", program: "on_system_exit" };
const THREAD_EXIT: Tracepoint =
    Tracepoint { name: "sched_process_exit", program: "on_thread_exit" };
const MOST_CALLS: usize = 1024;

pub struct InCalls {
    inner: Box<dyn Source>,
    names: Vec<String>,
    targets: Vec<CallTarget>,
    slower_than: Option<SlowerThan>,
}

impl InCalls {
    pub fn new(inner: Box<dyn Source>, config: &Config) -> Result<Self> {
        let (names, targets): (Vec<_>, _) =
            probes::resolve_calls(&config.calls, &config.targets)?.into_iter().unzip();
        ensure!(
            names.len() <= MOST_CALLS,
            "at most {MOST_CALLS} calls can be timed at once; name fewer"
        );
        Ok(Self { inner, names, targets, slower_than: config.slower_than })
    }
}

impl Source for InCalls {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        self.inner.add_to(plan)?;
        (plan.call_names, plan.can_be_preempted) = (self.names.clone(), true);
        // A wait's call has no length yet, so the wait cannot be counted while it lasts.
        plan.credits_open_waits = false;
        if let Some(SlowerThan::Length(length)) = self.slower_than {
            plan.min_call_ns = length.as_nanos() as u64;
        }
        let mut entry_probes = Vec::new();
        for (target, call_index) in self.targets.iter().zip(0..) {
            match target {
                &CallTarget::SystemCall(number) => {
                    plan.system_calls.push((number, u64::from(call_index) + 1))
                }
                CallTarget::Function { entries, returns } => {
                    plan.uprobes.extend(
                        returns.iter().map(|site| uprobe(site, "on_return", Cookie::default())),
                    );
                    entry_probes.extend(entries.iter().map(|entry| {
                        let cookie =
                            Cookie { call_index, pushed_bytes: entry.pushed_bytes, cost_ns: 0 };
                        uprobe(&entry.site, "on_function", cookie)
                    }));
                }
            }
        }
        // Whatever ends a call is attached before what begins one.
        plan.uprobes.extend(entry_probes);
        plan.tracepoints.push(THREAD_EXIT);
        if self.targets.iter().any(|target| matches!(target, CallTarget::SystemCall(_))) {
            plan.tracepoints.extend([EXIT, ENTRY]);
        }
        Ok(())
    }

    fn measure(&self) -> Measure {
        self.inner.measure()
    }

    fn leaf_frames(&self, leaf: &Leaf, name_variable: NameVariable<'_>) -> Vec<String> {
        self.inner.leaf_frames(leaf, name_variable)
    }

    fn is_traced(&self) -> bool {
        self.inner.is_traced()
    }

    fn call_names(&self) -> &[String] {
        &self.names
    }
}
