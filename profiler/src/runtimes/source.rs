//! Opens a script's source file as its process sees it.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::binaries::worker::reading;
use crate::binaries::{Stamp, Status, Whereabouts, open_regular};
use crate::procfs;

const LARGEST_SOURCE_BYTES: u64 = 4 << 20;
/// A start-up script may put the sources in place before it becomes the interpreter.
const START_UP: Duration = Duration::from_secs(10);

pub struct Sources<'a> {
    /// Most functions need no source, so the process is looked for only on demand.
    pub whereabouts: &'a dyn Fn() -> Whereabouts,
    pub process_started: SystemTime,
}

pub struct SourceFile {
    pub stamp: Stamp,
    handle: OwnedFd,
    path: PathBuf,
}

impl Sources<'_> {
    /// Returns `None` if the file has changed since the process started, as it does in a deploy.
    pub fn find(&self, path: &Path) -> Option<SourceFile> {
        let Whereabouts { folder, root } = (self.whereabouts)();
        let path = match path.is_absolute() {
            true => path.to_owned(),
            false => procfs::working_folder(&folder?)?.join(path),
        };
        let handle = root?.locate(&path).ok()?;
        let stamp = Status::cached(&handle).ok()?.stamp;
        let is_usable = stamp.modified? <= self.process_started + START_UP
            && stamp.size <= LARGEST_SOURCE_BYTES;
        is_usable.then_some(SourceFile { stamp, handle, path })
    }
}

impl SourceFile {
    pub fn read(&self) -> Option<String> {
        let ((file, place), mut bytes) = (open_regular(&self.handle, &self.path).ok()?, Vec::new());
        reading(&place, || file.take(LARGEST_SOURCE_BYTES).read_to_end(&mut bytes))?.ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}
