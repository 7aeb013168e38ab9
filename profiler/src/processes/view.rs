//! Turns one program's addresses into frames, opening its files as they are needed.

use std::cell::OnceCell;
use std::sync::Arc;

use parking_lot::Mutex;
use profiler_common::frame::Frame;
use profiler_common::stack::ProgramId;

use super::ProcessTable;
use super::address_space::{AddressSpace, Mapping};
use super::program::{AnonymousCode, Program};
use crate::binaries::worker::reading;
use crate::binaries::{Backing, Contents, Finder, JitProcess, KnownCode, Place, Whereabouts};
use crate::clock;
use crate::procfs::{self, Region};

const PROC_READ_INTERVAL_NS: u64 = 1_000_000_000;
/// Unmapping has no record, and a mapping holds its file. So a program's mappings are checked
/// whenever they have doubled, and grown by this many more.
const UNCHECKED_MAPPINGS: usize = 64;
/// A JIT may reserve far more than it uses. Beyond this many 4 GiB spans, its code is unknown.
const MAX_JIT_SPANS: usize = 256;

/// A program as it was at the time of one sample.
pub struct View<'a> {
    table: &'a Mutex<ProcessTable>,
    finder: &'a Finder,
    id: ProgramId,
    time_ns: u64,
    ancestors: [u32; 4],
    whereabouts: OnceCell<Whereabouts>,
    space: AddressSpace,
    /// Whether the view has every mapping, rather than only those made while we looked.
    pub is_complete: bool,
    pub is_first_walk: bool,
}

/// Addresses whose frames are the address plus `bias`.
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub bias: u64,
}

impl<'a> View<'a> {
    /// The program that was sampled at `address`. Every change up to `time_ns` must be applied.
    pub fn new(
        table: &'a Mutex<ProcessTable>,
        finder: &'a Finder,
        id: ProgramId,
        address: u64,
        time_ns: u64,
    ) -> Self {
        let ancestors = table.lock().ancestors(id.pid);
        let mut view = Self {
            table,
            finder,
            id,
            time_ns,
            ancestors,
            whereabouts: OnceCell::new(),
            space: AddressSpace::default(),
            is_complete: false,
            is_first_walk: false,
        };
        let (needs_reading, needs_checking, walks) = view.with_program(|program| {
            program.walks += 1;
            // Code that `mremap` moved has no record.
            let lacks_code = !program.is_complete || program.space.at(address, time_ns).is_none();
            let most_unchecked = 2 * program.checked_mappings + UNCHECKED_MAPPINGS;
            let has_grown = program.space.mappings().len() > most_unchecked;
            (lacks_code && time_ns >= program.next_proc_read_ns, has_grown, program.walks)
        });
        if needs_reading {
            view.read_mappings();
        } else if needs_checking {
            view.check_mappings();
        }
        view.is_first_walk = walks == 1;
        view.refresh();
        view
    }

    fn with_program<T>(&self, act: impl FnOnce(&mut Program) -> T) -> T {
        act(self.table.lock().sampled(&self.id, self.time_ns))
    }

    /// Takes in the changes since the view was made. Returns whether the program still runs.
    pub fn refresh(&mut self) -> bool {
        let is_running;
        (self.space, self.is_complete, is_running) = self.with_program(|program| {
            (program.space.clone(), program.is_complete, program.ended_ns.is_none())
        });
        is_running
    }

    /// Runs `act` if the program still has the view's mappings. No record is applied meanwhile.
    pub fn if_unchanged(&self, act: impl FnOnce()) -> bool {
        self.with_program(|program| {
            (program.ended_ns.is_none() && program.space.is_still(&self.space)).then(act).is_some()
        })
    }

    fn regions_of(&self, pid: u32, tid: u32) -> Option<Vec<Region>> {
        reading(&Place::Process(pid), || procfs::regions(&procfs::folder(pid, tid)?, &self.id))?
    }

