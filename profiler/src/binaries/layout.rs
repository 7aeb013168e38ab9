//! Where an ELF file's bytes go in memory.

use std::ops::Range;

use object::LittleEndian;
use object::elf::{
    ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID, PF_X, PT_DYNAMIC, PT_GNU_EH_FRAME,
    PT_LOAD,
};
use object::read::elf::{FileHeader, ProgramHeader};

use super::elf::BUILD_ID_BYTES;

/// Far more than any linker makes.
const MAX_SEGMENTS: usize = 64;
const MAX_NOTES: usize = 64;

#[derive(Default)]
pub struct Layout {
    pub segments: Vec<Segment>,
    pub entry: u64,
    /// The address after its last variable.
    pub memory_end: u64,
    pub eh_frame_hdr: Option<u64>,
    pub dynamic: Option<u64>,
    /// From the loaded notes, which lie beside the headers. The section table is far away.
    pub build_id: Option<Box<[u8]>>,
}

pub struct Segment {
    pub offset: u64,
    pub address: u64,
    pub size: u64,
    pub is_code: bool,
}

impl Segment {
    /// Whether `offset` is in one of its pages.
    pub fn loads(&self, offset: u64) -> bool {
        let page = rustix::param::page_size() as u64;
        (self.offset / page * page..self.offset + self.size).contains(&offset)
    }
}

impl Layout {
    /// Empty for anything but a little-endian ELF file.
    pub fn new(file: &[u8]) -> Self {
        (Self::parse::<FileHeader64<_>>(file).or_else(|| Self::parse::<FileHeader32<_>>(file)))
            .unwrap_or_default()
    }

    fn parse<Elf: FileHeader<Endian = LittleEndian>>(file: &[u8]) -> Option<Self> {
        let elf = Elf::parse(file).ok()?;
        let headers = elf.program_headers(LittleEndian, file).ok()?;
        let of_type =
            |kind| headers.iter().filter(move |header| header.p_type(LittleEndian) == kind);
        let segment = |header: &Elf::ProgramHeader| Segment {
            offset: header.p_offset(LittleEndian).into(),
            address: header.p_vaddr(LittleEndian).into(),
            size: header.p_filesz(LittleEndian).into(),
            is_code: header.p_flags(LittleEndian) & PF_X != 0,
        };
        let is_sound = |it: &Segment| it.offset.max(it.address).checked_add(it.size).is_some();
        let notes = headers.iter().filter_map(|header| header.notes(LittleEndian, file).ok()?);
        let build_id = (notes
            .take(MAX_SEGMENTS)
            .flat_map(|notes| notes.map_while(Result::ok))
            .take(MAX_NOTES))
        .find(|note| note.n_type(LittleEndian) == NT_GNU_BUILD_ID && note.name() == ELF_NOTE_GNU)
        .map(|note| note.desc())
        .filter(|id| BUILD_ID_BYTES.contains(&id.len()));
        Some(Self {
            build_id: build_id.map(Box::from),
            segments: of_type(PT_LOAD).map(segment).filter(is_sound).take(MAX_SEGMENTS).collect(),
            memory_end: of_type(PT_LOAD)
                .map(|it| segment(it).address.saturating_add(it.p_memsz(LittleEndian).into()))
                .max()
                .unwrap_or(0),
            entry: elf.e_entry(LittleEndian).into(),
            eh_frame_hdr: of_type(PT_GNU_EH_FRAME).next().map(|header| segment(header).address),
            dynamic: of_type(PT_DYNAMIC).next().map(|header| segment(header).address),
        })
    }

    /// Whether `offset` comes before the end of what the loader maps.
    pub fn loads(&self, offset: u64) -> bool {
        self.segments.iter().any(|segment| offset < segment.offset + segment.size)
    }

    /// What a process has added to the file's addresses, if its code at `offset` is at `address`.
    pub fn bias(&self, address: u64, offset: u64) -> Option<u64> {
        // A mapping starts and ends with its pages, so it may reach beyond its segment.
        let distance = |it: &&Segment| {
            it.offset.saturating_sub(offset) + offset.saturating_sub(it.offset + it.size)
        };
        let segment =
            self.segments.iter().filter(|segment| segment.is_code).min_by_key(distance)?;
        Some(
            address.wrapping_sub(offset.wrapping_sub(segment.offset)).wrapping_sub(segment.address),
        )
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|it| offset.wrapping_sub(it.offset) < it.size)?;
        Some(segment.address + (offset - segment.offset))
    }

    /// The file's bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64, file_size: usize) -> Option<Range<usize>> {
        let segment = self.segments.iter().find(|it| address.wrapping_sub(it.address) < it.size)?;
        let start = (segment.offset + (address - segment.address)) as usize;
        (start < file_size).then(|| start..file_size.min((segment.offset + segment.size) as usize))
    }
}
