//! Makes the rules for one chunk of a file's code, from whatever describes it.

mod dwarf;
mod entries;
mod go;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use std::ops::Range;
use std::sync::OnceLock;

use object::{Object, ObjectSection};
use profiler_common::arch::Rule;
use profiler_common::cache::{CHUNK_BYTES, row};
use profiler_common::reason::Reason;

use crate::arch::undescribed;
use crate::binaries::elf::{self, PLT_SECTIONS};
use crate::binaries::frames::FrameIndex;
use crate::binaries::gopclntab::TableLocation;
use crate::binaries::{Dynamic, Layout};

/// Shorter stretches without rules are the padding between functions.
const LEAST_UNDESCRIBED_BYTES: u32 = 64;

/// The parts of a file that rules come from.
#[derive(Clone, Copy)]
pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub layout: &'a Layout,
    pub frames: &'a FrameIndex,
}

impl<'a> Elf<'a> {
    /// The code from `address` to the end of its segment.
    fn code_at(&self, address: u64) -> &'a [u8] {
        self.layout.bytes_from(address, self.bytes.len()).map_or(&[], |range| &self.bytes[range])
    }
}

/// Code that call frame information does not cover, found once for each file.
#[derive(Default)]
pub struct Landmarks {
    go_table: Option<TableLocation>,
    plts: Vec<Range<u64>>,
    /// Functions that the loader calls, such as `_init` and constructors.
    loader_calls: Vec<u64>,
    /// A file that links libc has no `clone` or `makecontext` of its own.
    links_libc: bool,
    /// Read only once some code proves to have no rules.
    global_functions: OnceLock<Vec<u64>>,
}

impl Landmarks {
    pub fn find(bytes: &[u8]) -> Self {
        if let Some(dynamic) = Dynamic::if_sectionless(bytes) {
            let (plts, loader_calls) = (dynamic.plts(), dynamic.loader_calls());
            return Self { plts, loader_calls, ..Self::default() };
        }
        let Some(elf) = elf::parse(bytes) else { return Self::default() };
        let addresses = |name| {
            let section = elf.section_by_name(name)?;
            Some(section.address()..section.address().checked_add(section.size())?)
        };
        let first_listed = |name| {
            Some(u64::from_le_bytes(*elf.section_by_name(name)?.data().ok()?.first_chunk()?))
        };
        let sections =
            [".init", ".fini"].into_iter().filter_map(addresses).map(|range| range.start);
        Self {
            go_table: TableLocation::find(bytes),
            links_libc: links_libc(&elf).unwrap_or(false),
            plts: PLT_SECTIONS.into_iter().filter_map(addresses).collect(),
            loader_calls: sections
                .chain([".init_array", ".fini_array"].into_iter().filter_map(first_listed))
                .collect(),
            global_functions: OnceLock::new(),
        }
    }
}

fn links_libc(elf: &object::File<'_>) -> Option<bool> {
    let object::File::Elf64(elf) = elf else { return None };
    let (endian, sections) = (elf.endian(), elf.elf_section_table());
    let (mut needs, strings) = sections.gnu_verneed(endian, elf.data()).ok()??;
    let strings = sections.strings(endian, elf.data(), strings).ok()?;
    let mut needed = std::iter::from_fn(|| needs.next().ok()?).take(256);
    Some(needed.any(|(need, _)| need.file(endian, strings).is_ok_and(|file| file == b"libc.so.6")))
}

/// The rows of a chunk, as a stretch of its code sees them. Sources paint over each other in turn,
/// the most exact last.
pub struct Canvas<'a> {
    /// Offsets in the chunk and their packed rules, in order. The first offset is 0.
    rows: &'a mut Vec<(u32, u64)>,
    addresses: Range<u64>,
    first_offset: u32,
}

