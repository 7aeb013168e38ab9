//! Holds a file's DWARF sections, and decompresses them only as far as they are read.

use std::convert::Infallible;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use gimli::{DwarfPackage, EndianSlice, LittleEndian, Reader, SectionId};
use memmap2::MmapMut;
use object::{CompressionFormat, Object, ObjectSection};

use super::budget::{Budget, Error, Result};
use crate::binaries::Mapped;
use crate::binaries::elf::{self, Elf};

pub type Slice<'a> = EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Slice<'a>>;

/// Naming needs only these sections. Locations, macros and types stay untouched.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugInfo,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// These sections are never read, but gimli checks a package's index against them.
const INDEXED_IN_PACKAGES: [SectionId; 5] = [
    SectionId::DebugLine,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
];

const DECOMPRESSION_STEP_BYTES: usize = 1 << 20;
const LONGEST_UNIT_LENGTH_FIELD: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum SectionSet {
    WithLines,
    WithoutLines,
    /// The sections of a `.dwo` or `.dwp` file, which have names of their own.
    Split,
}

pub struct Sections {
    file: Arc<Mapped>,
    sections: Vec<(SectionId, Section)>,
}

enum Section {
    Uncompressed(FileRange),
    /// `buffer` has the full size, but takes memory only as far as it is `filled`.
    Compressed {
        buffer: MmapMut,
        filled: usize,
        decoder: Option<Box<dyn Read>>,
    },
}

struct FileRange(Arc<Mapped>, Range<usize>);

impl AsRef<[u8]> for FileRange {
    fn as_ref(&self) -> &[u8] {
        self.0.get(self.1.clone()).unwrap_or_default()
    }
}

impl Sections {
    /// Decompresses every section but `.debug_info`, whose full size is still charged to `budget`.
    pub fn new(file: &Arc<Mapped>, set: SectionSet, budget: &Budget<'_>) -> Result<Self> {
        let elf = elf::parse(file).ok_or(Error::Corrupt)?;
        let extra: &[_] = match set {
            SectionSet::WithLines => &[SectionId::DebugLine],
            SectionSet::WithoutLines => &[],
            SectionSet::Split => &INDEXED_IN_PACKAGES,
        };
        let mut sections = Vec::new();
        for id in NEEDED.iter().chain(extra).copied() {
            let name = if set == SectionSet::Split { id.dwo_name() } else { Some(id.name()) };
            if let Some(section) = name.and_then(|name| Section::find(file, &elf, name, budget)) {
                sections.push((id, section?));
            }
        }
        for (_, section) in sections.iter_mut().filter(|(id, _)| *id != SectionId::DebugInfo) {
            section.decompress_to(usize::MAX, budget)?;
        }
        file.release_pages();
        Ok(Self { file: file.clone(), sections })
    }

    pub fn decompressed(file: &Arc<Mapped>, set: SectionSet, budget: &Budget<'_>) -> Result<Self> {
        let mut sections = Self::new(file, set, budget)?;
        sections.decompress_all_units(budget)?;
        Ok(sections)
    }

    pub fn decompress_all_units(&mut self, budget: &Budget<'_>) -> Result<()> {
        self.units().map_or(Ok(()), |units| units.decompress_to(usize::MAX, budget))
    }

    pub fn decompress_through_unit(&mut self, offset: usize, budget: &Budget<'_>) -> Result<()> {
        let Some(units) = self.units() else { return Ok(()) };
        let header_end = offset.saturating_add(LONGEST_UNIT_LENGTH_FIELD);
        units.decompress_to(header_end, budget)?;
        let mut header = Slice::new(units.bytes().get(offset..).unwrap_or_default(), LittleEndian);
        let length = header.read_initial_length().map_or(0, |(length, _)| length);
        units.decompress_to(header_end.saturating_add(length), budget)
    }

    pub fn has_compressed_units(&self) -> bool {
        self.sections.iter().any(|(_, s)| matches!(s, Section::Compressed { decoder: Some(_), .. }))
    }

    pub fn dwarf(&self) -> Dwarf<'_> {
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(self.slice(id)));
        dwarf
    }

    pub fn package(&self) -> gimli::Result<DwarfPackage<Slice<'_>>> {
        DwarfPackage::load(|id| Ok(self.slice(id)), Slice::new(&[], LittleEndian))
    }

    pub fn release_pages(&self) {
        self.file.release_pages();
    }

    /// The memory that the sections take once all of them are decompressed.
    pub fn memory_bytes(&self) -> usize {
        let bytes = |(_, section): &(_, Section)| match section {
            Section::Uncompressed(_) => 0,
            Section::Compressed { buffer, .. } => buffer.len(),
        };
        self.sections.iter().map(bytes).sum()
    }

    fn slice(&self, wanted: SectionId) -> Slice<'_> {
        let found = self.sections.iter().find(|(id, _)| *id == wanted);
        Slice::new(found.map_or(&[], |(_, section)| section.bytes()), LittleEndian)
    }

    fn units(&mut self) -> Option<&mut Section> {
        let found = self.sections.iter_mut().find(|(id, _)| *id == SectionId::DebugInfo);
        found.map(|(_, section)| section)
    }
}

impl Section {
    fn find(
        file: &Arc<Mapped>,
        elf: &Elf<'_>,
        name: &str,
        budget: &Budget<'_>,
    ) -> Option<Result<Self>> {
        let range = elf.section_by_name(name)?.compressed_file_range().ok()?;
        let end = range.offset.checked_add(range.compressed_size)?;
        let part = FileRange(file.clone(), range.offset as usize..end as usize);
        let decoder: Box<dyn Read> = match range.format {
            CompressionFormat::None => return Some(Ok(Self::Uncompressed(part))),
            CompressionFormat::Zlib => {
                Box::new(flate2::bufread::ZlibDecoder::new(Cursor::new(part)))
            }
            CompressionFormat::Zstandard => {
                Box::new(zstd::Decoder::with_buffer(Cursor::new(part)).ok()?)
            }
            _ => return None,
        };
        let size = range.uncompressed_size as usize;
        Some(budget.spend(size).and_then(|()| {
            let buffer = MmapMut::map_anon(size).map_err(|_| Error::TooLarge)?;
            Ok(Self::Compressed { buffer, filled: 0, decoder: Some(decoder) })
        }))
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Uncompressed(part) => part.as_ref(),
            Self::Compressed { buffer, filled, .. } => &buffer[..*filled],
        }
    }

    /// Decompresses the first `end` bytes. A corrupt stream leaves the section short.
    fn decompress_to(&mut self, end: usize, budget: &Budget<'_>) -> Result<()> {
        let Self::Compressed { buffer, filled, decoder } = self else { return Ok(()) };
        let end = end.min(buffer.len());
        while *filled < end
            && let Some(stream) = decoder
        {
            budget.check_deadline()?;
            let step_end = end.min(*filled + DECOMPRESSION_STEP_BYTES);
            let read = stream.read(&mut buffer[*filled..step_end]).unwrap_or(0);
            *filled += read;
            if read == 0 || *filled == buffer.len() {
                *decoder = None;
            }
        }
        Ok(())
    }
}
