//! An executable file, kept readable after its processes have gone.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::frames::FrameIndex;
use super::{Layout, Mapped, Place, Root, Stamp, Status};

pub struct CodeFile {
    path: PathBuf,
    root: Option<Arc<Root>>,
    place: Place,
    start: u64,
    bytes: Arc<Mapped>,
    stamp: Stamp,
    layout: Layout,
    frames: OnceLock<FrameIndex>,
}

impl CodeFile {
    /// For a file of our own, which is on no target's mount.
    pub fn local(file: &File, path: PathBuf) -> io::Result<Self> {
        let place = Place::File(Status::cached(file)?.stamp.device, path.as_path().into());
        Self::new(file, 0, place, path, None)
    }

    pub fn new(
        file: &File,
        start: u64,
        place: Place,
        path: PathBuf,
        root: Option<Arc<Root>>,
    ) -> io::Result<Self> {
        let stamp = Status::fresh(file)?.stamp;
        let bytes = Arc::new(Mapped::from_offset(file, start)?);
        let layout = Layout::new(&bytes);
        bytes.release_pages();
        Ok(Self { path, root, place, start, bytes, stamp, layout, frames: OnceLock::new() })
    }

    /// Where the process mapped it from, inside [`Self::root`], or `[vdso]`. Another file may be
    /// there by now.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The root of the first process seen to map it, if that could be opened.
    pub fn root(&self) -> Option<&Root> {
        self.root.as_deref()
    }

    /// Where its ELF header is, if that is inside another file. All other offsets count from here.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// Whether a mapping at this offset of the outer file is of this ELF file.
    pub fn is_mapped_at(&self, offset: u64) -> bool {
        offset.checked_sub(self.start).is_some_and(|offset| self.layout.loads(offset))
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Looking at the bytes can wait for the file's mount, so it is [`super::worker::reading`].
    pub fn bytes(&self) -> &Arc<Mapped> {
        &self.bytes
    }

    /// Opens the very file that was mapped. Fails if it was overwritten or truncated since.
    pub fn reopen(&self) -> io::Result<File> {
        let file = self.open_again()?;
        if !self.is_intact(Status::fresh(&file)?.stamp) {
            return Err(io::Error::other("it changed during the recording"));
        }
        Ok(file)
    }

    /// Whether it was overwritten or truncated, so that its bytes are no longer the ones that ran.
    pub fn has_changed(&self) -> bool {
        let now = self.open_again().and_then(Status::fresh).map(|status| status.stamp);
        now.is_ok_and(|now| self.is_same_file(now) && !self.is_intact(now))
    }

    fn is_same_file(&self, now: Stamp) -> bool {
        (now.device, now.inode) == (self.stamp.device, self.stamp.inode)
    }

    /// `touch` changes the time alone. Only a build id tells that from an overwrite.
    fn is_intact(&self, now: Stamp) -> bool {
        let has_same_id = |id| Layout::new(&self.bytes).build_id.as_ref() == Some(id);
        now == self.stamp
            || self.is_same_file(now)
                && now.size == self.stamp.size
                && self.layout.build_id.as_ref().is_some_and(has_same_id)
    }

    fn open_again(&self) -> io::Result<File> {
        self.bytes.reopen().or_else(|error| self.root().ok_or(error)?.open_file(&self.path))
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn frames(&self) -> &FrameIndex {
        self.frames.get_or_init(|| FrameIndex::new(&self.bytes, &self.layout))
    }

    /// The ELF address of a file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.layout.address_of(offset)
    }

    /// The file offset of an ELF address.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        Some(self.layout.bytes_from(address, self.bytes.len())?.start as u64)
    }

    /// The ELF address at which the unwind rules say the function around `address` starts.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        self.frames().function_start(&self.bytes, address)
    }
}
