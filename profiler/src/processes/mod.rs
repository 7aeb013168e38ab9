//! The process table: which code was at an address, in a process, at a time.
//!
//! It follows perf's records of forks, execs, new mappings and exits. A process from before the
//! recording is read from `/proc` when it is first sampled, so idle processes cost nothing.
//!
//! The table itself reads no file, since the thread that serves the rings takes its lock. A [`View`]
//! does the reading, and holds the lock only in between.

mod address_space;
pub mod cgroups;
mod moved;
mod program;
mod view;

use foldhash::HashMap;
use profiler_common::stack::ProgramId;

use program::{History, Program};
pub use view::{Span, View, whereabouts};

use crate::binaries::{Backing, CodeId, Contents};
use crate::bpf::Changes;
use crate::bpf::records::Change;
use crate::procfs;

#[derive(Default)]
pub struct ProcessTable {
    histories: HashMap<u32, History>,
    /// Processes whose first thread exited, and when. Their other threads may still run.
    exiting: Vec<(u32, u64)>,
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

    /// The program that a sample belongs to. Every change up to `time_ns` must be applied.
    fn sampled(&mut self, id: &ProgramId, time_ns: u64) -> &mut Program {
        let history = self.histories.entry(id.pid).or_default();
        let index = history.find_or_add(id.key, id.started_ns, time_ns);
        &mut history.0[index]
    }

    /// The file that has a variable at `address`, and that address in the file's own terms. A file's
    /// variables follow its code.
    pub fn variable_in_file(&self, pid: u32, address: u64) -> Option<(CodeId, u64)> {
        let mappings = self.histories.get(&pid)?.0.last()?.space.mappings();
        let mapping = mappings[..mappings.partition_point(|it| it.start <= address)].last()?;
        let Backing::File(code) = mapping.origin.backing.get()? else { return None };
        let Contents::File(file) = &code.contents else { return None };
        let in_file = address.wrapping_sub(file.layout().bias(mapping.start, mapping.offset)?);
        (in_file < file.layout().memory_end).then_some((code.id, in_file))
    }

    /// The nearest ancestors of a process, and then zeroes.
    pub fn ancestors(&self, mut pid: u32) -> [u32; 4] {
        std::array::from_fn(|_| {
            let latest = self.histories.get(&pid).and_then(|history| history.0.last());
            pid = latest.map_or(0, |program| program.parent);
            pid
        })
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
    }
}
