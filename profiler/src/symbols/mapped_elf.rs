//! Maps an ELF file that holds symbols or debug info.

use std::fs::File;
use std::io::{self, Read};
use std::rc::Rc;

use rustix::fs::{MemfdFlags, memfd_create};
use xz2::bufread::XzDecoder;
use xz2::stream::Stream;

use crate::binaries::{CodeFile, Mapped, elf};

const LARGEST_COPY_BYTES: u64 = 256 << 20;
const LARGEST_MINI_DEBUG_INFO_BYTES: u64 = 64 << 20;
/// The decoder may take what `xz -9` needs, and a little more.
const XZ_MEMORY_BYTES: u64 = 80 << 20;

pub struct MappedElf {
    pub bytes: Rc<Mapped>,
    /// Whether the bytes are a copy in our own memory, and not a file in the page cache.
    pub is_copy: bool,
}

impl MappedElf {
    pub fn new(file: &File) -> Option<Self> {
        let bytes = Rc::new(Mapped::new(file).ok()?);
        elf::parse(&bytes)?;
        Some(Self { bytes, is_copy: false })
    }

    /// Maps a binary itself. Without `CAP_CHECKPOINT_RESTORE`, a deleted one has to be copied.
    pub fn code(code: &CodeFile) -> Option<Self> {
        match code.reopen() {
            Ok(file) => Self::new(&file),
            Err(_) if code.bytes().len() as u64 > LARGEST_COPY_BYTES => None,
            Err(_) => Self::in_memory(&code.bytes()[..], LARGEST_COPY_BYTES),
        }
    }

    /// Decompresses the symbol table that Fedora and its kin leave in `.gnu_debugdata`.
    pub fn mini_debug_info(elf: &elf::Elf<'_>) -> Option<Self> {
        let compressed = elf::section(elf, ".gnu_debugdata")?;
        let stream = Stream::new_stream_decoder(XZ_MEMORY_BYTES, 0).ok()?;
        Self::in_memory(XzDecoder::new_stream(compressed, stream), LARGEST_MINI_DEBUG_INFO_BYTES)
    }

    pub fn has_dwarf(&self) -> bool {
        elf::parse(&self.bytes).is_some_and(|elf| elf::has_dwarf(&elf))
    }

    fn in_memory(source: impl Read, most_bytes: u64) -> Option<Self> {
        let mut file = File::from(memfd_create("symbols", MemfdFlags::CLOEXEC).ok()?);
        io::copy(&mut source.take(most_bytes), &mut file).ok()?;
        Some(Self { is_copy: true, ..Self::new(&file)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_stops_at_the_limit() {
        let mut bomb = io::repeat(0).take(1 << 20);
        assert!(MappedElf::in_memory(&mut bomb, 4096).is_none());
        assert_eq!(bomb.limit(), (1 << 20) - 4096);
    }
}
