//! Turns one program's addresses into frames, opening its files as they are needed.

use std::cell::OnceCell;
use std::sync::Arc;

use parking_lot::Mutex;
use profiler_common::frame::Frame;
use profiler_common::stack::ProgramId;

use super::ProcessTable;
use super::address_space::{AddressSpace, Mapping, Origin};
use super::moved::{self, LoadedFile};
use super::program::Program;
use crate::binaries::worker::reading;
use crate::binaries::{
    Backing, Contents, Finder, JitProcess, KnownCode, LiveMemory, Place, Whereabouts, elf,
};
use crate::clock;
use crate::procfs::{self, Regions};

const PROC_READ_INTERVAL_NS: u64 = 1_000_000_000;
/// Unmapping has no record, and a mapping holds its file. So a program's mappings are checked
/// whenever they have doubled, and grown by this many more.
const UNCHECKED_MAPPINGS: usize = 64;
/// A JIT may reserve far more than it uses. Beyond this many 4 GiB spans, its code is unknown.
const MAX_JIT_SPANS: usize = 256;
/// A program has this long to copy its code into new executable memory, unless it runs it sooner.
const COPYING_NS: u64 = 2_000_000_000;
/// An executable's code is smaller than this.
const LARGEST_CODE_BYTES: u64 = 1 << 32;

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
    pub code: KnownCode,
}

