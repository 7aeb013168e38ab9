//! Finds the call frame information for a range of code, without reading the rest.

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, Reader, Section, UnwindOffset, UnwindSection,
};
use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use super::elf::{self, Elf};
use super::layout::Layout;
use crate::arch::DWARF_VENDOR;

/// A larger `.debug_frame` is ignored, since it is held in memory whole.
const MAX_DEBUG_FRAME_BYTES: u64 = 64 << 20;
/// The same, for those of all files together.
const MAX_HELD_BYTES: u64 = 256 << 20;
/// A CIE is parsed again for each function that shares it. Real ones are about 20 bytes.
const MAX_CIE_BYTES: usize = 1 << 10;
/// Version 1, a 4-byte pointer to `.eh_frame`, a 4-byte count, and pairs of 4-byte offsets from
/// the header: what every linker writes.
const USUAL_HEADER: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const HEADER_BYTES: usize = 12;
/// How the CIE that opens `.eh_frame` goes on after its length: the id 0, version 1 and "zR".
const USUAL_CIE: &[u8] = b"\0\0\0\0\x01zR\0";
const LONGEST_SEARCH_BYTES: usize = 256 << 20;

pub type Bytes<'a> = EndianSlice<'a, gimli::LittleEndian>;
pub type Fde<'a> = FrameDescriptionEntry<Bytes<'a>>;

/// `.eh_frame` or `.debug_frame`.
trait Frames<'a>: UnwindSection<Bytes<'a>> + Section<Bytes<'a>> {}
impl<'a, S: UnwindSection<Bytes<'a>> + Section<Bytes<'a>>> Frames<'a> for S {}

type BuiltIndex = Vec<(u64, usize)>;

pub trait FdeVisitor {
    fn visit<'a>(
        &mut self,
        section: &impl UnwindSection<Bytes<'a>>,
        bases: &BaseAddresses,
        fde: &Fde<'a>,
    );
}

/// It holds positions rather than slices, so that it can live beside the file's bytes.
#[derive(Default)]
pub struct FrameIndex {
    eh_frame: Option<EhFrameIndex>,
    debug_frame: Option<(Vec<u8>, BuiltIndex, Held)>,
}

/// A share of [`MAX_HELD_BYTES`].
struct Held(u64);

static HELD_BYTES: AtomicU64 = AtomicU64::new(0);

impl Held {
    fn claim(bytes: u64) -> Option<Self> {
        let (before, held) = (HELD_BYTES.fetch_add(bytes, Relaxed), Self(bytes));
        (before + bytes <= MAX_HELD_BYTES).then_some(held)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD_BYTES.fetch_sub(self.0, Relaxed);
    }
}

struct EhFrameIndex {
    bytes: Range<usize>,
    address: u64,
    starts: Starts,
}

/// Each function's first address and the offset of its entry, in order.
enum Starts {
    /// The table in `.eh_frame_hdr`, searched where it lies.
    InHeader { table: Range<usize>, address: u64 },
    /// Static binaries have no such table.
    Built(BuiltIndex),
}

impl FrameIndex {
    pub fn new(file: &[u8], layout: &Layout) -> Self {
        let elf = elf::parse(file).filter(Elf::is_64);
        let eh_frame = EhFrameIndex::from_header(file, layout)
            .or_else(|| EhFrameIndex::from_section(file, elf.as_ref()?))
            .or_else(|| EhFrameIndex::by_search(file, layout));
        let debug_frame = elf.and_then(|elf| {
            // Go's own table is better: this one says nothing of the frame pointer.
            elf.section_by_name(".go.buildinfo").is_none().then_some(())?;
            let packed = elf.section_by_name(".debug_frame")?.compressed_data().ok()?;
            (packed.uncompressed_size <= MAX_DEBUG_FRAME_BYTES).then_some(())?;
            crate::limits::can_allocate(2 * packed.uncompressed_size).then_some(())?;
            let held = Held::claim(packed.uncompressed_size)?;
            let bytes = unpack(packed)?;
            let starts = list(&debug_frame(&bytes), &BaseAddresses::default());
            Some((bytes, starts, held))
        });
        Self { eh_frame, debug_frame }
    }

