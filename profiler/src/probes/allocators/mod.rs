//! Finds the allocators in the targets' files, as those are met. Each file is read once.

mod file;
mod functions;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

pub use file::{Allocator, Code};

use super::binary::{Binary, Kind};
use super::{command, running_targets, scope};
use crate::binaries::{CodeFile, Stamp, Status};
use crate::config::Targets;
use crate::procfs::MappedFile;
use crate::profile::{self, file_name};

const GO: &str = "is a Go program, and Go's own heap has no calls to probe; take a profile with runtime/pprof or net/http/pprof, which `profiler report` reads";
const JVM: &str = "is a JVM, and Java objects have no calls to probe; use Flight Recorder, or `jcmd PID GC.heap_dump`";
const NODE: &str = "is Node, and JavaScript objects have no calls to probe; use `node --heap-prof`";

pub struct Allocators {
    debug_dirs: Arc<[PathBuf]>,
    has_sessions: bool,
    files: Mutex<HashMap<Stamp, Examined>>,
    /// Those of the command that is about to be launched.
    pub of_command: Vec<Arc<Allocator>>,
}

#[derive(Clone, Default)]
struct Examined {
    allocator: Option<Arc<Allocator>>,
    /// Says that the file has a heap of its own, which cannot be seen.
    hidden_heap: Option<String>,
    is_reported: bool,
}

impl Allocators {
    /// Fails if there are targets, and none of them has an allocator that can be seen.
    pub fn new(targets: &Targets, has_sessions: bool) -> Result<Self> {
        targets.pids.iter().copied().try_for_each(scope::ensure_exists)?;
        let debug_dirs =
            targets.debug_dirs.iter().filter_map(|it| it.canonicalize().ok()).collect();
        let mut all =
            Self { debug_dirs, has_sessions, files: Mutex::default(), of_command: vec![] };
        let mut programs = Vec::new();
        for pid in running_targets(targets) {
            programs.push(scope::new_files(pid, &mut HashSet::default())?);
        }
        // A command that cannot be run is reported when it is launched.
        let of_command = targets.program.as_ref().and_then(|it| command::files(it).ok());
        programs.extend(of_command.clone());
        programs.retain(|files| !files.is_empty());
        let mut problems = Vec::from_iter(programs.iter().filter_map(|files| all.problem(files)));
        if let Some(problem) = problems.first().filter(|_| problems.len() == programs.len()) {
            bail!("{problem}");
        }
        problems.dedup();
        problems.iter().for_each(|problem| log::warn!("{problem}"));
        all.of_command = all.among(&of_command.unwrap_or_default());
        Ok(all)
    }

    /// Those in the process's files, apart from the files in `seen`, to which they are added.
    pub fn of_process(&self, pid: u32, seen: &mut HashSet<MappedFile>) -> Vec<Arc<Allocator>> {
        self.among(&scope::new_files(pid, seen).unwrap_or_default())
    }

    pub fn code_at(&self, binary: &profile::Binary, address: u64) -> Option<Code> {
        let files = self.files.lock();
        files.values().find_map(|it| it.allocator.as_ref()?.code_at(binary, address))
    }

    fn among(&self, files: &[Arc<CodeFile>]) -> Vec<Arc<Allocator>> {
        let examined = Vec::from_iter(files.iter().map(|file| self.examine(file, true)));
        let unreported = examined.iter().filter(|it| !it.is_reported);
        for message in unreported.filter_map(|it| it.hidden_heap.as_ref()) {
            log::warn!("{message}. This profile has only what its native code allocates");
        }
        examined.into_iter().filter_map(|it| it.allocator).collect()
    }

    /// Why nothing can be seen of the program with these files, of which the first is its own.
    fn problem(&self, files: &[Arc<CodeFile>]) -> Option<String> {
        let examined = Vec::from_iter(files.iter().map(|file| self.examine(file, false)));
        if examined.iter().any(|it| it.allocator.as_ref().is_some_and(|it| it.has_heap)) {
            return None;
        }
        let program = Binary::new(files.first()?.clone(), self.debug_dirs.clone());
        let path = program.shown_path();
        let hidden = files.iter().find_map(|file| self.examine(file, true).hidden_heap);
        Some(hidden.unwrap_or_else(|| match program.is_stripped() {
            true => format!(
                "{path} is static and stripped, so its malloc cannot be found; give its symbols with --debug-dir, or see where it first touches memory with -e page-faults"
            ),
            false => format!(
                "{path} has no malloc and free to probe; see where it first touches memory with -e page-faults"
            ),
        }))
    }

    /// Returns the file's record as it was before `reports` marked it.
    fn examine(&self, file: &Arc<CodeFile>, reports: bool) -> Examined {
        let Ok(Status { stamp, .. }) = file.reopen().and_then(Status::cached) else {
            return Examined::default();
        };
        // The lock is not held while a file is read, since naming needs it too.
        let known = self.files.lock().get(&stamp).cloned();
        let examined = known.unwrap_or_else(|| self.read(file));
        let is_reported = examined.is_reported || reports;
        self.files.lock().insert(stamp, Examined { is_reported, ..examined.clone() });
        examined
    }

    fn read(&self, file: &Arc<CodeFile>) -> Examined {
        let binary = Binary::new(file.clone(), self.debug_dirs.clone());
        let path = binary.shown_path();
        let allocator = Allocator::find(&binary, self.has_sessions).unwrap_or_else(|error| {
            log::warn!("the allocator in {path} is left out: {error:#}");
            None
        });
        let hidden_heap = match file_name(&path).split('.').next() {
            Some("libjvm") => Some(JVM),
            Some("node" | "libnode") => Some(NODE),
            _ => binary.functions().iter().any(|it| it.kind == Kind::Go).then_some(GO),
        };
        Examined {
            allocator: allocator.map(Arc::new),
            hidden_heap: hidden_heap.map(|text| format!("{path} {text}")),
            is_reported: false,
        }
    }
}