/// Why a mapping's contents are wanted.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// It is on a stack, so its code is in place.
    IsRunning,
    MayRun,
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

    fn regions_of(&self, pid: u32, tid: u32) -> Option<Regions> {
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
                program.space.retire_unmapped(&shown.code, read_ns, clock::now_ns());
            }
            program.checked_mappings = program.space.mappings().len();
        });
    }

    fn living_ancestors(&self) -> impl Iterator<Item = u32> {
        self.ancestors.into_iter().filter(|&pid| pid != 0)
    }

    pub fn whereabouts(&self) -> &Whereabouts {
        self.whereabouts.get_or_init(|| whereabouts(self.finder, &self.id, self.ancestors))
    }

    pub fn frame(&self, address: u64) -> Option<(Frame, KnownCode)> {
        let mapping = self.space.at(address, self.time_ns)?;
        let backing = self.backing(mapping, Need::IsRunning).unwrap_or(Backing::Anonymous);
        self.frame_in(mapping, &backing, address)
    }

    /// Whether the code at `address` has only just taken the place of other code.
    pub fn is_unsettled(&self, address: u64) -> bool {
        let mapping = self.space.at(address, u64::MAX);
        mapping.is_some_and(|mapping| mapping.origin.is_unsettled(self.time_ns))
    }

    /// The code that is in shared memory and in no file, as PHP's JIT has it.
    pub fn shared_jit_code(&self) -> Option<std::ops::Range<u64>> {
        let shared = self.space.mappings().iter().filter(|it| it.origin.region.file.inode != 0);
        let is_jit =
            |it: &&Mapping| matches!(self.backing(it, Need::MayRun), Some(Backing::Anonymous));
        shared.filter(is_jit).map(|it| it.start..it.end).max_by_key(|it| it.end - it.start)
    }

    /// Whether [`Self::spans`] gave all of the program's code.
    pub fn are_spans_complete(&self) -> bool {
        self.is_complete && self.space.mappings().iter().all(|it| it.origin.backing.get().is_some())
    }

    /// All of the program's code, in order. This opens each file while it is still in reach.
    pub fn spans(&self) -> Vec<Span> {
        self.spans_of(|_| true)
    }

    /// As [`Self::spans`], without generated code, which would get ids of this program's own.
    pub fn file_spans(&self) -> Vec<Span> {
        self.spans_of(|mapping| {
            mapping.origin.region.file.inode != 0
                && matches!(self.backing(mapping, Need::MayRun), Some(Backing::File(_)))
        })
    }

    fn spans_of(&self, is_wanted: impl Fn(&Mapping) -> bool) -> Vec<Span> {
        let mut spans = Vec::new();
        for mapping in self.space.mappings().iter().filter(|it| is_wanted(it)) {
            let Some(backing) = self.backing(mapping, Need::MayRun) else { continue };
            let mut start = mapping.start;
            // The vsyscall page lies among the kernel's addresses.
            while start < mapping.end.min(1 << 63)
                && let Some((frame, code)) = self.frame_in(mapping, &backing, start)
            {
                let end = mapping.end.min(start + (1 << 32) - u64::from(frame.offset()));
                let end = end.min(next_boundary(&backing, start));
                spans.push(Span { start, end, bias: frame.0.wrapping_sub(start), code });
                start = end;
            }
        }
        spans
    }

    /// Returns `None` while it cannot be told whether the mapping holds moved code.
    fn backing(&self, mapping: &Mapping, need: Need) -> Option<Backing> {
        let origin = &mapping.origin;
        // A thread that stalled inside `get_or_init` would hold up the one that replaces it.
        if let Some(backing) = origin.backing.get() {
            return Some(backing.clone());
        }
        let mut found = self.finder.find(&mapping.region(), origin.since_ns, self.whereabouts());
        self.note_if_jitdump(mapping);
        if may_be_a_copy(origin, &found) {
            let comparison = self.compare_with_files(origin);
            let is_recent = origin.since_ns != 0 && clock::now_ns() < origin.since_ns + COPYING_NS;
            match comparison {
                Some(it) if it.has_differences && is_recent && need == Need::MayRun => return None,
                Some(it) if !it.moved.is_empty() => found = Backing::Moved(it.moved.into()),
                // A fork that shares the mapping may still be there to compare.
                None if matches!(found, Backing::Anonymous) && is_recent => return None,
                _ => {}
            }
        }
        Some(origin.backing.get_or_init(|| found).clone())
    }

    fn compare_with_files(&self, origin: &Origin) -> Option<moved::Comparison> {
        let (addresses, process) = (origin.region.start..origin.region.end, self.whereabouts());
        let mut files: Vec<LoadedFile> = Vec::new();
        let mut add = |code: &KnownCode, bias| {
            if !files.iter().any(|it| (it.code.id, it.bias) == (code.id, bias)) {
                files.push(LoadedFile { code: code.clone(), bias });
            }
        };
        for region in origin.relatives.get().into_iter().flatten() {
            if let Some(code) = self.finder.find_elf(region, process)
                && let Some(file) = code.file()
            {
                moved::biases(file, region.start, region.offset).for_each(|bias| add(&code, bias));
            }
        }
        // Nothing of an executable need be left in place, and code that was moved before we looked
        // replaced nothing that we know of.
        if origin.since_ns == 0
            && self.id.end_code.wrapping_sub(addresses.start) < LARGEST_CODE_BYTES
            && let Some(code) = self.finder.find_executable(process)
            && let Some(bias) =
                code.file().and_then(|it| moved::bias_of_executable(it, self.id.end_code))
        {
            add(&code, bias);
        }
        // A fork that has already gone had its parent's code.
        let threads = [(self.id.pid, self.id.tid), (self.id.pid, self.id.pid)].into_iter();
        let mut threads = threads.chain(self.living_ancestors().map(|pid| (pid, pid)));
        threads.find_map(|(pid, tid)| {
            let memory = LiveMemory::of(pid, tid);
            let comparison =
                moved::compare(&addresses, &files, |at, bytes| memory.read(at, bytes))?;
            (pid == self.id.pid || self.is_shared_with(pid, origin)).then_some(comparison)
        })
    }

    /// Whether an ancestor has this very mapping. One from before we looked is taken to be shared.
    fn is_shared_with(&self, pid: u32, origin: &Origin) -> bool {
        let has_it = |program: &mut Program| {
            let mapping = program.space.at(origin.region.start, u64::MAX);
            mapping.is_some_and(|mapping| std::ptr::eq(&*mapping.origin, origin))
        };
        origin.since_ns == 0 || self.table.lock().current(pid).is_some_and(has_it)
    }

    fn frame_in(
        &self,
        mapping: &Mapping,
        backing: &Backing,
        address: u64,
    ) -> Option<(Frame, KnownCode)> {
        let (code, offset) = match backing {
            Backing::File(code) => {
                let offset = mapping.offset.checked_add(address - mapping.start)?;
                (code.clone(), offset.checked_sub(code.file().map_or(0, |file| file.start()))?)
            }
            Backing::Moved(parts)
                if let Some(part) = parts.iter().find(|part| part.addresses.contains(&address)) =>
            {
                (part.code.clone(), part.offset + (address - part.addresses.start))
            }
            _ => (self.anonymous_code((address >> 32) as u32)?, (address as u32).into()),
        };
        Some((Frame::native(code.id, offset.try_into().ok()?), code))
    }

    fn anonymous_code(&self, upper_half: u32) -> Option<KnownCode> {
        let spans = self.with_program(|program| program.anonymous_code.spans.clone());
        if let Some((_, code)) = spans.iter().find(|(upper, _)| *upper == upper_half) {
            return Some(code.clone());
        }
        (spans.len() < MAX_JIT_SPANS).then_some(())?;
        let code = self.finder.add(Contents::Jit(self.jit_process()), u64::from(upper_half) << 32);
        self.with_program(|program| program.anonymous_code.spans.push((upper_half, code.clone())));
        Some(code)
    }

    pub fn jit_process(&self) -> Arc<JitProcess> {
        let known = self.with_program(|program| program.anonymous_code.process.clone());
        known.unwrap_or_else(|| {
            let Whereabouts { folder, root } = self.whereabouts();
            let (own_pid, owner) =
                folder.as_deref().and_then(procfs::identity).unwrap_or((self.id.pid, 0));
            let started = clock::wall_time(self.id.started_ns);
            let process =
                Arc::new(JitProcess::new(root.clone(), own_pid, owner, started, self.time_ns));
            self.with_program(|program| program.anonymous_code.process = Some(process.clone()));
            self.space.mappings().iter().for_each(|mapping| self.note_if_jitdump(mapping));
            process
        })
    }

    /// A JIT maps its jitdump as code, just so that profilers learn of it.
    fn note_if_jitdump(&self, mapping: &Mapping) {
        let region = &mapping.origin.region;
        let name = region.file.path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if name.starts_with("jit-") && name.contains(".dump") {
            let locate = || self.finder.handle(&mapping.region(), self.whereabouts());
            self.jit_process().hold_dump(&region.file.path, locate);
        }
    }
}