    /// Visits the entries that start in `addresses`, and the last one before. Those of `.eh_frame`
    /// come last, so that they win.
    pub fn visit(&self, file: &[u8], addresses: Range<u64>, visitor: &mut impl FdeVisitor) {
        if let Some((bytes, starts, _)) = &self.debug_frame {
            visit_in(
                &debug_frame(bytes),
                &BaseAddresses::default(),
                starts,
                |&pair| pair,
                &addresses,
                visitor,
            );
        }
        let Some(index) = &self.eh_frame else { return };
        let (section, bases) =
            eh_frame(file.get(index.bytes.clone()).unwrap_or_default(), index.address);
        match &index.starts {
            Starts::Built(starts) => {
                visit_in(&section, &bases, starts, |&pair| pair, &addresses, visitor)
            }
            Starts::InHeader { table, address } => {
                let decode = |pair: &[u8; 8]| {
                    let [start, entry] = header_entry(pair, *address);
                    (start, entry.wrapping_sub(index.address) as usize)
                };
                let table = file.get(table.clone()).unwrap_or_default().as_chunks().0;
                visit_in(&section, &bases, table, decode, &addresses, visitor);
            }
        }
    }

    pub fn function_start(&self, file: &[u8], address: u64) -> Option<u64> {
        Some(self.function_around(file, address)?.start)
    }

    pub fn function_around(&self, file: &[u8], address: u64) -> Option<Range<u64>> {
        struct Around(u64, Option<Range<u64>>);

        impl FdeVisitor for Around {
            fn visit<'a>(
                &mut self,
                _: &impl UnwindSection<Bytes<'a>>,
                _: &BaseAddresses,
                fde: &Fde<'a>,
            ) {
                if fde.contains(self.0) {
                    self.1 = Some(fde.initial_address()..fde.end_address());
                }
            }
        }

        let mut around = Around(address, None);
        self.visit(file, address..address.checked_add(1)?, &mut around);
        around.1
    }

    /// The code between the two functions that start furthest apart within `code`.
    pub fn widest_gap(&self, file: &[u8], code: Range<u64>) -> Option<Range<u64>> {
        let starts: Vec<u64> = match &self.eh_frame.as_ref()?.starts {
            Starts::Built(starts) => starts.iter().map(|&(start, _)| start).collect(),
            Starts::InHeader { table, address } => {
                let pairs = file.get(table.clone())?.as_chunks().0.iter();
                pairs.map(|pair| header_entry(pair, *address)[0]).collect()
            }
        };
        let inside = starts.windows(2).filter(|pair| pair.iter().all(|start| code.contains(start)));
        let widest = inside.max_by_key(|pair| pair[1].saturating_sub(pair[0]))?;
        Some(self.function_around(file, widest[0])?.end..widest[1]).filter(|gap| !gap.is_empty())
    }
}

/// A function's first address, and that of its entry.
fn header_entry(pair: &[u8; 8], header: u64) -> [u64; 2] {
    bytemuck::cast::<_, [i32; 2]>(*pair).map(|offset| header.wrapping_add_signed(offset.into()))
}

impl EhFrameIndex {
    fn from_header(file: &[u8], layout: &Layout) -> Option<Self> {
        let header_address = layout.eh_frame_hdr?;
        let header_range = layout.bytes_from(header_address, file.len())?;
        let header = &file[header_range.clone()];
        header.starts_with(&USUAL_HEADER).then_some(())?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header_address);
        let parsed = EhFrameHdr::new(header, gimli::LittleEndian).parse(&bases, 8).ok()?;
        let address = parsed.eh_frame_ptr().direct().ok()?;
        let count = u32::from_le_bytes(*header.get(8..)?.first_chunk()?) as usize;
        let start = header_range.start + HEADER_BYTES;
        let starts = Starts::InHeader { table: start..start + count * 8, address: header_address };
        Some(Self { bytes: layout.bytes_from(address, file.len())?, address, starts })
    }

    fn from_section(file: &[u8], elf: &Elf<'_>) -> Option<Self> {
        let found = elf.section_by_name(".eh_frame")?;
        let (start, size) = found.file_range()?;
        let bytes = start as usize..start.checked_add(size)? as usize;
        Self::build(file, bytes, found.address())
    }

    /// A static binary without section headers does not say where its `.eh_frame` is.
    fn by_search(file: &[u8], layout: &Layout) -> Option<Self> {
        (!elf::has_sections(file)).then_some(())?;
        layout.segments.iter().rev().find_map(|segment| {
            let bytes = layout.bytes_from(segment.address, file.len())?;
            let mut places = file[bytes.clone()]
                .windows(4 + USUAL_CIE.len())
                .take(LONGEST_SEARCH_BYTES)
                .step_by(4);
            let distance = 4 * places.position(|place| place.ends_with(USUAL_CIE))?;
            let address = segment.address.checked_add(distance as u64)?;
            let index = Self::build(file, bytes.start + distance..bytes.end, address)?;
            matches!(&index.starts, Starts::Built(starts) if !starts.is_empty()).then_some(index)
        })
    }

    fn build(file: &[u8], bytes: Range<usize>, address: u64) -> Option<Self> {
        let (section, bases) = eh_frame(file.get(bytes.clone())?, address);
        Some(Self { bytes, address, starts: Starts::Built(list(&section, &bases)) })
    }
}

