//! What a read may have to wait for, and so what to leave alone if it never ends.

use std::path::Path;
use std::sync::Arc;

use super::Device;
use crate::text::printable_path;

const ZFS_MAGIC: libc::c_long = 0x2fc1_2fc1;
/// These have no block device's number. An overlay's layers are nearly always local too.
const LOCAL_KINDS: [libc::c_long; 4] =
    [libc::BTRFS_SUPER_MAGIC, libc::OVERLAYFS_SUPER_MAGIC, libc::TMPFS_MAGIC, ZFS_MAGIC];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A file that another process or machine may serve. If it stalls, so will the whole mount.
    Mount(Device, Arc<Path>),
    /// A file on this machine.
    File(Device, Arc<Path>),
    /// A name to look up in a folder. It may be a link, so a stall says nothing of that folder.
    Entry(Device, Arc<Path>),
    /// A process's memory, or its list of mappings.
    Process(u32),
}

impl Place {
    /// `kind` is the magic number of the file's filesystem.
    pub fn of_file(device: Device, kind: libc::c_long, path: Arc<Path>) -> Self {
        if device.is_disk() || LOCAL_KINDS.contains(&kind) {
            Self::File(device, path)
        } else {
            Self::Mount(device, path)
        }
    }

    /// How many seconds one wait may last. An overloaded disk is slow, but it does answer.
    pub fn patience(&self) -> u32 {
        if matches!(self, Self::File(..)) { 30 } else { 5 }
    }

    /// Whether a stall here means that `other` would stall too.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Mount(stalled, _), Self::Mount(device, _) | Self::Entry(device, _)) => {
                stalled == device
            }
            _ => self == other,
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mount(_, path) | Self::File(_, path) | Self::Entry(_, path) => {
                write!(out, "mount that holds {}", printable_path(path))
            }
            Self::Process(pid) => write!(out, "memory of pid {pid}"),
        }
    }
}