/// The first address after `address` at which moved code starts or ends.
fn next_boundary(backing: &Backing, address: u64) -> u64 {
    let Backing::Moved(parts) = backing else { return u64::MAX };
    let boundaries = parts.iter().flat_map(|part| [part.addresses.start, part.addresses.end]);
    boundaries.filter(|&boundary| boundary > address).min().unwrap_or(u64::MAX)
}

/// A copy of a file's first segments starts with an ELF header too, but it lacks the sections.
fn may_be_a_copy(origin: &Origin, backing: &Backing) -> bool {
    let Backing::File(code) = backing else { return true };
    origin.region.file.is_deleted()
        && code.file().is_none_or(|file| {
            reading(file.place(), || elf::has_sections(file.bytes())) == Some(false)
        })
}

/// Where a program's files are. If it has gone, those of its nearest living ancestor stand in.
pub fn whereabouts(finder: &Finder, program: &ProgramId, ancestors: [u32; 4]) -> Whereabouts {
    let folder = procfs::folder(program.pid, program.tid);
    let others =
        ancestors.into_iter().filter(|&pid| pid != 0).map(|pid| format!("/proc/{pid}").into());
    let folders = folder.clone().into_iter().chain(others).chain(["/proc/self".into()]);
    Whereabouts { root: finder.first_root(folders), folder }
}
