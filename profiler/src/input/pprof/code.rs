//! A pprof file's mappings, functions and locations.
//!
//! These are most of a file. They are not checked for duplicates, since merging does that anyway.

use anyhow::{Context, Result};
use foldhash::HashMap;
use prost::Message;

use super::by_id::ById;
use super::wire::{Entries, split_ending};
use crate::input::Options;
use crate::input::limits::Budget;
use crate::pprof::{INTERPRETER_MARK, KIND_MARKS, proto};
use crate::profile::{
    Binary, BinaryId, FrameKind, Function, FunctionId, Line, Location, LocationId, Profile,
    file_name,
};

/// The kinds that a function's place can imply, for want of a mark.
const IMPLIED_KINDS: [FrameKind; 3] = [FrameKind::User, FrameKind::Inlined, FrameKind::Kernel];

pub struct Code<'a> {
    entries: &'a Entries<'a>,
    is_ours: bool,
    keeps_lines: bool,
    budget: Budget,
    /// Only its binaries, functions and locations are used.
    tables: Profile,
    mappings: ById<(BinaryId, proto::Mapping)>,
    functions: ById<KnownFunction>,
    /// Each location comes with the number of frames that it stands for.
    locations: ById<(LocationId, u32)>,
}

struct KnownFunction {
    entry: proto::Function,
    name_bytes: usize,
    /// For each of [`IMPLIED_KINDS`]: the function, and whether it has [`INTERPRETER_MARK`].
    copies: [Option<(FunctionId, bool)>; 3],
}

impl<'a> Code<'a> {
    pub fn read(entries: &'a Entries<'a>, is_ours: bool, options: &Options) -> Result<Self> {
        let keeps_lines = is_ours || options.lines;
        let (budget, tables, mappings, functions, locations) = Default::default();
        let mut code =
            Self { entries, is_ours, keeps_lines, budget, tables, mappings, functions, locations };
        entries.mappings.iter().try_for_each(|entry| code.add_mapping(entry))?;
        entries.functions.iter().try_for_each(|entry| code.add_function(entry))?;
        code.tables.functions.reserve(entries.functions.len());
        code.tables.locations.reserve(entries.locations.len());
        code.add_locations(options.drops_addresses)?;
        Ok(code)
    }

    /// The location with the file's `id`, and the number of frames that it stands for.
    pub fn location(&mut self, id: u64) -> Option<(LocationId, u32)> {
        self.locations.get_mut(id).copied()
    }

    /// A location for the samples that have none.
    pub fn add_unknown(&mut self) -> LocationId {
        let lines = vec![self.add_bare_line("[unknown]".to_owned(), FrameKind::User)];
        self.tables.locations.push(Location { lines, ..Location::default() });
        LocationId(self.tables.locations.len() as u32 - 1)
    }

    /// Gives the tables to the profile whose stacks refer to them.
    pub fn complete(self, profile: Profile) -> Profile {
        let Profile { binaries, functions, locations, .. } = self.tables;
        Profile { binaries, functions, locations, ..profile }
    }

    pub fn text(&mut self, index: i64) -> Result<String> {
        self.budget.spend_name(self.entries.bytes_of(index)?.len())?;
        self.entries.text(index)
    }

    fn add_mapping(&mut self, bytes: &[u8]) -> Result<()> {
        let mapping = proto::Mapping::decode(bytes)?;
        let binary =
            Binary { path: self.text(mapping.filename)?, build_id: self.text(mapping.build_id)? };
        self.mappings.insert(mapping.id, (BinaryId(self.tables.binaries.len() as u32), mapping));
        self.tables.binaries.push(binary);
        Ok(())
    }

    fn add_function(&mut self, bytes: &[u8]) -> Result<()> {
        let entry = proto::Function::decode(bytes)?;
        let length = |index| self.entries.bytes_of(index).map(<[u8]>::len);
        let name_bytes =
            length(entry.name)?.max(length(entry.system_name)?) + length(entry.filename)?;
        self.functions.insert(entry.id, KnownFunction { entry, name_bytes, copies: [None; 3] });
        Ok(())
    }

