//! The process table: which code was at an address, in a process, at a time.
//!
//! It follows perf's records of forks, execs, new mappings and exits. A process from before the
//! recording is read from `/proc` when it is first sampled, so idle processes cost nothing.

mod address_space;
pub mod cgroups;
mod codes;
mod files;
pub mod procfs;
mod program;
mod view;

use foldhash::HashMap;
use profiler_common::stack::{Frame, Process};

pub use codes::CodeNews;
use codes::Codes;
use files::Files;
use program::{History, Program};
pub use view::View;

use crate::binaries::CodeId;
use crate::bpf::records::Change;
use crate::bpf::{Changes, clock};

const PROC_READ_INTERVAL_NS: u64 = 1_000_000_000;
/// Unmapping has no record, and a mapping holds its file. So a program's mappings are checked
/// whenever they have doubled, and grown by this many more.
const UNCHECKED_MAPPINGS: usize = 64;

#[derive(Default)]
pub struct ProcessTable {
    histories: HashMap<u32, History>,
    /// Processes whose first thread exited, and when. Their other threads may still run.
    exiting: Vec<(u32, u64)>,
    files: Files,
    codes: Codes,
    has_warned: bool,
}

impl ProcessTable {
    /// Returns the keys of the programs whose mappings are no longer what the kernel was told.
    pub fn apply(&mut self, changes: Changes) -> Vec<u64> {
        let mut outdated = Vec::new();
        for record in changes.records {
            let time_ns = record.time_ns;
            match record.change {
                Change::Fork { pid, parent } => {
                    let mut child = Program { born_ns: time_ns, parent, ..Program::default() };
                    if let Some(parent) = self.current(parent) {
                        (child.space, child.is_complete) =
                            (parent.space.forked(), parent.is_complete);
                    }
                    outdated.extend(self.begin(pid, child));
                }
                Change::Exec { pid } => {
                    let parent = self.current(pid).map_or(0, |program| program.parent);
                    let program = Program {
                        born_ns: time_ns,
                        parent,
                        is_complete: true,
                        ..Program::default()
                    };
                    outdated.extend(self.begin(pid, program));
                }
                Change::Map { pid, region } => {
                    let history = self.histories.entry(pid).or_default();
                    if history.current().is_none() {
                        let born_ns =
                            history.0.last().and_then(|program| program.ended_ns).unwrap_or(0);
                        history.0.push(Program { born_ns, ..Program::default() });
                    }
                    if let Some(program) = history.current()
                        && program.space.map(region, time_ns)
                    {
                        outdated.extend(program.key);
                    }
                }
                Change::Exit { pid, tid } if pid == tid => self.exiting.push((pid, time_ns)),
                Change::Exit { .. } | Change::Throttle | Change::Lost => {}
            }
        }
        // After a loss nothing can be trusted, so each process is read again when next sampled.
        if let Some(lost_since_ns) = changes.lost_since_ns {
            log::debug!("records of new code were lost; processes will be read again");
            for program in self.histories.values_mut().filter_map(History::current) {
                program.ended_ns = Some(lost_since_ns.max(program.born_ns));
                outdated.extend(program.key);
            }
        }
        outdated
    }

    fn current(&mut self, pid: u32) -> Option<&mut Program> {
        self.histories.get_mut(&pid)?.current()
    }

    /// Returns the key of the program that this one ends.
    fn begin(&mut self, pid: u32, program: Program) -> Option<u64> {
        let history = self.histories.entry(pid).or_default();
        let ended = history.current().and_then(|previous| {
            previous.ended_ns = Some(program.born_ns);
            previous.key
        });
        history.0.push(program);
        ended
    }

    /// The program that was sampled at `address`. Every change up to `time_ns` must be applied.
    pub fn view(&mut self, process: &Process, address: u64, time_ns: u64) -> View<'_> {
        let mut pid = process.pid;
        let ancestors = std::array::from_fn(|_| {
            pid = self
                .histories
                .get(&pid)
                .and_then(|history| history.0.last())
                .map_or(0, |program| program.parent);
            pid
        });
        let history = self.histories.entry(process.pid).or_default();
        let index = history.find_or_add(process.key, process.started_ns, time_ns);
        let program = &mut history.0[index];
        program.walks += 1;
        let read = |pid, tid| procfs::regions(&procfs::folder(pid, tid)?, process);
        // Code that `mremap` moved has no record.
        let lacks_code = !program.is_complete || program.space.at(address, time_ns).is_none();
        if lacks_code && time_ns >= program.next_proc_read_ns {
            program.next_proc_read_ns = clock::now_ns() + PROC_READ_INTERVAL_NS;
            // A fork that has already gone had its parent's mappings.
            let from_ancestor =
                || ancestors.iter().filter(|&&pid| pid != 0).find_map(|&pid| read(pid, pid));
            if let Some(regions) = read(process.pid, process.tid).or_else(from_ancestor) {
                program.space.fill_gaps(regions);
                program.is_complete = true;
            } else if procfs::is_forbidden(process.pid)
                && !std::mem::replace(&mut self.has_warned, true)
            {
                log::warn!(
                    "cannot read the mappings of pid {}, so its stacks are cut short; run as root, or add CAP_SYS_PTRACE",
                    process.pid
                );
            } else {
                self.exiting.push((process.pid, time_ns));
            }
        }
        if program.space.mappings().len() > 2 * program.checked_mappings + UNCHECKED_MAPPINGS {
            if let Some(shown) = read(process.pid, process.tid) {
                program.space.retire_unmapped(&shown, clock::now_ns());
            }
            program.checked_mappings = program.space.mappings().len();
        }
        View {
            program,
            process: *process,
            ancestors,
            place: None,
            files: &mut self.files,
            codes: &mut self.codes,
        }
    }

    /// Forgets what ended before `settled_ns`: every sample from before then has been walked.
    pub fn tidy(&mut self, settled_ns: u64, now_ns: u64) {
        self.exiting.retain(|&(pid, time_ns)| {
            let Some(program) = self.histories.get_mut(&pid).and_then(History::current) else {
                return time_ns >= settled_ns;
            };
            if program.born_ns > time_ns {
                return false;
            }
            let exists = procfs::exists(pid);
            if !exists {
                program.ended_ns = Some(now_ns);
            }
            exists
        });
        self.exiting.sort_unstable_by_key(|&(pid, time_ns)| (pid, std::cmp::Reverse(time_ns)));
        self.exiting.dedup_by_key(|(pid, _)| *pid);
        self.histories.retain(|_, History(programs)| {
            programs.retain(|program| program.ended_ns.is_none_or(|ended| ended >= settled_ns));
            programs
                .iter_mut()
                .for_each(|program| program.space.forget_replaced_before(settled_ns));
            !programs.is_empty()
        });
        self.codes.tidy(now_ns);
        self.files.tidy();
    }

    /// For the stack of a wait that is still open, whose process the table may have forgotten.
    pub fn keep_code(&self, frames: &[Frame]) {
        frames
            .iter()
            .filter(|frame| !frame.is_kernel())
            .for_each(|frame| self.codes.keep(CodeId(frame.code())));
    }

    pub fn take_code_news(&mut self) -> Vec<CodeNews> {
        self.codes.take_news()
    }
}
