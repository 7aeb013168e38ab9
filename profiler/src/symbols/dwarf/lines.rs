//! Finds source files and lines in a unit's line program.

use std::path::PathBuf;

use foldhash::HashMap;
use gimli::{DebugLineOffset, IncompleteLineProgram, Reader, Section};

use super::budget::{Error, Result};
use super::functions::{SourcePosition, unless_discarded};
use super::sections::Slice;
use super::units::Unit;

// A parsed list of files takes up to a hundred times its size in the file.
const LARGEST_HEADER_BYTES: usize = 4 << 20;
const LARGEST_PROGRAM_BYTES: usize = 128 << 20;

pub struct LineProgram<'u, 'a> {
    unit: &'u Unit<'u, 'a>,
    program: IncompleteLineProgram<Slice<'a>>,
    paths: HashMap<u64, String>,
}

impl<'u, 'a> LineProgram<'u, 'a> {
    pub fn new(unit: &'u Unit<'u, 'a>) -> Result<Option<Self>> {
        let Some(offset) = unit.line_program else { return Ok(None) };
        let (section, inner) = (&unit.units.dwarf().debug_line, &unit.inner);
        check_size(*section.reader(), offset)?;
        let program = section.program(offset, inner.address_size(), inner.comp_dir, inner.name)?;
        Ok(Some(Self { unit, program, paths: HashMap::default() }))
    }

    /// Returns the source position of each of the sorted `addresses`.
    pub fn positions(&self, addresses: &[u64]) -> Result<Vec<Option<SourcePosition>>> {
        let mut positions = vec![None; addresses.len()];
        let mut rows = self.program.clone().rows();
        let (mut previous, mut is_live) = (None, true);
        while let Ok(Some((_, row))) = rows.next_row() {
            self.unit.units.budget.step()?;
            match previous {
                None => {
                    is_live =
                        unless_discarded(gimli::Range { begin: row.address(), end: !0 }).is_some()
                }
                Some((start, position)) if is_live && start < row.address() => {
                    let before = |end| addresses.partition_point(|&address| address < end);
                    for found in &mut positions[before(start)..before(row.address())] {
                        found.get_or_insert(position);
                    }
                }
                Some(_) => {}
            }
            let line = row.line().map_or(0, |line| line.get() as u32);
            let position = SourcePosition { file: row.file_index(), line };
            previous = (!row.end_sequence()).then_some((row.address(), position));
        }
        Ok(positions)
    }

    /// Returns the path of the file with this index, or an empty one if there is no such file.
    pub fn path(&mut self, file: u64) -> Result<String> {
        if !self.paths.contains_key(&file) {
            let path = self.join_path(file).unwrap_or_default();
            self.paths.insert(file, path);
        }
        self.unit.units.budget.spend(self.paths[&file].len())?;
        Ok(self.paths[&file].clone())
    }

    fn join_path(&self, index: u64) -> Option<String> {
        let header = self.program.header();
        let file = header.file(index)?;
        let mut path = PathBuf::new();
        // Directory 0 is the compilation's own, and the others are relative to it.
        let own = (file.directory_index() != 0).then(|| header.directory(0)).flatten();
        for part in own.into_iter().chain(file.directory(header)).chain([file.path_name()]) {
            path.push(self.unit.string(part).ok()?);
        }
        path.into_os_string().into_string().ok()
    }
}

fn check_size(mut section: Slice<'_>, offset: DebugLineOffset) -> Result<()> {
    section.skip(offset.0)?;
    let (length, format) = section.read_initial_length()?;
    if section.read_u16()? >= 5 {
        // DWARF 5 puts the sizes of an address and of a segment selector here.
        section.skip(2)?;
    }
    let header_length = section.read_length(format)?;
    let fits = length <= LARGEST_PROGRAM_BYTES && header_length <= LARGEST_HEADER_BYTES;
    if fits { Ok(()) } else { Err(Error::Corrupt) }
}