    fn add_locations(&mut self, drops_addresses: bool) -> Result<()> {
        let (mut entry, mut by_lines) = (proto::Location::default(), HashMap::default());
        by_lines.reserve(if drops_addresses { self.entries.functions.len() } else { 0 });
        for &bytes in &self.entries.locations {
            let (start, lines) = split_ending(bytes, proto::LOCATION_LINES);
            entry.clear();
            entry.merge(start)?;
            // With no address, a location is the same as any other with its mapping and its lines.
            let is_shared = drops_addresses && entry.lines.is_empty() && !lines.is_empty();
            let key = is_shared.then_some((entry.mapping_id, lines));
            if let Some(&known) = key.and_then(|key| by_lines.get(&key)) {
                self.locations.insert(entry.id, known);
                continue;
            }
            entry.merge(lines)?;
            let mut location =
                self.location_of(&entry).with_context(|| format!("location {}", entry.id))?;
            location.address = if drops_addresses { 0 } else { entry.address };
            let added =
                (LocationId(self.tables.locations.len() as u32), location.lines.len() as u32);
            self.tables.locations.push(location);
            self.locations.insert(entry.id, added);
            by_lines.extend(key.zip(Some(added)));
        }
        Ok(())
    }

    fn location_of(&mut self, entry: &proto::Location) -> Result<Location> {
        let (binary, mapping) = self.mappings.get_mut(entry.mapping_id).cloned().unzip();
        let mapping = mapping.unwrap_or_default();
        let path = self.entries.bytes_of(mapping.filename)?;
        self.budget.spend_name(path.len())?;
        let mut lines = Vec::with_capacity(entry.lines.len());
        let mut is_interpreter = false;
        for line in entry.lines.iter().rev() {
            // Other tools mark no kinds, but the mapping and the line's place imply them.
            let implied = match (self.is_ours, path.starts_with(b"[kernel"), lines.is_empty()) {
                (false, true, _) => FrameKind::Kernel,
                (false, false, false) => FrameKind::Inlined,
                _ => FrameKind::User,
            };
            let number = if self.keeps_lines { line.number.try_into().unwrap_or(0) } else { 0 };
            let (function, is_marked) = self.function(line.function_id, implied)?;
            is_interpreter |= is_marked;
            lines.push(Line { function, number });
        }
        if lines.is_empty() {
            let offset = entry.address.wrapping_sub(mapping.memory_start);
            let name = match file_name(&String::from_utf8_lossy(path)) {
                "" => format!("{:#x}", entry.address),
                file => format!("{file}+{:#x}", offset.wrapping_add(mapping.file_offset)),
            };
            lines.push(self.add_bare_line(name, FrameKind::Unnamed));
        }
        Ok(Location { binary, address: entry.address, lines, is_interpreter })
    }

    fn add_bare_line(&mut self, name: String, kind: FrameKind) -> Line {
        self.tables.functions.push(Function { name, kind, source_file: String::new() });
        Line { function: FunctionId(self.tables.functions.len() as u32 - 1), number: 0 }
    }

    /// Also returns whether the function has [`INTERPRETER_MARK`].
    fn function(&mut self, id: u64, implied: FrameKind) -> Result<(FunctionId, bool)> {
        let known = self.functions.get_mut(id).with_context(|| format!("no function {id}"))?;
        // Views make a copy of the name for each line.
        self.budget.spend_name(known.name_bytes)?;
        let copy =
            &mut known.copies[IMPLIED_KINDS.iter().position(|&it| it == implied).unwrap_or(0)];
        if let Some(copy) = *copy {
            return Ok(copy);
        }
        let (function, is_interpreter) = function(self.entries, &known.entry, implied)?;
        let id = FunctionId(self.tables.functions.len() as u32);
        self.tables.functions.push(function);
        Ok(*copy.insert((id, is_interpreter)))
    }
}

fn function(
    entries: &Entries<'_>,
    &proto::Function { name, system_name, filename, .. }: &proto::Function,
    implied: FrameKind,
) -> Result<(Function, bool)> {
    let (name_bytes, system_bytes) = (entries.bytes_of(name)?, entries.bytes_of(system_name)?);
    let marks = system_bytes.strip_prefix(name_bytes).unwrap_or_default();
    let before_interpreter = marks.strip_suffix(INTERPRETER_MARK.as_bytes());
    let (mark, is_interpreter) =
        (before_interpreter.unwrap_or(marks), before_interpreter.is_some());
    let marked = KIND_MARKS.iter().find(|(_, known)| mark == known.as_bytes());
    let is_nameless = name_bytes.is_empty() && marked.is_none() && !is_interpreter;
    let kind = marked.map_or(implied, |&(kind, _)| kind);
    let mut name = entries.text(if is_nameless { system_name } else { name })?;
    if kind == FrameKind::Waker {
        name.truncate(name.strip_suffix(kind.suffix()).map_or(name.len(), str::len));
    }
    Ok((Function { name, kind, source_file: entries.text(filename)? }, is_interpreter))
}
