//! Finds the file behind a mapping, and never another that has its path.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, MemfdFlags, Mode, OFlags, StatxFlags};
use rustix::process::Resource;

use super::codes::{CodeNews, Codes, KnownCode};
use super::worker::reading;
use super::{Code, CodeFile, CodeId, Contents, Mapped, Root, Stamp, Status, open_regular};
use crate::clock;
use crate::procfs::{self, MappedFile};

/// The slack between a file's timestamps and our estimate of when it was mapped.
const CLOCK_SLACK: Duration = Duration::from_millis(1);
/// One file can be run through any number of links.
const MAX_DESCRIPTIONS: usize = 1 << 14;

#[derive(Clone)]
pub enum Backing {
    File(KnownCode),
    /// Anonymous memory, or a file that a JIT uses as such.
    Anonymous,
}

/// Where to look for a process's files.
pub struct Whereabouts {
    /// Its folder in `/proc`, while it lives.
    pub folder: Option<PathBuf>,
    /// The root of the process or, once it has gone, of its nearest living ancestor.
    pub root: Option<Arc<Root>>,
}

/// An `O_PATH` handle, and what it points to.
type Found = (OwnedFd, Status);

/// The code that is known so far. Its lock is never held while a file is read.
#[derive(Default)]
pub struct Finder(Mutex<Known>);

#[derive(Default)]
struct Known {
    codes: Codes,
    by_stamp: HashMap<Stamp, Weak<Code>>,
    /// This is the last resort, for a file that has gone along with its process.
    by_description: HashMap<MappedFile, Weak<Code>>,
    /// The key is the root's mount and inode.
    roots: HashMap<(u64, u64), Weak<Root>>,
    vdso: Option<KnownCode>,
}

impl Finder {
    /// The root of the first of these processes that still lives. If that cannot be held, no other
    /// stands in for it.
    pub fn first_root(&self, mut folders: impl Iterator<Item = PathBuf>) -> Option<Arc<Root>> {
        let (found, path) = folders.find_map(|folder| {
            let (path, wanted) = (folder.join("root"), StatxFlags::INO | StatxFlags::MNT_ID);
            Some((rustix::fs::statx(CWD, &path, AtFlags::STATX_DONT_SYNC, wanted).ok()?, path))
        })?;
        let key = (found.stx_mnt_id, found.stx_ino);
        let held = self.0.lock().roots.get(&key).and_then(Weak::upgrade);
        held.or_else(|| {
            let descriptors =
                rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            ((self.0.lock().roots.len() as u64) < descriptors / 4).then_some(())?;
            let root = Arc::new(Root::open(path).ok()?);
            self.0.lock().roots.insert(key, Arc::downgrade(&root));
            Some(root)
        })
    }

    /// What is mapped at `addresses`, since `since_ns` if that is not 0.
    pub fn find(
        &self,
        addresses: Range<u64>,
        described: &MappedFile,
        since_ns: u64,
        process: &Whereabouts,
    ) -> Backing {
        let found = if described.is_vdso() {
            // A 32-bit process has a vDSO that is not ours.
            (addresses.start > u32::MAX.into()).then(|| self.vdso()).flatten().map(Backing::File)
        } else if described.inode == 0 {
            Some(Backing::Anonymous)
        } else {
            let found = through_process(addresses, described, process)
                .or_else(|| by_path(described, since_ns, process.root.as_deref()?));
            found.and_then(|found| self.open(found, described, process))
        };
        let Known { codes, by_description, .. } = &mut *self.0.lock();
        let backing = found.unwrap_or_else(|| {
            let earlier = by_description.get(described).and_then(Weak::upgrade);
            let unreachable = Contents::Unreachable(undecorated(&described.path).into());
            Backing::File(earlier.unwrap_or_else(|| codes.add(unreachable, 0)))
        });
        if let Backing::File(known) = &backing {
            by_description.insert(described.clone(), Arc::downgrade(known));
            // The process may come and go between two drains.
            codes.keep(known.id);
        }
        backing
    }

    fn open(
        &self,
        (handle, status): Found,
        described: &MappedFile,
        process: &Whereabouts,
    ) -> Option<Backing> {
        if let Some(known) = self.0.lock().by_stamp.get(&status.stamp).and_then(Weak::upgrade) {
            return Some(Backing::File(known));
        }
        // It is a private mapping of /dev/zero.
        if !status.is_regular {
            return Some(Backing::Anonymous);
        }
        let file = read_if_elf(&handle, undecorated(&described.path), process.root.clone());
        let Some(file) = file.ok()? else { return Some(Backing::Anonymous) };
        let known = self.add(Contents::File(Arc::new(file)), 0);
        self.0.lock().by_stamp.insert(status.stamp, Arc::downgrade(&known));
        Some(Backing::File(known))
    }

