//! A runtime whose frames are on the native stack. The walk gives sites, which are named here from
//! the process's memory.

use profiler_common::runtimes::steps::Site;

use super::{Call, Reader, Role};
use crate::binaries::{CodeFile, CodeId};

pub trait SteppedBuild: Send + Sync {
    fn role(&self, _address: u64) -> Role {
        Role::Other
    }

    fn inspect(&self, loaded: &Loaded<'_>) -> Box<dyn Inspector>;
}

/// A runtime's file in one process, and what the recording wants of it.
pub struct Loaded<'a> {
    pub file: &'a CodeFile,
    pub code: CodeId,
    /// What the process has added to the file's addresses.
    pub bias: u64,
    pub wants_lines: bool,
    /// Whether the recording lasts until the process has gone, as it does for a COMMAND.
    pub sees_exit: bool,
}

/// Reads one process.
pub trait Inspector {
    /// A process with a perf map keeps the names that the map gives.
    fn describe(&mut self, memory: &mut Reader<'_>, has_perf_map: bool) -> Readiness;

    /// The site's calls, outermost first; none if it is not to be shown. Returns `None` if the
    /// memory no longer holds what the site says.
    fn name(&mut self, site: &Site, memory: &mut Reader<'_>) -> Option<Vec<Call>>;
}

pub enum Readiness {
    Starting,
    /// The words of its description.
    Ready([u64; 15]),
    /// It has started, and is not laid out as its version should be.
    Unreadable,
}