fn unpack(packed: CompressedData<'_>) -> Option<Vec<u8>> {
    if packed.format != CompressionFormat::Zstandard {
        return Some(packed.decompress().ok()?.into_owned());
    }
    // `object` would go on past the size that the section states.
    let mut bytes = Vec::new();
    let decoder = zstd::Decoder::with_buffer(packed.data).ok()?;
    decoder.take(packed.uncompressed_size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn eh_frame(bytes: &[u8], address: u64) -> (EhFrame<Bytes<'_>>, BaseAddresses) {
    let mut section = EhFrame::new(bytes, gimli::LittleEndian);
    section.set_vendor(DWARF_VENDOR);
    (section, BaseAddresses::default().set_eh_frame(address))
}

fn debug_frame(bytes: &[u8]) -> DebugFrame<Bytes<'_>> {
    let mut section = DebugFrame::new(bytes, gimli::LittleEndian);
    section.set_vendor(DWARF_VENDOR);
    section
}

fn small_cie<'a, S: Frames<'a>>(
    section: &S,
    bases: &BaseAddresses,
    offset: S::Offset,
) -> gimli::Result<CommonInformationEntry<Bytes<'a>>> {
    let mut entry = *section.reader();
    entry.skip(UnwindOffset::into(offset))?;
    if entry.read_initial_length()?.0 > MAX_CIE_BYTES {
        return Err(gimli::Error::UnsupportedOffset);
    }
    section.cie_from_offset(bases, offset)
}

fn list<'a, S: Frames<'a>>(section: &S, bases: &BaseAddresses) -> BuiltIndex {
    let (mut entries, mut starts) = (section.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of discarded functions at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(fde) = partial.parse(small_cie)
            && fde.initial_address() != 0
        {
            starts.push((fde.initial_address(), fde.offset()));
        }
    }
    starts.sort_unstable();
    starts
}

fn visit_in<'a, S: Frames<'a>, T>(
    section: &S,
    bases: &BaseAddresses,
    starts: &[T],
    decode: impl Fn(&T) -> (u64, usize),
    addresses: &Range<u64>,
    visitor: &mut impl FdeVisitor,
) {
    let first =
        starts.partition_point(|entry| decode(entry).0 <= addresses.start).saturating_sub(1);
    let entries =
        starts[first..].iter().map(decode).take_while(|(start, _)| *start < addresses.end);
    // No sound file has more entries than bytes of code.
    for (_, offset) in entries.take((addresses.end - addresses.start) as usize + 1) {
        if let Ok(fde) = section.fde_from_offset(bases, offset.into(), small_cie) {
            visitor.visit(section, bases, &fde);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `.debug_frame` whose CIE has that much padding, and one FDE, for the address 0x1000.
    fn section_with_padding(bytes: usize) -> Vec<u8> {
        let entry = |body: Vec<u8>| [&(body.len() as u32).to_le_bytes()[..], &body].concat();
        let cie = [&[0xff, 0xff, 0xff, 0xff, 1, 0, 1, 0x78, 16][..], &vec![0; bytes]].concat();
        let fde = [&[0; 4][..], &0x1000u64.to_le_bytes(), &16u64.to_le_bytes()].concat();
        [entry(cie), entry(fde)].concat()
    }

    #[test]
    fn a_huge_cie_describes_nothing() {
        let functions = |padding| {
            list(&debug_frame(&section_with_padding(padding)), &BaseAddresses::default()).len()
        };
        assert_eq!([3, MAX_CIE_BYTES].map(functions), [1, 0]);
    }
}