    /// Every 64-bit process has the same vDSO as ours.
    fn vdso(&self) -> Option<KnownCode> {
        if self.0.lock().vdso.is_none() {
            let maps = std::fs::read("/proc/self/maps").ok()?;
            let region = procfs::parse_maps(&maps).find(|region| region.file.is_vdso())?;
            let mut bytes = vec![0; (region.end - region.start) as usize];
            File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, region.start).ok()?;
            let mut copy = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
            copy.write_all(&bytes).ok()?;
            let file = CodeFile::local(&copy, "[vdso]".into()).ok()?;
            let known = self.add(Contents::File(Arc::new(file)), 0);
            self.0.lock().vdso = Some(known);
        }
        self.0.lock().vdso.clone()
    }

    /// Gives code an id. `base` plus a frame's offset is its position in the code.
    pub fn add(&self, contents: Contents, base: u64) -> KnownCode {
        self.0.lock().codes.add(contents, base)
    }

    /// Keeps code that no process maps from being forgotten for a while longer.
    pub fn keep(&self, ids: impl Iterator<Item = CodeId>) {
        let codes = &mut self.0.lock().codes;
        ids.for_each(|id| codes.keep(id));
    }

    pub fn take_news(&self) -> Vec<CodeNews> {
        self.0.lock().codes.take_news()
    }

    pub fn tidy(&self, now_ns: u64) {
        let mut known = self.0.lock();
        let jits = known.codes.tidy(now_ns);
        known.by_stamp.retain(|_, code| code.strong_count() > 0);
        known.by_description.retain(|_, code| code.strong_count() > 0);
        if known.by_description.len() > MAX_DESCRIPTIONS {
            known.by_description.clear();
        }
        known.roots.retain(|_, root| root.strong_count() > 0);
        drop(known);
        jits.iter().for_each(|jit| jit.keep_map_in_reach());
    }
}

fn read_if_elf(
    handle: &OwnedFd,
    path: &Path,
    root: Option<Arc<Root>>,
) -> io::Result<Option<CodeFile>> {
    let (file, place) = open_regular(handle, path)?;
    // Closing the file can wait too, so that happens inside.
    let read = || {
        let (file, mut magic) = (file, [0; 4]);
        file.read_at(&mut magic, 0)?;
        let is_elf = magic == object::elf::ELFMAG;
        is_elf.then(|| CodeFile::new(&file, place.clone(), path.to_owned(), root)).transpose()
    };
    reading(&place, read).ok_or(io::ErrorKind::TimedOut)?
}

/// Overlayfs may put its layer's number in an inode's upper bits.
fn with_inode(handle: OwnedFd, described: &MappedFile) -> Option<Found> {
    let status = Status::cached(&handle).ok()?;
    (status.stamp.inode as u32 == described.inode as u32).then(|| (handle, status))
}

/// This way reaches deleted files and memfds too.
fn through_process(
    Range { start, end }: Range<u64>,
    described: &MappedFile,
    process: &Whereabouts,
) -> Option<Found> {
    let link = process.folder.as_ref()?.join(format!("map_files/{start:x}-{end:x}"));
    let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    // Something else may have been mapped there since.
    with_inode(handle, described)
}

fn by_path(described: &MappedFile, since_ns: u64, root: &Root) -> Option<Found> {
    let (handle, status) = with_inode(root.locate(&described.path).ok()?, described)?;
    // Inode numbers are reused, and files are overwritten in place.
    let mapped_at = clock::wall_time(since_ns) + CLOCK_SLACK;
    let is_newer =
        |time: Option<_>| time.is_some_and(|it| it > mapped_at && it < SystemTime::now());
    if since_ns != 0 && (is_newer(status.created) || is_newer(status.stamp.modified)) {
        return None;
    }
    let device = status.stamp.device;
    ((device.major, device.minor) == described.device
        || device_when_mapped(&handle, &described.path)? == described.device)
        .then_some((handle, status))
}

/// On btrfs and overlayfs, `stat` and the kernel's list of mappings give different devices.
fn device_when_mapped(handle: &OwnedFd, path: &Path) -> Option<(u32, u32)> {
    let (file, place) = open_regular(handle, path).ok()?;
    let mapped = reading(&place, move || Mapped::new(&{ file }))?.ok()?;
    Some(procfs::own_mapping(mapped.as_ptr().addr() as u64)?.file.device)
}

fn undecorated(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(std::ffi::OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}
