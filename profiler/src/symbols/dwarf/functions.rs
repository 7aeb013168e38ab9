//! Finds the function around an address, and the calls inlined there.

use std::ops::Range;

use foldhash::HashSet;
use gimli::{AttributeValue, DwTag, EntriesRaw, UnitOffset};

use super::budget::{Result, default_if_corrupt};
use super::sections::Slice;
use super::units::{Entry, FunctionName, Unit};
use crate::symbols::ranges::RangeIndex;

const DEEPEST_INLINING: usize = 256;

/// A function, or a call that was inlined.
#[derive(Clone, Default)]
pub struct Scope {
    pub name: FunctionName,
    /// The position of the inlined call. A function has none.
    pub call: Option<SourcePosition>,
    depth: isize,
}

#[derive(Clone, Copy)]
pub struct SourcePosition {
    /// An index into the line program's files.
    pub file: u64,
    pub line: u32,
}

pub fn index(unit: &Unit<'_, '_>) -> Result<RangeIndex<UnitOffset>> {
    let mut functions = Vec::new();
    let mut entries = unit.inner.entries_raw(None)?;
    while let Some(entry) = next_with_code(unit, &mut entries, gimli::DW_TAG_subprogram, 0)? {
        for range in ranges_of(unit, &entry)? {
            functions.push((range, entry.offset()));
        }
    }
    Ok(RangeIndex::new(functions))
}

pub fn has_inlined_call(
    unit: &Unit<'_, '_>,
    is_wanted: &dyn Fn(&FunctionName) -> bool,
) -> Result<bool> {
    let (mut entries, mut seen) = (unit.inner.entries_raw(None)?, HashSet::default());
    let tag = gimli::DW_TAG_inlined_subroutine;
    while let Some(entry) = next_with_code(unit, &mut entries, tag, 0)? {
        let is_new = match entry.attr_value(gimli::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(origin)) => seen.insert(origin),
            _ => true,
        };
        if is_new && is_wanted(&default_if_corrupt(unit.name_of(entry.offset()))?) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns each address's scopes, outermost first. `addresses` are sorted and all in `function`.
pub fn scopes(
    unit: &Unit<'_, '_>,
    function: UnitOffset,
    addresses: &[u64],
) -> Result<Vec<Vec<Scope>>> {
    let outermost = Scope { name: default_if_corrupt(unit.name_of(function))?, ..Scope::default() };
    unit.units.budget.spend(outermost.name.text.len() * addresses.len())?;
    let mut chains = vec![vec![outermost]; addresses.len()];
    let mut entries = unit.inner.entries_raw(Some(function))?;
    entries.read_entry(&mut Entry::null())?;
    loop {
        let tag = gimli::DW_TAG_inlined_subroutine;
        let Some(entry) = next_with_code(unit, &mut entries, tag, 1)? else { return Ok(chains) };
        let depth = entries.next_depth() - isize::from(entry.has_children());
        let mut call = None;
        for range in ranges_of(unit, &entry)? {
            let before = |end| addresses.partition_point(|&address| address < end);
            for chain in &mut chains[before(range.start)..before(range.end)] {
                unit.units.budget.step()?;
                if chain.len() > DEEPEST_INLINING || chain[chain.len() - 1].depth >= depth {
                    continue;
                }
                let call = match &mut call {
                    Some(call) => call,
                    none => none.insert(inlined_call(unit, &entry, depth)?),
                };
                unit.units.budget.spend(size_of::<Scope>() + call.name.text.len())?;
                chain.push(call.clone());
            }
        }
    }
}

fn inlined_call(unit: &Unit<'_, '_>, entry: &Entry<'_>, depth: isize) -> Result<Scope> {
    let file = match entry.attr_value(gimli::DW_AT_call_file) {
        Some(AttributeValue::FileIndex(index)) => index,
        _ => u64::MAX,
    };
    let line = entry.attr_value(gimli::DW_AT_call_line).and_then(|line| line.udata_value());
    let call = Some(SourcePosition { file, line: line.unwrap_or(0) as u32 });
    Ok(Scope { name: default_if_corrupt(unit.name_of(entry.offset()))?, call, depth })
}

/// Returns the next entry that has this tag and addresses, until the depth is below `least_depth`.
fn next_with_code<'a>(
    unit: &Unit<'_, 'a>,
    entries: &mut EntriesRaw<'_, Slice<'a>>,
    tag: DwTag,
    least_depth: isize,
) -> Result<Option<Entry<'a>>> {
    while !entries.is_empty() && entries.next_depth() >= least_depth {
        unit.units.budget.step()?;
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        let specs = abbreviation.attributes();
        let mut names = specs.iter().map(|spec| spec.name());
        if abbreviation.tag() == tag
            && names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
        {
            let mut attributes = Vec::new();
            entries.read_attributes(specs, &mut attributes)?;
            return Ok(Some(Entry::new(tag, abbreviation.has_children(), attributes, offset)));
        }
        entries.skip_attributes(specs)?;
    }
    Ok(None)
}

pub fn ranges_of<'a>(unit: &Unit<'_, 'a>, entry: &Entry<'a>) -> Result<Vec<Range<u64>>> {
    let mut found = Vec::new();
    if let Ok(mut ranges) = unit.with_dwarf().die_ranges(entry) {
        while let Ok(Some(range)) = ranges.next() {
            found.extend(unless_discarded(range));
            unit.units.budget.spend(size_of::<(Range<u64>, usize)>())?;
        }
    }
    unit.units.budget.check_deadline()?;
    Ok(found)
}

/// Linkers leave the code that they discard at address 0 or 1.
pub fn unless_discarded(range: gimli::Range) -> Option<Range<u64>> {
    (1 < range.begin && range.begin < range.end).then_some(range.begin..range.end)
}
