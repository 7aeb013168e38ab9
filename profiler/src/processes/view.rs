//! Turns one program's addresses into frames.

use std::rc::Rc;
use std::sync::Arc;

use profiler_common::stack::{Frame, Process};

use super::address_space::Mapping;
use super::codes::{Codes, KnownCode};
use super::files::{Backing, Files, Whereabouts};
use super::procfs;
use super::program::Program;
use crate::binaries::{JitProcess, Source};
use crate::bpf::clock;

/// A JIT may reserve far more than it uses. Beyond this many 4 GiB spans, its code is unknown.
const MAX_JIT_SPANS: usize = 256;

pub struct View<'a> {
    pub(super) program: &'a mut Program,
    pub(super) process: Process,
    /// Nearest first.
    pub(super) ancestors: [u32; 4],
    pub(super) place: Option<Whereabouts>,
    pub(super) files: &'a mut Files,
    pub(super) codes: &'a mut Codes,
}

/// Addresses whose frames are the address plus `bias`.
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
}

impl View<'_> {
    pub fn is_running(&self) -> bool {
        self.program.ended_ns.is_none()
    }

    pub fn is_first_walk(&self) -> bool {
        self.program.walks == 1
    }

    pub fn is_complete(&self) -> bool {
        self.program.is_complete
    }

    pub fn frame(&mut self, address: u64, time_ns: u64) -> Option<(Frame, Rc<KnownCode>)> {
        let mapping = self.program.space.at(address, time_ns)?.clone();
        self.frame_in(&mapping, address)
    }

    /// All of the program's code, in order. This opens each file while it is still in reach.
    pub fn spans(&mut self) -> Vec<Span> {
        let mut spans = Vec::new();
        for mapping in self.program.space.forked().mappings() {
            let mut start = mapping.start;
            // The vsyscall page lies among the kernel's addresses.
            while start < mapping.end.min(1 << 63)
                && let Some((frame, _)) = self.frame_in(mapping, start)
            {
                let end = mapping.end.min(start + (1 << 32) - u64::from(frame.offset()));
                spans.push(Span { start, end, bias: frame.0.wrapping_sub(start) });
                start = end;
            }
        }
        spans
    }

    fn frame_in(&mut self, mapping: &Mapping, address: u64) -> Option<(Frame, Rc<KnownCode>)> {
        let backing = mapping.origin.backing.get_or_init(|| {
            let place = self
                .place
                .get_or_insert_with(|| whereabouts(&self.process, &self.ancestors, self.files));
            self.files.find(mapping, place, self.codes)
        });
        let (known, offset) = match backing {
            Backing::File(known) => (
                known.clone(),
                u32::try_from(mapping.offset.checked_add(address - mapping.start)?).ok()?,
            ),
            Backing::Anonymous => (self.jit_code((address >> 32) as u32)?, address as u32),
        };
        Some((Frame::new(known.code.id.0, offset), known))
    }

    fn jit_code(&mut self, upper_half: u32) -> Option<Rc<KnownCode>> {
        let Program { jit, jit_codes, .. } = &mut *self.program;
        if let Some((_, known)) = jit_codes.iter().find(|(upper, _)| *upper == upper_half) {
            return Some(known.clone());
        }
        (jit_codes.len() < MAX_JIT_SPANS).then_some(())?;
        let process = jit.get_or_insert_with(|| {
            let place = self
                .place
                .get_or_insert_with(|| whereabouts(&self.process, &self.ancestors, self.files));
            let (own_pid, owner) =
                place.folder.as_deref().and_then(procfs::identity).unwrap_or((self.process.pid, 0));
            let started = clock::wall_time(self.process.started_ns);
            Arc::new(JitProcess::new(place.root.clone(), own_pid, owner, started))
        });
        let known = self.codes.add(Source::Jit(process.clone()), u64::from(upper_half) << 32);
        jit_codes.push((upper_half, known.clone()));
        Some(known)
    }
}

fn whereabouts(process: &Process, ancestors: &[u32], files: &mut Files) -> Whereabouts {
    let folder = procfs::folder(process.pid, process.tid);
    let others = ancestors.iter().filter(|&&pid| pid != 0).map(|pid| format!("/proc/{pid}").into());
    let folders = folder.clone().into_iter().chain(others).chain(["/proc/self".into()]);
    Whereabouts { root: files.first_root(folders), folder }
}