    fn read_mappings(&self) {
        let pid = self.id.pid;
        // A fork that has already gone had its parent's mappings.
        let from_ancestor = || self.living_ancestors().find_map(|pid| self.regions_of(pid, pid));
        let regions = self.regions_of(pid, self.id.tid).or_else(from_ancestor);
        let is_forbidden = regions.is_none() && procfs::is_forbidden(pid);
        let mut table = self.table.lock();
        let program = table.sampled(&self.id, self.time_ns);
        program.next_proc_read_ns = clock::now_ns() + PROC_READ_INTERVAL_NS;
        if let Some(regions) = regions {
            program.space.fill_gaps(regions);
            program.is_complete = true;
        } else if is_forbidden && !std::mem::replace(&mut table.has_warned, true) {
            drop(table);
            log::warn!(
                "cannot read the mappings of pid {pid}, so its stacks are cut short; run as root, or add CAP_SYS_PTRACE"
            );
        } else {
            table.exiting.push((pid, self.time_ns));
        }
    }

    fn check_mappings(&self) {
        let read_ns = clock::now_ns();
        let shown = self.regions_of(self.id.pid, self.id.tid);
        self.with_program(|program| {
            if let Some(shown) = shown {
                program.space.retire_unmapped(&shown, read_ns, clock::now_ns());
            }
            program.checked_mappings = program.space.mappings().len();
        });
    }

    fn living_ancestors(&self) -> impl Iterator<Item = u32> {
        self.ancestors.into_iter().filter(|&pid| pid != 0)
    }

    pub fn whereabouts(&self) -> &Whereabouts {
        self.whereabouts.get_or_init(|| {
            let folder = procfs::folder(self.id.pid, self.id.tid);
            let others = self.living_ancestors().map(|pid| format!("/proc/{pid}").into());
            let folders = folder.clone().into_iter().chain(others).chain(["/proc/self".into()]);
            Whereabouts { root: self.finder.first_root(folders), folder }
        })
    }

    pub fn frame(&self, address: u64) -> Option<(Frame, KnownCode)> {
        self.frame_in(self.space.at(address, self.time_ns)?, address)
    }

    /// All of the program's code, in order. This opens each file while it is still in reach.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for mapping in self.space.mappings() {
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

    fn frame_in(&self, mapping: &Mapping, address: u64) -> Option<(Frame, KnownCode)> {
        let origin = &mapping.origin;
        // A thread that stalled inside `get_or_init` would hold up the one that replaces it.
        let backing = origin.backing.get().cloned().unwrap_or_else(|| {
            let addresses = mapping.start..mapping.end;
            let found =
                self.finder.find(addresses, &origin.file, origin.since_ns, self.whereabouts());
            origin.backing.get_or_init(|| found).clone()
        });
        let (code, offset) = match backing {
            Backing::File(code) => {
                (code, u32::try_from(mapping.offset.checked_add(address - mapping.start)?).ok()?)
            }
            Backing::Anonymous => (self.anonymous_code((address >> 32) as u32)?, address as u32),
        };
        Some((Frame::native(code.id, offset), code))
    }

    fn anonymous_code(&self, upper_half: u32) -> Option<KnownCode> {
        let AnonymousCode { process, mut spans } =
            self.with_program(|program| program.anonymous_code.clone());
        if let Some((_, code)) = spans.iter().find(|(upper, _)| *upper == upper_half) {
            return Some(code.clone());
        }
        (spans.len() < MAX_JIT_SPANS).then_some(())?;
        let process = process.unwrap_or_else(|| {
            let Whereabouts { folder, root } = self.whereabouts();
            let (own_pid, owner) =
                folder.as_deref().and_then(procfs::identity).unwrap_or((self.id.pid, 0));
            let started = clock::wall_time(self.id.started_ns);
            Arc::new(JitProcess::new(root.clone(), own_pid, owner, started))
        });
        let code = self.finder.add(Contents::Jit(process.clone()), u64::from(upper_half) << 32);
        spans.push((upper_half, code.clone()));
        let process = Some(process);
        self.with_program(|program| program.anonymous_code = AnonymousCode { process, spans });
        Some(code)
    }
}