impl Canvas<'_> {
    /// Whether any of the next few hundred bytes from `address` are here. Looking at code that is
    /// not would bring it into memory for nothing.
    fn is_near(&self, address: u64) -> bool {
        (self.addresses.start.saturating_sub(256)..self.addresses.end).contains(&address)
    }

    /// The stretches of code for which nothing has given a rule.
    fn undescribed(&self) -> Vec<Range<u64>> {
        let last = self.first_offset + (self.addresses.end - self.addresses.start) as u32;
        let address = |offset: u32| self.addresses.start + u64::from(offset - self.first_offset);
        let ends = self.rows.iter().skip(1).map(|row| row.0).chain([last]);
        (self.rows.iter().zip(ends))
            .filter(|(row, _)| row.1 == Rule::frame_pointer(Reason::NoRules).pack())
            .map(|(row, end)| row.0.max(self.first_offset)..end.min(last))
            .filter(|it| {
                it.start < it.end
                    && (it.len() >= LEAST_UNDESCRIBED_BYTES as usize
                        || it.end == last
                        || it.start == self.first_offset)
            })
            .map(|offsets| address(offsets.start)..address(offsets.end))
            .collect()
    }

    fn paint_all(&mut self, rules: impl IntoIterator<Item = (Range<u64>, Rule)>) {
        rules.into_iter().for_each(|(addresses, rule)| self.paint(addresses, rule));
    }

    fn paint(&mut self, addresses: Range<u64>, rule: Rule) {
        let Range { start: lowest, end: highest } = self.addresses;
        let offset =
            |address: u64| self.first_offset + (address.clamp(lowest, highest) - lowest) as u32;
        let (start, end) = (offset(addresses.start), offset(addresses.end));
        if start >= end {
            return;
        }
        let first = self.rows.partition_point(|row| row.0 < start);
        let covered = first..first + self.rows[first..].partition_point(|row| row.0 <= end);
        let after = self.rows[covered.end - 1].1;
        self.rows.splice(covered, [(start, rule.pack()), (end, after)]);
    }
}

/// Reuses its buffers from chunk to chunk.
#[derive(Default)]
pub struct RuleMaker {
    rows: Vec<(u32, u64)>,
    context: Box<gimli::UnwindContext<usize>>,
}

impl RuleMaker {
    /// The rows of the chunk that starts at the file offset `start`. The first is at its first byte.
    pub fn rows(&mut self, elf: Elf<'_>, landmarks: &Landmarks, start: u64) -> Vec<u64> {
        self.rows.clear();
        self.rows.push((0, Rule::frame_pointer(Reason::NoRules).pack()));
        let mut painter = dwarf::Painter::new(elf, landmarks, &mut self.context);
        for segment in elf.layout.segments.iter().filter(|segment| segment.is_code) {
            let from = start.max(segment.offset);
            let to = (start + u64::from(CHUNK_BYTES)).min(segment.offset + segment.size);
            if from >= to {
                continue;
            }
            let address = segment.address + (from - segment.offset);
            let addresses = address..address + (to - from);
            let mut canvas =
                Canvas { rows: &mut self.rows, addresses, first_offset: (from - start) as u32 };
            let entry = elf.layout.entry;
            let root =
                canvas.is_near(entry).then(|| undescribed::entry_point(elf.code_at(entry), entry));
            canvas.paint_all(root.clone().flatten());
            for &start in &landmarks.loader_calls {
                if canvas.is_near(start) {
                    canvas.paint_all(undescribed::loader_call(elf.code_at(start), start));
                }
            }
            if let Some(table) =
                landmarks.go_table.as_ref().and_then(|found| found.table(elf.bytes))
            {
                go::paint(&mut canvas, &table);
            }
            painter.paint(&mut canvas);
            // On arm64, glibc's own rules say so only from the second instruction.
            canvas
                .paint_all(root.flatten().map(|(_, rule)| (entry..entry.saturating_add(4), rule)));
            for Range { start, end } in canvas.undescribed() {
                if !landmarks.links_libc && landmarks.go_table.is_none() {
                    let functions =
                        landmarks.global_functions.get_or_init(|| entries::find(elf.bytes));
                    canvas.paint_all(entries::rules(elf, functions, start..end));
                }
                // The instructions may straddle two chunks.
                let (start, end) =
                    (start.saturating_sub(2).max(segment.address), end.saturating_add(16));
                let code = elf.code_at(start);
                let code = code.get(..(end - start) as usize).unwrap_or(code);
                canvas.paint_all(undescribed::trampolines(code, start));
            }
            for plt in &landmarks.plts {
                canvas.paint_all(undescribed::plt(|at| elf.code_at(at), plt, &canvas.addresses));
            }
        }
        self.rows.dedup_by_key(|row| row.1);
        let rows = self.rows.iter().filter(|row| row.0 < CHUNK_BYTES);
        rows.map(|&(offset, rule)| row(offset, rule)).collect()
    }
}
