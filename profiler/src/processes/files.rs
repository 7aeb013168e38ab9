//! Finds the file behind a mapping, and never another that has its path.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::{self, Rc};
use std::sync::{self, Arc};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use rustix::fs::{AtFlags, CWD, MemfdFlags, Mode, OFlags, StatxFlags};
use rustix::process::Resource;

use super::address_space::Mapping;
use super::codes::{Codes, KnownCode};
use super::procfs;
use crate::binaries::{CodeFile, Mapped, Root, Source, Stamp, Status, open_regular, watchdog};
use crate::bpf::clock;
use crate::bpf::records::MappedFile;

/// The slack between a file's timestamps and our estimate of when it was mapped.
const CLOCK_SLACK: Duration = Duration::from_millis(1);
/// One file can be run through any number of links.
const MAX_DESCRIPTIONS: usize = 1 << 14;

#[derive(Clone)]
pub enum Backing {
    File(Rc<KnownCode>),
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
type Found = (Arc<OwnedFd>, Status);

#[derive(Default)]
pub struct Files {
    by_stamp: HashMap<Stamp, rc::Weak<KnownCode>>,
    /// The last resort, for a file that has gone along with its process.
    by_description: HashMap<MappedFile, rc::Weak<KnownCode>>,
    /// By mount and inode.
    roots: HashMap<(u64, u64), sync::Weak<Root>>,
    vdso: Option<Rc<KnownCode>>,
}

impl Files {
    /// The root of the first of these processes that still lives. If that cannot be held, no other
    /// stands in for it.
    pub fn first_root(&mut self, mut folders: impl Iterator<Item = PathBuf>) -> Option<Arc<Root>> {
        let (found, path) = folders.find_map(|folder| {
            let (path, wanted) = (folder.join("root"), StatxFlags::INO | StatxFlags::MNT_ID);
            Some((rustix::fs::statx(CWD, &path, AtFlags::STATX_DONT_SYNC, wanted).ok()?, path))
        })?;
        let key = (found.stx_mnt_id, found.stx_ino);
        self.roots.get(&key).and_then(sync::Weak::upgrade).or_else(|| {
            let descriptors =
                rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            ((self.roots.len() as u64) < descriptors / 4).then_some(())?;
            let root = Arc::new(Root::open(path).ok()?);
            self.roots.insert(key, Arc::downgrade(&root));
            Some(root)
        })
    }

    pub fn find(&mut self, mapping: &Mapping, place: &Whereabouts, codes: &mut Codes) -> Backing {
        let described = &mapping.origin.file;
        let found = if described.is_vdso() {
            // A 32-bit process has a vDSO that is not ours.
            (mapping.start > u32::MAX.into()).then(|| self.vdso(codes)).flatten().map(Backing::File)
        } else if described.inode == 0 {
            Some(Backing::Anonymous)
        } else {
            let found = through_process(mapping, place)
                .or_else(|| by_path(mapping, place.root.as_deref()?));
            found.and_then(|found| self.open(found, described, place, codes))
        };
        let backing = found.unwrap_or_else(|| {
            let known =
                self.by_description.get(described).and_then(rc::Weak::upgrade).unwrap_or_else(
                    || {
                        let known =
                            codes.add(Source::Unreachable(undecorated(&described.path).into()), 0);
                        self.by_description.insert(described.clone(), Rc::downgrade(&known));
                        known
                    },
                );
            Backing::File(known)
        });
        // The process may come and go between two drains.
        if let Backing::File(known) = &backing {
            codes.keep(known.code.id);
        }
        backing
    }

