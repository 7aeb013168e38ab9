//! Finds inlined frames and source lines in DWARF.
//!
//! Work follows the addresses asked for: only their units are read, and only their functions'
//! inlined calls. What is kept between batches is offsets, never parsed entries.

mod budget;
mod functions;
mod lines;
mod sections;
mod split;
mod units;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gimli::UnitOffset;

use super::ranges::RangeIndex;
use crate::binaries::Mapped;
pub use budget::{Budget, Error};
use budget::{Result, default_if_corrupt};
use functions::Scope;
use lines::LineProgram;
use sections::{SectionSet, Sections};
use split::{OpenSplit, SplitFiles};

pub use units::FunctionName;
use units::{Unit, Units};

pub struct DebugFiles {
    pub main: Arc<Mapped>,
    /// The file that `dwz` moved shared entries to.
    pub supplement: Option<Arc<Mapped>>,
    /// The `.dwp` file, which holds split units.
    pub package: Option<Arc<Mapped>>,
}

/// A function or an inlined call, with its position in the source.
#[derive(Default)]
pub struct SourceFrame {
    /// The name is empty where DWARF has only a line, as for assembly.
    pub name: FunctionName,
    pub source_file: String,
    pub line: u32,
}

pub struct DebugInfo {
    main: Sections,
    supplement: Option<Sections>,
    package: Option<Sections>,
    /// The offsets of the units that `.debug_aranges` lists. It may leave units out.
    listed_units: RangeIndex<usize>,
    /// The offsets of all other units, which are read once an address is in no listed unit.
    other_units: Option<RangeIndex<usize>>,
    functions: FunctionIndex,
}

/// The address ranges of the functions in the units read so far.
struct FunctionIndex {
    by_unit: HashMap<usize, RangeIndex<UnitOffset>>,
    bytes: usize,
    with_lines: bool,
}

impl DebugInfo {
    pub fn new(files: &DebugFiles, with_lines: bool, budget: &Budget<'_>) -> Result<Self> {
        let set = if with_lines { SectionSet::WithLines } else { SectionSet::WithoutLines };
        let main = Sections::new(&files.main, set, budget)?;
        let decompressed = |file: &Option<_>, set| match file {
            Some(file) => default_if_corrupt(Sections::decompressed(file, set, budget).map(Some)),
            None => Ok(None),
        };
        Ok(Self {
            supplement: decompressed(&files.supplement, SectionSet::WithoutLines)?,
            package: decompressed(&files.package, SectionSet::Split)?,
            listed_units: listed_units(&main, budget)?,
            other_units: None,
            functions: FunctionIndex { by_unit: HashMap::default(), bytes: 0, with_lines },
            main,
        })
    }

    /// Returns the frames at each of the sorted `addresses` that has any, outermost first.
    pub fn look_up(
        &mut self,
        addresses: &[u64],
        open_split: OpenSplit<'_>,
        budget: &Budget<'_>,
    ) -> Result<HashMap<u64, Vec<SourceFrame>>> {
        let by_unit = self.group_by_unit(addresses, budget)?;
        if let Some((&last, _)) = by_unit.last_key_value() {
            self.main.decompress_through_unit(last, budget)?;
        }
        let mut found = self.read_units(&by_unit, open_split, budget);
        if let Err(Error::NeedsAllUnits) = found {
            self.main.decompress_all_units(budget)?;
            found = self.read_units(&by_unit, open_split, budget);
        }
        self.all_sections().for_each(Sections::release_pages);
        found
    }

