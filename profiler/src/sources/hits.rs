//! Hits of a tracepoint or a probe.

use anyhow::{Result, bail};
use profiler_common::call::{Cookie, wanted};

use super::Source;
use crate::arch;
use crate::bpf::{Plan, Tracepoint, Uprobe};
use crate::config::Pace;
use crate::probes::{EventSource, Site};
use crate::profile::Measure;
use crate::usage::UsageError;

pub struct Hits {
    pub name: String,
    pub event: EventSource,
    pub pace: Option<Pace>,
}

pub fn uprobe(site: &Site, program: &'static str, cookie: Cookie) -> Uprobe {
    let cookie = Cookie { cost_ns: arch::uprobe_cost_ns(site.is_emulated), ..cookie };
    let Site { offset, semaphore_offset, .. } = *site;
    Uprobe { file: site.file.clone(), offset, semaphore_offset, program, cookie: cookie.bits() }
}

impl Source for Hits {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        plan.hits_per_sample = match self.pace {
            None => 1,
            Some(Pace::Period(hits)) => hits,
            Some(Pace::Hertz(_)) => {
                bail!(UsageError(format!(
                    "{} has no frequency; to sample one hit in N, use --period N",
                    self.name
                )))
            }
        };
        plan.can_be_preempted = true;
        let mut on_system_call = |name, number| {
            plan.system_calls.push((number, wanted::EVENT));
            plan.tracepoints.push(Tracepoint { name, program: "on_syscall_hit" });
        };
        match &self.event {
            &EventSource::SystemCallEntry(number) => on_system_call("sys_enter", number),
            &EventSource::SystemCallExit(number) => on_system_call("sys_exit", number),
            EventSource::Tracepoint(name) => plan.counted_tracepoint = Some(name.clone()),
            EventSource::Kprobe(function) => plan.kprobe = Some(function.clone()),
            EventSource::Uprobes(sites) => {
                plan.uprobes.extend(
                    sites.iter().map(|site| uprobe(site, "on_probe_hit", Cookie::default())),
                );
            }
            EventSource::Perf { .. } => bail!("{} is sampled, not traced", self.name),
        }
        Ok(())
    }

    fn measure(&self) -> Measure {
        Measure::Event(self.name.clone())
    }

    fn is_traced(&self) -> bool {
        true
    }
}
