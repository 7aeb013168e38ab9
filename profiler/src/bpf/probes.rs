//! Sets uprobes and kprobes through perf events or links, which need no tracefs.
//!
//! A probe goes when its descriptor closes, so even `kill -9` restores a target's code.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use foldhash::HashMap;
use perf_event_open_sys::bindings::perf_event_attr;
use profiler_common::call::Cookie;

use super::programs::Programs;
use super::sys::{self, links};
use super::{Plan, online_cpus};

pub const HEAP_PROGRAM: &str = "on_heap";

#[derive(Clone, Debug)]
pub struct Uprobe {
    pub file: Arc<File>,
    pub offset: u64,
    /// The offset of a counter that the kernel raises while the probe is set, or 0.
    pub semaphore_offset: u64,
    /// The function in `profiler-ebpf` that runs there.
    pub program: &'static str,
    pub cookie: u64,
}

/// The loaded programs that uprobes can run.
pub struct Uprobes {
    kind: u32,
    programs: HashMap<&'static str, OwnedFd>,
    /// With none, each probe is a perf event.
    attach_type: Option<u32>,
}

impl Uprobes {
    pub(super) fn load(programs: &mut Programs, plan: &Plan) -> Result<Option<Self>> {
        if !plan.has_uprobes() {
            return Ok(None);
        }
        let kind = event_kind("uprobe")?;
        let names = plan.uprobes.iter().map(|it| it.program).chain(plan.heap.map(|_| HEAP_PROGRAM));
        let load = |name| match &mut programs.relinked {
            Some(relinked) => Ok((name, relinked.load(name)?)),
            None => Ok((name, programs.load_for_probes(name)?.as_fd().try_clone_to_owned()?)),
        };
        let programs = BTreeSet::from_iter(names).into_iter().map(load).collect::<Result<_>>()?;
        Ok(Some(Self { kind, programs, attach_type: plan.linking().attach_type() }))
    }

    /// Sets them in one process, or in every process. No other's code is touched.
    pub fn attach(&self, probes: &[Uprobe], pid: Option<u32>) -> io::Result<Vec<OwnedFd>> {
        let can_share = |a: &Uprobe, b: &Uprobe| {
            self.attach_type.is_some() && Arc::ptr_eq(&a.file, &b.file) && a.program == b.program
        };
        let attach = |probes: &[Uprobe]| {
            let (first, program) = (&probes[0], &self.programs[probes[0].program]);
            let path = CString::new(format!("/proc/self/fd/{}", first.file.as_raw_fd()))?;
            if let Some(attach_type) = self.attach_type {
                let places = probes.iter().map(|probe| (probe.offset, probe.cookie));
                return links::link_uprobes(
                    (program, attach_type),
                    &path,
                    places,
                    pid.unwrap_or(0),
                );
            }
            let mut attr = perf_event_attr::default();
            (attr.type_, attr.config) = (self.kind, first.semaphore_offset << 32);
            attr.__bindgen_anon_4.probe_offset = first.offset;
            let event = sys::open_probe(attr, &path, pid, any_cpu())?;
            sys::link_to_event(program.as_fd(), &event, first.cookie)
        };
        probes.chunk_by(can_share).map(attach).collect()
    }

    /// Whether a fork keeps its parent's breakpoints, rather than losing each at its first hit.
    pub fn are_inherited(&self) -> bool {
        self.attach_type.is_some()
    }
}

pub(super) fn attach_kprobe(programs: &mut Programs, function: &str) -> Result<OwnedFd> {
    const COST_NS: u32 = 500;
    let attr = perf_event_attr { type_: event_kind("kprobe")?, ..Default::default() };
    let program = programs.load_for_probes("on_probe_hit")?;
    let cookie = Cookie { cost_ns: COST_NS, ..Cookie::default() };
    (sys::open_probe(attr, &CString::new(function)?, None, any_cpu()))
        .and_then(|event| sys::link_to_event(program.as_fd(), &event, cookie.bits()))
        .with_context(|| {
            format!("the kernel does not let {function} be probed; try one of its callers")
        })
}

/// An event for all processes must name a CPU, though its program runs on every one.
fn any_cpu() -> u32 {
    online_cpus().ok().and_then(|cpus| cpus.first().copied()).unwrap_or(0)
}

fn event_kind(name: &str) -> Result<u32> {
    let text = std::fs::read_to_string(format!("/sys/bus/event_source/devices/{name}/type"));
    let kind = text.ok().and_then(|text| text.trim().parse().ok());
    kind.with_context(|| {
        format!("this kernel was built without {name}s; use a tracepoint or a system call")
    })
}
