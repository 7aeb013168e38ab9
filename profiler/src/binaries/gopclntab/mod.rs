//! Reads the function table that every Go binary carries, stripped or not.
//!
//! The layout is that of Go 1.18 and later, as `runtime/symtab.go` defines it.

mod module;
mod source;

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};
use object::{Object, ObjectSection, ObjectSegment};

use super::elf;
use crate::arch::INSTRUCTION_QUANTUM;
use module::Pointers;
pub use source::GoFrame;

const HEADER_BYTES: usize = 72;
const FLAG_TOP_FRAME: u8 = 1;
const FLAG_WRITES_SP: u8 = 2;
const LONGEST_SCAN_BYTES: usize = 1 << 30;
/// These fields hold the text's start. They count words into the table's header and `moduledata`.
const HEADER_TEXT_FIELD: u64 = 3;
const MODULE_TEXT_FIELD: u64 = 22;

/// The sizes and offsets that differ between versions of Go.
struct VersionLayout {
    record_bytes: usize,
    call_bytes: usize,
    call_name_field: usize,
    /// The field of `moduledata`, counted in words, that points to the functions' data.
    function_data_field: u64,
}

const GO_1_18: VersionLayout = VersionLayout {
    record_bytes: 40,
    call_bytes: 20,
    call_name_field: 12,
    function_data_field: 38,
};
const GO_1_20: VersionLayout =
    VersionLayout { record_bytes: 44, call_bytes: 16, call_name_field: 4, function_data_field: 40 };

/// Where a file's table lies. Finding it can take a scan, so callers keep this.
#[derive(Clone, Debug)]
pub struct TableLocation {
    bytes: Range<usize>,
    text_start: u64,
    /// The file offset of the data that functions refer to, inlined calls among it.
    function_data: Option<usize>,
}

impl TableLocation {
    pub fn find(file: &[u8]) -> Option<Self> {
        let elf = elf::parse(file)?;
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let (start, size) = section.file_range()?;
            Some((section.address(), start as usize..start.checked_add(size)? as usize))
        };
        let layout_at = |bytes: Range<usize>| Some(GoTable::parse(file.get(bytes)?, 0)?.layout);
        let own_section = [".gopclntab", ".data.rel.ro.gopclntab"].into_iter().find_map(section);
        let (address, bytes) = own_section.or_else(|| {
            // An external linker folds a position-independent binary's table into .data.rel.ro.
            elf.section_by_name(".go.buildinfo")?;
            let (address, bytes) = section(".data.rel.ro")?;
            let end = bytes.end.min(file.len());
            let mut starts = (bytes.start..end).take(LONGEST_SCAN_BYTES).step_by(8);
            let start = starts.find(|&start| layout_at(start..end).is_some())?;
            Some((address.checked_add((start - bytes.start) as u64)?, start..end))
        })?;
        let layout = layout_at(bytes.clone())?;
        let pointers = Pointers::new(&elf);
        let module = pointers.module(address);
        // From Go 1.26 the header leaves the text's start out.
        let text_start = (pointers.field(address, HEADER_TEXT_FIELD))
            .or_else(|| pointers.field(module?, MODULE_TEXT_FIELD))?;
        let function_data = module.and_then(|module| {
            let address = pointers.field(module, layout.function_data_field)?;
            elf.segments().find_map(|segment| {
                let (start, size) = segment.file_range();
                let distance = address.checked_sub(segment.address()).filter(|&d| d < size)?;
                Some(start.checked_add(distance)? as usize)
            })
        });
        Some(Self { bytes, text_start, function_data })
    }

    pub fn table<'a>(&self, file: &'a [u8]) -> Option<GoTable<'a>> {
        let table = GoTable::parse(file.get(self.bytes.clone())?, self.text_start)?;
        let function_data = self.function_data.and_then(|start| file.get(start..));
        Some(GoTable { function_data: function_data.unwrap_or_default(), ..table })
    }
}

pub struct GoTable<'a> {
    text_start: u64,
    layout: &'static VersionLayout,
    names: &'a [u8],
    /// For each compilation unit in turn, the offsets in `files` of its files' names.
    unit_files: &'a [u8],
    files: &'a [u8],
    pc_values: &'a [u8],
    /// Pairs of text offset and record offset, sorted; the last marks the end of the text.
    index: &'a [[u8; 8]],
    records: &'a [u8],
    function_data: &'a [u8],
}

