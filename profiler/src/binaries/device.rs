//! Tells filesystems on this machine from those that a process or another machine may serve.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

const ZFS_MAGIC: libc::c_long = 0x2fc1_2fc1;
/// They have no block device's number. An overlay's layers are nearly always local too.
const LOCAL_KINDS: [libc::c_long; 4] =
    [libc::BTRFS_SUPER_MAGIC, libc::OVERLAYFS_SUPER_MAGIC, libc::TMPFS_MAGIC, ZFS_MAGIC];

static SEEN_TO_BE_LOCAL: Mutex<BTreeSet<Device>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

impl Device {
    pub fn is_disk(self) -> bool {
        self.major != 0
    }

    /// Unless it is a disk, only as of the last [`Self::ask_kind`]: numbers are reused.
    pub fn seems_local(self) -> bool {
        self.is_disk() || seen_to_be_local().contains(&self)
    }

    /// The magic number of the filesystem, given a `file` on it. This waits for its server.
    pub fn ask_kind(self, file: impl AsFd) -> io::Result<libc::c_long> {
        let kind = rustix::fs::fstatfs(file)?.f_type;
        if LOCAL_KINDS.contains(&kind) {
            seen_to_be_local().insert(self);
        } else {
            seen_to_be_local().remove(&self);
        }
        Ok(kind)
    }
}

fn seen_to_be_local() -> MutexGuard<'static, BTreeSet<Device>> {
    SEEN_TO_BE_LOCAL.lock().unwrap_or_else(PoisonError::into_inner)
}
