//! What `statx` says of a file.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, StatxFlags, StatxTimestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub major: u32,
    pub minor: u32,
}

impl Device {
    pub fn is_disk(self) -> bool {
        self.major != 0
    }
}

/// Tells files apart, and one file's contents from what it is overwritten with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub device: Device,
    pub inode: u64,
    pub size: u64,
    pub modified: Option<SystemTime>,
}

pub struct Status {
    pub stamp: Stamp,
    pub created: Option<SystemTime>,
    pub owner: u32,
    pub is_regular: bool,
    pub is_deleted: bool,
}

impl Status {
    /// As the kernel last saw it, so that no server is waited for.
    pub fn cached(file: impl AsFd) -> io::Result<Self> {
        Self::read(file, AtFlags::STATX_DONT_SYNC)
    }

    pub fn fresh(file: impl AsFd) -> io::Result<Self> {
        Self::read(file, AtFlags::STATX_SYNC_AS_STAT)
    }

    fn read(file: impl AsFd, flags: AtFlags) -> io::Result<Self> {
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME;
        let found = rustix::fs::statx(file, c"", flags | AtFlags::EMPTY_PATH, wanted)?;
        let has_birth = found.stx_mask & StatxFlags::BTIME.bits() != 0;
        Ok(Self {
            stamp: Stamp {
                device: Device { major: found.stx_dev_major, minor: found.stx_dev_minor },
                inode: found.stx_ino,
                size: found.stx_size,
                modified: time(found.stx_mtime),
            },
            created: time(found.stx_btime).filter(|_| has_birth),
            owner: found.stx_uid,
            is_regular: FileType::from_raw_mode(found.stx_mode.into()) == FileType::RegularFile,
            is_deleted: found.stx_nlink == 0,
        })
    }
}

fn time(stamp: StatxTimestamp) -> Option<SystemTime> {
    let seconds = Duration::from_secs(stamp.tv_sec.try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(seconds + Duration::from_nanos(stamp.tv_nsec.into()))
}