pub struct GoFunction<'a> {
    pub addresses: Range<u64>,
    pub name: &'a [u8],
    flags: u8,
    frame_sizes: &'a [u8],
    record: &'a [u8],
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

impl<'a> GoTable<'a> {
    pub fn parse(bytes: &'a [u8], text_start: u64) -> Option<Self> {
        let layout = match u32_at(bytes, 0)? {
            0xffff_fff0 => &GO_1_18,
            0xffff_fff1 => &GO_1_20,
            _ => return None,
        };
        // The magic number is followed by two zeroes, the instruction quantum and the pointer size.
        if bytes.len() < HEADER_BYTES || bytes[4..8] != [0, 0, INSTRUCTION_QUANTUM, 8] {
            return None;
        }
        let part = |field| bytes.get(u64_at(bytes, field)? as usize..);
        let records = part(64)?;
        let index = records.as_chunks().0.get(..(u64_at(bytes, 8)? as usize).checked_add(1)?)?;
        Some(Self {
            text_start,
            layout,
            names: part(32)?,
            unit_files: part(40)?,
            files: part(48)?,
            pc_values: part(56)?,
            index,
            records,
            function_data: &[],
        })
    }

    pub fn function_at(&self, address: u64) -> Option<GoFunction<'a>> {
        self.functions_in(address..address.checked_add(1)?).next()
    }

    /// Returns the functions that overlap `addresses`, in order.
    pub fn functions_in(&self, addresses: Range<u64>) -> impl Iterator<Item = GoFunction<'a>> {
        let after = self.index.partition_point(|entry| self.start_of(entry) <= addresses.start);
        (self.index[after.saturating_sub(1)..].windows(2))
            .take_while(move |pair| self.start_of(&pair[0]) < addresses.end)
            .filter_map(|pair| self.function(&pair[0], &pair[1]))
    }

    fn start_of(&self, entry: &[u8; 8]) -> u64 {
        self.text_start.saturating_add(u64::from_le_bytes(*entry) & 0xffff_ffff)
    }

    fn function(&self, entry: &[u8; 8], next: &[u8; 8]) -> Option<GoFunction<'a>> {
        let record = self.records.get(u32_at(entry, 4)? as usize..)?;
        Some(GoFunction {
            addresses: self.start_of(entry)..self.start_of(next),
            name: string_at(self.names, u32_at(record, 4)? as usize)?,
            flags: *record.get(self.layout.record_bytes - 3)?,
            frame_sizes: match u32_at(record, 16)? {
                0 => &[],
                offset => self.pc_values.get(offset as usize..)?,
            },
            record,
        })
    }
}

impl GoFunction<'_> {
    /// Whether Go's own tracebacks end at this function.
    pub fn is_top_frame(&self) -> bool {
        self.flags & FLAG_TOP_FRAME != 0
    }

    /// Whether the function moves the stack pointer in ways that [`Self::frame_sizes`] omits.
    pub fn switches_stacks(&self) -> bool {
        self.flags & FLAG_WRITES_SP != 0
    }

    /// Returns the bytes between the stack pointer and the return address, for each range of code.
    pub fn frame_sizes(&self) -> impl Iterator<Item = (Range<u64>, i32)> {
        pc_values(self.frame_sizes, self.addresses.clone())
    }
}

/// Decodes a pc-value table, which gives a value for each range of a function's code.
fn pc_values(bytes: &[u8], function: Range<u64>) -> impl Iterator<Item = (Range<u64>, i32)> {
    let mut bytes = EndianSlice::new(bytes, LittleEndian);
    let (mut address, mut value) = (function.start, -1i32);
    std::iter::from_fn(move || {
        let start = address;
        let zigzag = varint(&mut bytes).filter(|&change| change != 0 || start == function.start)?;
        value = value.wrapping_add((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32));
        let quanta = varint(&mut bytes).filter(|&quanta| quanta != 0)?;
        address = address.checked_add(u64::from(quanta) * u64::from(INSTRUCTION_QUANTUM))?;
        (start < function.end).then_some((start..address, value))
    })
}

/// Unlike [`elf::string_at`], this accepts an empty name, which an obfuscator may leave.
fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    (offset <= table.len()).then(|| elf::string_at(table, offset).unwrap_or_default())
}

/// Go's varints are unsigned LEB128.
fn varint(bytes: &mut EndianSlice<'_, LittleEndian>) -> Option<u32> {
    bytes.read_uleb128_u32().ok()
}
