//! Opens compilation units, and follows references between them to a function's name.

use std::cell::{OnceCell, RefCell};
use std::num::NonZeroUsize;
use std::sync::Arc;

use gimli::{
    Abbreviations, AttributeValue, DebugAbbrev, DebugAbbrevOffset, DebugAddrBase, DebugInfoOffset,
    DebugLineOffset, DebugLocListsBase, DebugRngListsBase, DebugStrOffsetsBase, LittleEndian,
    Section, UnitHeader, UnitOffset, UnitRef, UnitType,
};
use lru::LruCache;

use super::budget::{Budget, Error, Result};
use super::sections::{Dwarf, Slice};
use crate::binaries::elf::LONGEST_NAME;
use crate::symbols::demangle::{demangle, is_mangled};

pub type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// A parsed table of abbreviations takes 25 times its size in the file.
const LARGEST_ABBREVIATIONS_BYTES: usize = 1 << 20;
const ABBREVIATIONS_KEPT: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const MOST_REFERENCES: u8 = 8;

/// One file's `.debug_info`, for the length of one batch of addresses.
pub struct Units<'a> {
    dwarf: Dwarf<'a>,
    /// The units that `dwz` moved out to a file that several binaries share.
    supplement: Option<&'a Units<'a>>,
    is_partly_compressed: bool,
    pub budget: &'a Budget<'a>,
    offsets: OnceCell<Vec<usize>>,
    abbreviations: RefCell<LruCache<usize, Arc<Abbreviations>>>,
}

pub struct Unit<'u, 'a> {
    pub units: &'u Units<'a>,
    pub inner: gimli::Unit<Slice<'a>>,
    pub line_program: Option<DebugLineOffset>,
}

#[derive(Clone, Default)]
pub struct FunctionName {
    pub text: String,
    /// Whether the text came from a mangled name, and so has its namespaces.
    pub is_qualified: bool,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: Dwarf<'a>, budget: &'a Budget<'a>) -> Self {
        Self {
            dwarf,
            supplement: None,
            is_partly_compressed: false,
            budget,
            offsets: OnceCell::new(),
            abbreviations: RefCell::new(LruCache::new(ABBREVIATIONS_KEPT)),
        }
    }

    pub fn linked(self, supplement: Option<&'a Self>, is_partly_compressed: bool) -> Self {
        Self { supplement, is_partly_compressed, ..self }
    }

    pub fn dwarf(&self) -> &Dwarf<'a> {
        &self.dwarf
    }

    /// Returns where each unit starts, up to the first that is corrupt or still compressed.
    pub fn offsets(&self) -> Result<&[usize]> {
        if let Some(offsets) = self.offsets.get() {
            return Ok(offsets);
        }
        let (mut offsets, mut headers) = (Vec::new(), self.dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            self.budget.spend(size_of::<usize>())?;
            offsets.push(header.offset().0);
        }
        Ok(self.offsets.get_or_init(|| offsets))
    }

    /// Opens a unit without its line program, whose section may not be loaded. `gimli::Unit::new`
    /// would parse that too.
    pub fn open(&self, offset: usize) -> Result<Unit<'_, 'a>> {
        self.budget.check_deadline()?;
        let header = self.dwarf.unit_header(DebugInfoOffset(offset))?;
        let (encoding, file_type) = (header.encoding(), self.dwarf.file_type);
        let mut unit = gimli::Unit {
            abbreviations: self.abbreviations(&header)?,
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: DebugStrOffsetsBase::default_for_encoding_and_file(
                encoding, file_type,
            ),
            addr_base: DebugAddrBase(0),
            loclists_base: DebugLocListsBase(0),
            rnglists_base: DebugRngListsBase::default_for_encoding_and_file(encoding, file_type),
            line_program: None,
            dwo_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
                _ => None,
            },
            header,
        };
        let root = unit.entry(unit.root_offset())?;
        let mut line_program = None;
        for attribute in root.attrs() {
            match attribute.value() {
                AttributeValue::DebugStrOffsetsBase(base) => unit.str_offsets_base = base,
                AttributeValue::DebugAddrBase(base) => unit.addr_base = base,
                AttributeValue::DebugRngListsBase(base) => unit.rnglists_base = base,
                AttributeValue::DwoId(id) => unit.dwo_id = Some(id),
                AttributeValue::DebugLineRef(offset) => line_program = Some(offset),
                _ => {}
            }
        }
        let string = |name| self.dwarf.attr_string(&unit, root.attr_value(name)?).ok();
        (unit.name, unit.comp_dir) = (string(gimli::DW_AT_name), string(gimli::DW_AT_comp_dir));
        if let Some(low_pc) = root.attr_value(gimli::DW_AT_low_pc) {
            unit.low_pc = self.dwarf.attr_address(&unit, low_pc).ok().flatten().unwrap_or(0);
        }
        Ok(Unit { units: self, inner: unit, line_program })
    }

    fn abbreviations(&self, header: &UnitHeader<Slice<'a>>) -> Result<Arc<Abbreviations>> {
        let offset = header.debug_abbrev_offset().0;
        let parse = || {
            let table = self.dwarf.debug_abbrev.reader().get(offset..).ok_or(Error::Corrupt)?;
            let table = &table[..table.len().min(LARGEST_ABBREVIATIONS_BYTES)];
            Ok(Arc::new(DebugAbbrev::new(table, LittleEndian).abbreviations(DebugAbbrevOffset(0))?))
        };
        self.abbreviations.borrow_mut().try_get_or_insert(offset, parse).cloned()
    }

    fn name_at(&self, target: DebugInfoOffset, references_left: u8) -> Result<FunctionName> {
        let offsets = self.offsets()?;
        let started = &offsets[..offsets.partition_point(|&start| start <= target.0)];
        let unit = self.open(*started.last().ok_or(Error::Corrupt)?)?;
        match target.to_unit_offset(&unit.inner) {
            Some(offset) => unit.name_at(offset, references_left),
            None if self.is_partly_compressed => Err(Error::NeedsAllUnits),
            None => Err(Error::Corrupt),
        }
    }
}

