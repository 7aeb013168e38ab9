//! Maps an ELF file that holds symbols or debug info.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use rustix::fs::{MemfdFlags, memfd_create};
use xz2::bufread::XzDecoder;
use xz2::stream::Stream;

use crate::binaries::{CodeFile, Mapped, elf};
use crate::limits::NoteLimit;

const LARGEST_MINI_DEBUG_INFO_BYTES: u64 = 64 << 20;
/// The decoder may take what `xz -9` needs, and a little more.
const XZ_MEMORY_BYTES: u64 = 80 << 20;

pub struct MappedElf {
    pub bytes: Arc<Mapped>,
    /// Whether the bytes are a copy in our own memory, and not a file in the page cache.
    pub is_copy: bool,
}

impl MappedElf {
    pub fn new(file: &File) -> Option<Self> {
        let bytes = Arc::new(Mapped::new(file).ok()?);
        elf::parse(&bytes)?;
        Some(Self { bytes, is_copy: false })
    }

    /// A binary itself, which is mapped already.
    pub fn code(code: &CodeFile) -> Self {
        Self { bytes: code.bytes().clone(), is_copy: false }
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
        let mut file = File::from(
            memfd_create("symbols", MemfdFlags::CLOEXEC)
                .map_err(io::Error::from)
                .note_limit()
                .ok()?,
        );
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
