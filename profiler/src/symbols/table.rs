//! Looks addresses up in a `.symtab`, with blazesym.

#![allow(unsafe_code, reason = "releases the pages of blazesym's mapping")]

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

use blazesym::symbolize::source::{Elf as ElfSource, Source};
use blazesym::symbolize::{Input, Symbolizer};
use rustix::process::{Resource, getrlimit};

use super::opened::Opened;
use crate::binaries::elf;
use crate::processes::procfs;

const LARGEST_TABLE_BYTES: usize = 1 << 30;
/// A smaller table's pages are not worth finding.
const LEAST_RELEASED_BYTES: usize = 1 << 20;

/// How many tables may be open at once. Each holds two descriptors.
pub fn most_open() -> usize {
    (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 16).clamp(1, 512) as usize
}

pub struct SymbolTable {
    /// One for each file: blazesym knows files by path, and the paths of descriptors are reused.
    symbolizer: Symbolizer,
    source: Source<'static>,
    bytes: usize,
    file_bytes: usize,
    /// Where blazesym mapped the file, once a name has shown that.
    mapping: OnceCell<Option<Range<usize>>>,
    _file: File,
}

pub struct Symbol {
    pub start: u64,
    pub name: String,
    /// Without a size, it is only the last symbol before the address.
    pub has_size: bool,
}

impl SymbolTable {
    pub fn new(opened: &Opened) -> Option<Self> {
        let elf = &elf::parse(&opened.bytes)?;
        let bytes = elf::section(elf, ".symtab")?.len() + elf::section(elf, ".strtab")?.len();
        if bytes > LARGEST_TABLE_BYTES {
            return None;
        }
        let file = opened.file.try_clone().ok()?;
        let mut source = ElfSource::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
        source.debug_syms = false;
        let symbolizer = Symbolizer::builder()
            .enable_auto_reload(false)
            .enable_code_info(false)
            .enable_demangling(false)
            .build();
        let (file_bytes, mapping) = (opened.bytes.len(), OnceCell::new());
        let bytes = if opened.is_copy { file_bytes } else { bytes };
        Some(Self { symbolizer, source: source.into(), bytes, file_bytes, mapping, _file: file })
    }

    pub fn at(&self, address: u64) -> Option<Symbol> {
        let found = self.symbolizer.symbolize_single(&self.source, Input::VirtOffset(address));
        let symbol = found.ok()?.into_sym().filter(|symbol| !symbol.name.is_empty())?;
        if self.bytes >= LEAST_RELEASED_BYTES {
            self.mapping.get_or_init(|| file_mapping(symbol.name.as_ptr().addr(), self.file_bytes));
        }
        let name = symbol.name[..symbol.name.floor_char_boundary(elf::LONGEST_NAME)].to_owned();
        Some(Symbol { start: symbol.addr, name, has_size: symbol.size.is_some() })
    }

    /// Takes the pages read so far out of our resident set. blazesym has no call for this.
    pub fn release_pages(&self) {
        if let Some(Some(range)) = self.mapping.get() {
            // SAFETY: the symbolizer keeps this read-only mapping of the file for as long as it
            // lives. Nothing was written to it, so the next read brings the same bytes back.
            unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
        }
    }

    /// At most.
    pub fn memory_bytes(&self) -> usize {
        self.bytes
    }
}

/// The mapping around `address`, if it is read-only and holds a whole file of this size.
fn file_mapping(address: usize, file_bytes: usize) -> Option<Range<usize>> {
    let region = procfs::own_mapping(address as u64)?;
    let range = region.start as usize..region.end as usize;
    let is_whole = range.len() == file_bytes.next_multiple_of(rustix::param::page_size());
    (is_whole && region.file.inode != 0).then_some(range)
}