    fn open(
        &mut self,
        (handle, status): Found,
        described: &MappedFile,
        place: &Whereabouts,
        codes: &mut Codes,
    ) -> Option<Backing> {
        let known = match self.by_stamp.get(&status.stamp).and_then(rc::Weak::upgrade) {
            Some(known) => known,
            // A private mapping of /dev/zero.
            None if !status.is_regular => return Some(Backing::Anonymous),
            None => {
                let (path, root) = (undecorated(&described.path).to_owned(), place.root.clone());
                let read = move || read_if_elf(&handle, path, root);
                let file = watchdog::run_unless_disk(status.stamp.device, &described.path, read)?;
                let Some(file) = file.ok()? else { return Some(Backing::Anonymous) };
                let known = codes.add(Source::File(Arc::new(file)), 0);
                self.by_stamp.insert(status.stamp, Rc::downgrade(&known));
                known
            }
        };
        self.by_description.insert(described.clone(), Rc::downgrade(&known));
        Some(Backing::File(known))
    }

    /// Every 64-bit process has the same vDSO as ours.
    fn vdso(&mut self, codes: &mut Codes) -> Option<Rc<KnownCode>> {
        if self.vdso.is_none() {
            let maps = std::fs::read("/proc/self/maps").ok()?;
            let region = procfs::parse_maps(&maps).find(|region| region.file.is_vdso())?;
            let mut bytes = vec![0; (region.end - region.start) as usize];
            File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, region.start).ok()?;
            let mut copy = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC).ok()?);
            copy.write_all(&bytes).ok()?;
            let file = CodeFile::new(&copy, "[vdso]".into(), None).ok()?;
            self.vdso = Some(codes.add(Source::File(Arc::new(file)), 0));
        }
        self.vdso.clone()
    }

    pub fn tidy(&mut self) {
        self.by_stamp.retain(|_, known| known.strong_count() > 0);
        self.by_description.retain(|_, known| known.strong_count() > 0);
        if self.by_description.len() > MAX_DESCRIPTIONS {
            self.by_description.clear();
        }
        self.roots.retain(|_, root| root.strong_count() > 0);
    }
}

fn read_if_elf(
    handle: &OwnedFd,
    path: PathBuf,
    root: Option<Arc<Root>>,
) -> io::Result<Option<CodeFile>> {
    let (file, mut magic) = (open_regular(handle)?, [0; 4]);
    file.read_at(&mut magic, 0)?;
    (magic == object::elf::ELFMAG).then(|| CodeFile::new(&file, path, root)).transpose()
}

/// Overlayfs may put its layer's number in an inode's upper bits.
fn with_inode(handle: OwnedFd, described: &MappedFile) -> Option<Found> {
    let status = Status::cached(&handle).ok()?;
    (status.stamp.inode as u32 == described.inode as u32).then(|| (handle.into(), status))
}

/// Reaches deleted files and memfds too.
fn through_process(mapping: &Mapping, place: &Whereabouts) -> Option<Found> {
    let link =
        place.folder.as_ref()?.join(format!("map_files/{:x}-{:x}", mapping.start, mapping.end));
    let handle = rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    // Something else may have been mapped there since.
    with_inode(handle, &mapping.origin.file)
}

fn by_path(mapping: &Mapping, root: &Root) -> Option<Found> {
    let (described, since_ns) = (&mapping.origin.file, mapping.origin.since_ns);
    let (handle, status) = with_inode(root.locate(&described.path).ok()?, described)?;
    // Inode numbers are reused, and files are overwritten in place.
    let mapped_at = clock::wall_time(since_ns) + CLOCK_SLACK;
    let is_newer =
        |time: Option<_>| time.is_some_and(|it| it > mapped_at && it < SystemTime::now());
    if since_ns != 0 && (is_newer(status.created) || is_newer(status.stamp.modified)) {
        return None;
    }
    let (device, to_map) = (status.stamp.device, handle.clone());
    let when_mapped =
        || watchdog::run_unless_disk(device, &described.path, move || device_when_mapped(&to_map))?;
    ((device.major, device.minor) == described.device || when_mapped()? == described.device)
        .then_some((handle, status))
}

/// On btrfs and overlayfs, `stat` and the kernel's list of mappings give different devices.
fn device_when_mapped(handle: &OwnedFd) -> Option<(u32, u32)> {
    let mapped = Mapped::new(&open_regular(handle).ok()?).ok()?;
    Some(procfs::own_mapping(mapped.as_ptr().addr() as u64)?.file.device)
}

fn undecorated(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(std::ffi::OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}