impl<'a> Unit<'_, 'a> {
    pub fn with_dwarf(&self) -> UnitRef<'_, Slice<'a>> {
        self.inner.unit_ref(&self.units.dwarf)
    }

    pub fn string(&self, value: AttributeValue<Slice<'a>>) -> Result<String> {
        let bytes = self.with_dwarf().attr_string(value)?.slice();
        self.units.budget.check_deadline()?;
        Ok(String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_NAME)]).into_owned())
    }

    pub fn name_of(&self, function: UnitOffset) -> Result<FunctionName> {
        self.name_at(function, MOST_REFERENCES)
    }

    fn name_at(&self, offset: UnitOffset, references_left: u8) -> Result<FunctionName> {
        let entry = self.inner.entry(offset)?;
        let first_of = |names: [_; 2]| names.into_iter().find_map(|name| entry.attr_value(name));
        if let Some(value) = first_of([gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name])
            && let symbol = self.string(value)?
            && is_mangled(&symbol)
        {
            return Ok(FunctionName { text: demangle(&symbol), is_qualified: true });
        }
        let origin = first_of([gimli::DW_AT_abstract_origin, gimli::DW_AT_specification]);
        let mut name = match (origin, references_left.checked_sub(1), self.units.supplement) {
            (Some(AttributeValue::UnitRef(to)), Some(left), _) => self.name_at(to, left)?,
            (Some(AttributeValue::DebugInfoRef(to)), Some(left), _) => {
                self.units.name_at(to, left)?
            }
            (Some(AttributeValue::DebugInfoRefSup(to)), Some(left), Some(supplement)) => {
                supplement.name_at(to, left)?
            }
            _ => FunctionName::default(),
        };
        if let Some(value) = entry.attr_value(gimli::DW_AT_name).filter(|_| !name.is_qualified) {
            name.text = self.string(value)?;
        }
        Ok(name)
    }
}
