//! Opens files as a profiled process sees them, and nothing beyond.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::worker::reading;
use super::{Place, Status};
use crate::limits::NoteLimit;

/// Their files look regular, but reading one can block, or reach hardware.
const KERNEL_INTERFACES: [libc::c_long; 4] =
    [libc::PROC_SUPER_MAGIC, libc::SYSFS_MAGIC, libc::DEBUGFS_MAGIC, libc::TRACEFS_MAGIC];

/// A process's root directory. It stays usable after the process has gone.
#[derive(Debug)]
pub struct Root(OwnedFd);

impl Root {
    /// `directory` is `/proc/PID/root`, or a folder that the user named.
    pub fn open(directory: impl AsRef<Path>) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = rustix::fs::open(directory.as_ref(), flags, Mode::empty());
        opened.map(Self).map_err(io::Error::from).note_limit()
    }

    /// A handle on `path` that opens nothing yet. Links and `..` cannot leave this root.
    pub fn locate(&self, path: &Path) -> io::Result<OwnedFd> {
        self.resolve(path, OFlags::empty()).note_limit()
    }

    /// As [`Self::locate`], but a link at the end of `path` is not followed.
    pub fn locate_exactly(&self, path: &Path) -> io::Result<OwnedFd> {
        self.resolve(path, OFlags::NOFOLLOW).note_limit()
    }

    /// Opens the regular file at `path` for reading.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        Ok(open_regular(&self.locate(path)?, path)?.0)
    }

    fn resolve<'a>(&self, path: &'a Path, flags: OFlags) -> io::Result<OwnedFd> {
        let from_cache = |path, flags| open_path(&self.0, path, flags, ResolveFlags::CACHED);
        match from_cache(path, flags) {
            Err(Errno::AGAIN) => {}
            outcome => return Ok(outcome?),
        }
        // The mount that will be asked is the one where the kernel's cache runs out.
        let cached_parent =
            |entry: &'a Path| Some((entry, from_cache(entry.parent()?, OFlags::empty()).ok()?));
        let (entry, parent) = path.ancestors().find_map(cached_parent).unzip();
        let device = Status::cached(parent.as_ref().unwrap_or(&self.0))?.stamp.device;
        let place = Place::Entry(device, entry.unwrap_or(path).into());
        let look_up = || open_path(&self.0, path, flags, ResolveFlags::empty());
        Ok(reading(&place, look_up).ok_or(io::ErrorKind::TimedOut)??)
    }
}

fn open_path(
    root: &OwnedFd,
    path: &Path,
    flags: OFlags,
    resolve: ResolveFlags,
) -> Result<OwnedFd, Errno> {
    let resolve = resolve | ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    rustix::fs::openat2(root, path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve)
}

/// Opens what an `O_PATH` handle points to, unless it is a FIFO or a device: opening those can
/// block, or have effects.
/// `path` is for warnings. Reads of the file must be [`reading`] the place that is returned.
pub fn open_regular(handle: &impl AsFd, path: &Path) -> io::Result<(File, Place)> {
    let Status { is_regular, stamp, .. } = Status::cached(handle)?;
    let (device, path) = (stamp.device, Arc::<Path>::from(path));
    // Asking for the filesystem's kind waits for its server, if it has one.
    let kind = reading(&Place::of_file(device, 0, path.clone()), || rustix::fs::fstatfs(handle));
    let kind = kind.ok_or(io::ErrorKind::TimedOut)??.f_type;
    if !is_regular || KERNEL_INTERFACES.contains(&kind) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    let place = Place::of_file(device, kind, path);
    // Without NONBLOCK, a lease on the file would hold the open for up to 45 seconds.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let link = format!("/proc/self/fd/{}", handle.as_fd().as_raw_fd());
    let file = reading(&place, || rustix::fs::open(link, flags, Mode::empty()));
    let file = file.ok_or(io::ErrorKind::TimedOut)?.map_err(io::Error::from).note_limit()?;
    Ok((file.into(), place))
}