    /// Reads every unit, so it is slow.
    pub fn has_inlined_call(
        &mut self,
        is_wanted: &dyn Fn(&FunctionName) -> bool,
        open_split: OpenSplit<'_>,
        budget: &Budget<'_>,
    ) -> Result<bool> {
        self.main.decompress_all_units(budget)?;
        let supplement = self.supplement.as_ref().map(|file| Units::new(file.dwarf(), budget));
        let units = linked_units(&self.main, supplement.as_ref(), self.supplement.as_ref(), budget);
        let split = SplitFiles { package: self.package.as_ref(), open: open_split };
        for &offset in units.offsets()? {
            let search = |full: &Unit<'_, '_>| functions::has_inlined_call(full, is_wanted);
            let found = units.open(offset).and_then(|unit| split.with_full_unit(&unit, search));
            if default_if_corrupt(found)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn memory_bytes(&self) -> usize {
        self.all_sections().map(Sections::memory_bytes).sum::<usize>()
            + self.listed_units.memory_bytes()
            + self.other_units.as_ref().map_or(0, RangeIndex::memory_bytes)
            + self.functions.bytes
    }

    fn all_sections(&self) -> impl Iterator<Item = &Sections> {
        [&self.main].into_iter().chain(&self.supplement).chain(&self.package)
    }

    fn group_by_unit(
        &mut self,
        addresses: &[u64],
        budget: &Budget<'_>,
    ) -> Result<BTreeMap<usize, Vec<u64>>> {
        let mut by_unit = BTreeMap::<_, Vec<_>>::new();
        for &address in addresses {
            let listed = self.listed_units.get(address);
            if listed.is_none() && self.other_units.is_none() {
                self.main.decompress_all_units(budget)?;
                let listed = self.listed_units.values().copied().collect();
                self.other_units = Some(other_units(&self.main, &listed, budget)?);
            }
            if let Some(&unit) = listed.or_else(|| self.other_units.as_ref()?.get(address)) {
                by_unit.entry(unit).or_default().push(address);
            }
        }
        Ok(by_unit)
    }

    fn read_units(
        &mut self,
        by_unit: &BTreeMap<usize, Vec<u64>>,
        open_split: OpenSplit<'_>,
        budget: &Budget<'_>,
    ) -> Result<HashMap<u64, Vec<SourceFrame>>> {
        let supplement = self.supplement.as_ref().map(|file| Units::new(file.dwarf(), budget));
        let units = linked_units(&self.main, supplement.as_ref(), self.supplement.as_ref(), budget);
        let split = SplitFiles { package: self.package.as_ref(), open: open_split };
        let mut found = HashMap::default();
        for (&offset, addresses) in by_unit {
            let frames =
                units.open(offset).and_then(|unit| self.functions.frames(&unit, &split, addresses));
            found.extend(addresses.iter().copied().zip(default_if_corrupt(frames)?));
        }
        Ok(found)
    }
}

impl FunctionIndex {
    fn frames(
        &mut self,
        unit: &Unit<'_, '_>,
        split: &SplitFiles<'_>,
        addresses: &[u64],
    ) -> Result<Vec<Vec<SourceFrame>>> {
        let key = unit.inner.offset().0;
        let chains = split.with_full_unit(unit, |full| self.scopes(key, full, addresses))?;
        let mut lines =
            if self.with_lines { default_if_corrupt(LineProgram::new(unit))? } else { None };
        let positions = match &lines {
            Some(lines) => lines.positions(addresses)?,
            None => vec![None; addresses.len()],
        };
        let frames = |(chain, mut position): (Vec<Scope>, Option<functions::SourcePosition>)| {
            let mut frames = Vec::with_capacity(chain.len());
            // An outer frame's position is that of its call to the next frame.
            for scope in chain.into_iter().rev() {
                let (source_file, line) = match (&mut lines, position) {
                    (Some(lines), Some(position)) => (lines.path(position.file)?, position.line),
                    _ => (String::new(), 0),
                };
                frames.push(SourceFrame { name: scope.name, source_file, line });
                position = scope.call;
            }
            frames.reverse();
            Ok(frames)
        };
        chains.into_iter().zip(positions).map(frames).collect()
    }

    fn scopes(
        &mut self,
        key: usize,
        unit: &Unit<'_, '_>,
        addresses: &[u64],
    ) -> Result<Vec<Vec<Scope>>> {
        if !self.by_unit.contains_key(&key) {
            let index = default_if_corrupt(functions::index(unit))?;
            self.bytes += index.memory_bytes() + size_of_val(&index);
            self.by_unit.insert(key, index);
        }
        let index = &self.by_unit[&key];
        let mut chains = Vec::with_capacity(addresses.len());
        for run in addresses.chunk_by(|&a, &b| index.get(a) == index.get(b)) {
            let end = chains.len() + run.len();
            if let Some(&function) = index.get(run[0]) {
                chains.extend(default_if_corrupt(functions::scopes(unit, function, run))?);
            }
            chains.resize(end, vec![Scope::default()]);
        }
        Ok(chains)
    }
}

fn linked_units<'a>(
    main: &'a Sections,
    supplement: Option<&'a Units<'a>>,
    its_sections: Option<&'a Sections>,
    budget: &'a Budget<'a>,
) -> Units<'a> {
    let mut dwarf = main.dwarf();
    if let Some(sections) = its_sections {
        dwarf.set_sup(sections.dwarf());
    }
    Units::new(dwarf, budget).linked(supplement, main.has_compressed_units())
}

fn listed_units(sections: &Sections, budget: &Budget<'_>) -> Result<RangeIndex<usize>> {
    let mut units = Vec::new();
    let mut headers = sections.dwarf().debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        budget.step()?;
        let mut entries = header.entries();
        while let Ok(Some(entry)) = entries.next() {
            budget.spend(size_of::<(gimli::Range, usize)>())?;
            units.extend(
                functions::unless_discarded(entry.range()).zip(Some(header.debug_info_offset().0)),
            );
        }
    }
    Ok(RangeIndex::new(units))
}

fn other_units(
    sections: &Sections,
    listed: &HashSet<usize>,
    budget: &Budget<'_>,
) -> Result<RangeIndex<usize>> {
    let units = Units::new(sections.dwarf(), budget);
    let mut found = Vec::new();
    for &offset in units.offsets()?.iter().filter(|offset| !listed.contains(offset)) {
        let ranges = units.open(offset).and_then(|unit| {
            functions::ranges_of(&unit, &unit.inner.entry(unit.inner.root_offset())?)
        });
        found.extend(default_if_corrupt(ranges)?.into_iter().map(|range| (range, offset)));
    }
    Ok(RangeIndex::new(found))
}
