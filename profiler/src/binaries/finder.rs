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
use super::embedded::{self, Search};
use super::worker::reading;
use super::{Code, CodeFile, CodeId, Contents, Mapped, Root, Stamp, Status, open_regular};
use crate::clock;
use crate::limits::{Limit, NoteLimit};
use crate::procfs::{self, MappedFile, Region};

/// The slack between a file's timestamps and our estimate of when it was mapped.
const CLOCK_SLACK: Duration = Duration::from_millis(1);
/// One file can be run through any number of links.
const MAX_DESCRIPTIONS: usize = 1 << 14;
const MAX_SEARCHED_FILES: usize = 256;

#[derive(Clone)]
pub enum Backing {
    File(KnownCode),
    /// Anonymous memory, or a file that a JIT uses as such.
    Anonymous,
    /// The same, with copies of files' code in it.
    Moved(Arc<[MovedCode]>),
}

impl Backing {
    fn into_file(self) -> Option<KnownCode> {
        if let Self::File(code) = self { Some(code) } else { None }
    }
}

/// Addresses that hold a copy of a file's code, from `offset` on.
pub struct MovedCode {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub code: KnownCode,
}

/// Where to look for a process's files.
#[derive(Clone)]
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
    /// One file can have several ELF files inside it.
    by_stamp: HashMap<Stamp, Vec<Weak<Code>>>,
    /// Offsets with no ELF header. A JIT may map thousands of pieces of one file.
    searched: HashMap<Stamp, Range<u64>>,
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
        folders.find_map(|folder| self.root_at(&folder.join("root")))?
    }

    /// The outer `None` says that the process has gone, which it can do at any step.
    fn root_at(&self, path: &Path) -> Option<Option<Arc<Root>>> {
        let wanted = StatxFlags::INO | StatxFlags::MNT_ID;
        let find = || rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, wanted).ok();
        let key = find().map(|found| (found.stx_mnt_id, found.stx_ino))?;
        if let Some(held) = self.0.lock().roots.get(&key).and_then(Weak::upgrade) {
            return Some(Some(held));
        }
        let descriptors = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if self.0.lock().roots.len() as u64 >= descriptors / 4 {
            Limit::OpenFiles.note();
            return Some(None);
        }
        let Ok(root) = Root::open(path).map(Arc::new) else { return find().map(|_| None) };
        self.0.lock().roots.insert(key, Arc::downgrade(&root));
        Some(Some(root))
    }

    /// What is mapped at `region`, since `since_ns` if that is not 0.
    pub fn find(&self, region: &Region, since_ns: u64, process: &Whereabouts) -> Backing {
        let described = &region.file;
        let found = if described.is_vdso() {
            // A 32-bit process has a vDSO that is not ours.
            (region.start > u32::MAX.into()).then(|| self.vdso()).flatten().map(Backing::File)
        } else if described.inode == 0 {
            Some(Backing::Anonymous)
        } else {
            let open = |found| self.open(found, &described.path, region.offset, process);
            locate(region, since_ns, process).and_then(open)
        };
        let Known { codes, by_description, .. } = &mut *self.0.lock();
        let backing = found.unwrap_or_else(|| {
            let fits =
                |code: &KnownCode| code.file().is_none_or(|it| it.is_mapped_at(region.offset));
            let earlier = by_description.get(described).and_then(Weak::upgrade).filter(fits);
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

    /// The ELF file that `region` is part of, which need not be code. Data is not searched for one.
    pub fn find_elf(&self, region: &Region, process: &Whereabouts) -> Option<KnownCode> {
        let found = locate(region, 0, process)?;
        let known = self.known_at(&found.1.stamp, region.offset);
        known.or_else(|| self.open(found, &region.file.path, 0, process)?.into_file())
    }

    /// An `O_PATH` handle on the file behind `region`, however it has changed since.
    pub fn handle(&self, region: &Region, process: &Whereabouts) -> Option<OwnedFd> {
        Some(locate(region, 0, process)?.0)
    }

    /// The file that the process was started from.
    pub fn find_executable(&self, process: &Whereabouts) -> Option<KnownCode> {
        let folder = process.folder.as_deref()?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let handle = rustix::fs::open(folder.join("exe"), flags, Mode::empty()).ok()?;
        let status = Status::cached(&handle).ok()?;
        self.open((handle, status), &procfs::linked_path(folder, "exe")?, 0, process)?.into_file()
    }

    fn known_at(&self, stamp: &Stamp, offset: u64) -> Option<KnownCode> {
        let known = self.0.lock();
        let mut codes = known.by_stamp.get(stamp)?.iter().filter_map(Weak::upgrade);
        codes.find(|code| code.file().is_some_and(|file| file.is_mapped_at(offset)))
    }

    fn open(
        &self,
        (handle, status): Found,
        path: &Path,
        offset: u64,
        process: &Whereabouts,
    ) -> Option<Backing> {
        if let Some(known) = self.known_at(&status.stamp, offset) {
            return Some(Backing::File(known));
        }
        // It is a private mapping of /dev/zero.
        if !status.is_regular {
            return Some(Backing::Anonymous);
        }
        let path = undecorated(path);
        let (file, place) = open_regular(&handle, path).ok()?;
        // Closing the file can wait too, so that happens inside.
        let read = || {
            let file = file;
            let map = |start| {
                CodeFile::new(&file, start, place.clone(), path.into(), process.root.clone())
            };
            let outer = embedded::has_header_at(&file, 0)?.then(|| map(0)).transpose()?;
            match outer.filter(|outer| outer.is_mapped_at(offset)) {
                None => self.search_inside(&file, &status, offset)?.map(map).transpose(),
                outer => Ok(outer),
            }
        };
        let Some(file) = reading(&place, read)?.ok()? else { return Some(Backing::Anonymous) };
        let known = self.add(Contents::File(Arc::new(file)), 0);
        self.0.lock().by_stamp.entry(status.stamp).or_default().push(Arc::downgrade(&known));
        Some(Backing::File(known))
    }

    /// Where the ELF file starts that has code at `offset` of `file`.
    fn search_inside(&self, file: &File, status: &Status, offset: u64) -> io::Result<Option<u64>> {
        // A JIT's memfd changes all the time, and it is still the same file.
        let stamp = match status.is_deleted {
            true => Stamp { size: 0, modified: status.created, ..status.stamp },
            false => status.stamp,
        };
        let searched = self.0.lock().searched.get(&stamp).cloned().unwrap_or_default();
        match embedded::search(file, offset, &searched)? {
            Search::Found(start) => return Ok(Some(start)),
            Search::NoHeaders if offset > 0 => {
                let mut now = embedded::possible_starts(offset);
                if now.start <= searched.end && searched.start <= now.end {
                    now = now.start.min(searched.start)..now.end.max(searched.end);
                }
                self.0.lock().searched.insert(stamp, now);
            }
            _ => {}
        }
        Ok(None)
    }

    /// Every 64-bit process has the same vDSO as ours.
    fn vdso(&self) -> Option<KnownCode> {
        if self.0.lock().vdso.is_none() {
            let maps = std::fs::read("/proc/self/maps").note_limit().ok()?;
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
        known.by_stamp.retain(|_, codes| {
            codes.retain(|code| code.strong_count() > 0);
            !codes.is_empty()
        });
        if known.searched.len() > MAX_SEARCHED_FILES {
            known.searched.clear();
        }
        known.by_description.retain(|_, code| code.strong_count() > 0);
        if known.by_description.len() > MAX_DESCRIPTIONS {
            known.by_description.clear();
        }
        known.roots.retain(|_, root| root.strong_count() > 0);
        drop(known);
        jits.iter().for_each(|jit| jit.keep_map_in_reach());
    }
}

fn locate(region: &Region, since_ns: u64, process: &Whereabouts) -> Option<Found> {
    through_process(region.start..region.end, &region.file, process)
        .or_else(|| by_path(&region.file, since_ns, process.root.as_deref()?))
}

/// Overlayfs may put its layer's number in an inode's upper bits.
fn with_inode(handle: OwnedFd, described: &MappedFile) -> Option<Found> {
    let status = Status::cached(&handle).ok()?;
    (status.stamp.inode as u32 == described.inode as u32).then_some((handle, status))
}

/// This way reaches deleted files and memfds too.
fn through_process(
    Range { start, end }: Range<u64>,
    described: &MappedFile,
    process: &Whereabouts,
) -> Option<Found> {
    let link = process.folder.as_ref()?.join(format!("map_files/{start:x}-{end:x}"));
    let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let handle = handle.map_err(io::Error::from).note_limit().ok()?;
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
