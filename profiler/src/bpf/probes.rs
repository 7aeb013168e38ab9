//! Sets uprobes and kprobes through perf events, which need no tracefs.
//!
//! A probe goes when its descriptor closes, so even `kill -9` restores a target's code.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use aya::programs::ProgramFd;
use perf_event_open_sys::bindings::perf_event_attr;
use profiler_common::call::Cookie;

use super::programs::Programs;
use super::{Plan, online_cpus, sys};

#[derive(Clone, Debug)]
pub struct Uprobe {
    pub file: Arc<File>,
    pub offset: u64,
    /// The offset of a counter that the kernel raises while the probe is set, or 0.
    pub semaphore_offset: u64,
    /// The function in `profiler-ebpf` that runs there.
    pub program: &'static str,
    pub cookie: Cookie,
}

/// The plan's uprobes, with their programs loaded.
pub struct Uprobes {
    kind: u32,
    probes: Vec<(Uprobe, ProgramFd)>,
}

impl Uprobes {
    pub(super) fn load(programs: &mut Programs, plan: &Plan) -> Result<Option<Self>> {
        if plan.uprobes.is_empty() {
            return Ok(None);
        }
        let kind = event_kind("uprobe")?;
        let load = |probe: &Uprobe| Ok((probe.clone(), programs.load_for_probes(probe.program)?));
        Ok(Some(Self { kind, probes: plan.uprobes.iter().map(load).collect::<Result<_>>()? }))
    }

    /// Sets them all in one process, or in every process. No other's code is touched.
    pub fn attach(&self, pid: Option<u32>) -> io::Result<Vec<OwnedFd>> {
        let attach = |(probe, program): &(Uprobe, ProgramFd)| {
            let path = CString::new(format!("/proc/self/fd/{}", probe.file.as_raw_fd()))?;
            let mut attr = perf_event_attr::default();
            (attr.type_, attr.config) = (self.kind, probe.semaphore_offset << 32);
            attr.__bindgen_anon_4.probe_offset = probe.offset;
            let event = sys::open_probe(attr, &path, pid, any_cpu())?;
            sys::link_to_event(program.as_fd(), &event, probe.cookie.bits())
        };
        self.probes.iter().map(attach).collect()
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
