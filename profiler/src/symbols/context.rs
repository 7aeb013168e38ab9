//! Holds the settings, limits and warnings that the naming of all files shares.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;

use super::Options;
use super::dwarf::{self, Budget};
use super::guard::Deadline;
use super::search::DebugFileSearch;
use crate::binaries::{CodeFile, contain_panic};
use crate::limits::{self, Limit};
use crate::text::printable_path;

const MOST_WARNINGS: usize = 100;

pub struct Context {
    pub options: Options,
    /// Once this is set, the user is waiting for us to exit, so nothing slow is started.
    pub hurry: Arc<AtomicBool>,
    pub search: DebugFileSearch,
    warned_of: HashSet<PathBuf>,
}

impl Context {
    pub fn new(options: Options, hurry: Arc<AtomicBool>) -> Self {
        let search = DebugFileSearch::new(&options.debug_dirs, hurry.clone());
        Self { options, hurry, search, warned_of: HashSet::default() }
    }

    /// Logs `problem`, unless there has already been a warning about `file`.
    pub fn warn(&mut self, file: &CodeFile, problem: &str) {
        if self.warned_of.len() < MOST_WARNINGS && self.warned_of.insert(file.path().to_owned()) {
            log::warn!("{} {problem}", printable_path(file.path()));
        }
    }

    pub fn wants_dwarf(&self) -> bool {
        self.options.inlined || self.options.lines
    }

    /// Runs `read` within the limits on debug info, of which `held_bytes` are taken already.
    pub fn within_limits<T>(
        &mut self,
        file: &CodeFile,
        held_bytes: usize,
        read: impl FnOnce(&DebugFileSearch, &Budget<'_>) -> Result<T, dwarf::Error>,
    ) -> Option<T> {
        let bytes = self.options.debug_memory_bytes.saturating_sub(held_bytes);
        // Indexes grow by doubling, so they take more than they are charged.
        let affordable = (limits::affordable_bytes() / 2).try_into().unwrap_or(usize::MAX);
        let budget = Budget::new(Deadline::start(&self.hurry), bytes.min(affordable));
        let cause = match contain_panic(file.path(), || read(&self.search, &budget)) {
            Some(Ok(result)) => return Some(result),
            Some(Err(dwarf::Error::TooSlow)) if self.hurry.load(Relaxed) => return None,
            Some(Err(dwarf::Error::TooSlow)) => "takes too long to read",
            Some(Err(dwarf::Error::TooLarge)) if affordable < bytes => {
                Limit::Memory.note();
                "needs more memory than the profiler's limit leaves"
            }
            Some(Err(dwarf::Error::TooLarge)) => "needs more memory than --debug-memory allows",
            _ => "is corrupt",
        };
        self.warn(file, &format!("is named from its symbol table alone: its debug info {cause}"));
        None
    }
}
