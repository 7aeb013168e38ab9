//! The tables that all the profiles of one request share.

use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::schema::{self, AnyValue};
use crate::profile::{Binary, FrameKind, Line, LocationId, Profile, StackId, Thread};
use crate::text::printable;

/// Builds a table as the schema asks: the zero value first, nothing twice, and nothing unused.
struct Interner<T>(IndexSet<T, RandomState>);

impl<T: Default + Hash + Eq> Default for Interner<T> {
    fn default() -> Self {
        Self(IndexSet::from_iter([T::default()]))
    }
}

impl<T: Hash + Eq> Interner<T> {
    fn index(&mut self, entry: T) -> i32 {
        self.0.insert_full(entry).0 as i32
    }

    fn into_vec(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

/// A dictionary serves one window only, since it remembers that window's location ids.
#[derive(Default)]
pub struct Dictionary {
    mappings: Interner<schema::Mapping>,
    locations: Interner<schema::Location>,
    functions: Interner<schema::Function>,
    strings: Interner<String>,
    attributes: Interner<schema::KeyValueAndUnit>,
    stacks: Interner<schema::Stack>,
    converted: HashMap<LocationId, i32>,
}

impl Dictionary {
    pub fn value_type(&mut self, (name, unit): (&str, &str)) -> schema::ValueType {
        schema::ValueType { type_strindex: self.string(name), unit_strindex: self.string(unit) }
    }

    pub fn stack(&mut self, window: &Profile, stack: StackId) -> i32 {
        let locations = window[stack].iter().rev().map(|&id| self.location(window, id));
        let stack = schema::Stack { location_indices: locations.collect() };
        self.stacks.index(stack)
    }

    /// An empty name is left out.
    pub fn process_attributes(&mut self, thread: &Thread, executable: &str) -> Vec<i32> {
        let names = [("process.executable.name", executable), ("process.title", &thread.comm)];
        let known = names.into_iter().filter(|(_, name)| !name.is_empty());
        known.map(|(key, name)| self.attribute(key, name)).collect()
    }

    pub fn thread_attributes(&mut self, thread: &Thread) -> Vec<i32> {
        let name = Some(&*thread.name).filter(|name| !name.is_empty());
        let mut indices = Vec::from_iter(name.map(|name| self.attribute("thread.name", name)));
        let ids = [("process.pid", thread.pid), ("thread.id", thread.tid)];
        for (key, id) in ids.into_iter().filter(|&(_, id)| id != 0) {
            indices.push(self.attribute(key, id));
        }
        indices
    }

    pub fn finish(self) -> schema::ProfilesDictionary {
        schema::ProfilesDictionary {
            mapping_table: self.mappings.into_vec(),
            location_table: self.locations.into_vec(),
            function_table: self.functions.into_vec(),
            // Some decoders take only ids of full length, so the schema advises these over empty ones.
            link_table: vec![schema::Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: self.strings.into_vec(),
            attribute_table: self.attributes.into_vec(),
            stack_table: self.stacks.into_vec(),
        }
    }

    fn string(&mut self, text: &str) -> i32 {
        self.strings.index(text.to_owned())
    }

    fn attribute(&mut self, key: &str, value: impl Into<AnyValue>) -> i32 {
        let key_strindex = self.string(key);
        self.attributes.index(schema::KeyValueAndUnit { key_strindex, value: Some(value.into()) })
    }

    fn location(&mut self, window: &Profile, id: LocationId) -> i32 {
        if let Some(&index) = self.converted.get(&id) {
            return index;
        }
        let source = &window[id];
        let frame_type = match source.lines.first().map(|line| window[line.function].kind) {
            Some(FrameKind::Kernel) => Some("kernel"),
            Some(FrameKind::User | FrameKind::Inlined | FrameKind::Unnamed) => Some("native"),
            Some(FrameKind::Script) => {
                source.binary.map(|runtime| window[runtime].path.trim_matches(['[', ']']))
            }
            Some(FrameKind::Jit | FrameKind::Marker | FrameKind::Wait | FrameKind::Waker)
            | None => None,
        };
        let location = schema::Location {
            mapping_index: source.binary.map_or(0, |binary| self.mapping(&window[binary])),
            address: source.address,
            lines: source.lines.iter().rev().map(|line| self.line(window, line)).collect(),
            attribute_indices: Vec::from_iter(
                frame_type.map(|name| self.attribute("profile.frame.type", name)),
            ),
        };
        let index = self.locations.index(location);
        self.converted.insert(id, index);
        index
    }

    /// Names are made printable as in pprof, so that every back end gets the same ones.
    fn line(&mut self, window: &Profile, line: &Line) -> schema::Line {
        let named = &window[line.function];
        let suffix = if named.kind == FrameKind::Waker { named.kind.suffix() } else { "" };
        let function = schema::Function {
            name_strindex: self.string(&format!("{}{suffix}", printable(&named.name))),
            filename_strindex: self.string(&printable(&named.source_file)),
        };
        schema::Line { function_index: self.functions.index(function), line: line.number.into() }
    }

    /// Addresses are those in the file, not in any one process, so a mapping spans all of them.
    fn mapping(&mut self, binary: &Binary) -> i32 {
        let build_id = Some(&*binary.build_id).filter(|id| !id.is_empty());
        let mapping = schema::Mapping {
            memory_limit: u64::MAX,
            filename_strindex: self.string(&binary.path),
            attribute_indices: Vec::from_iter(
                build_id.map(|id| self.attribute("process.executable.build_id.gnu", id)),
            ),
        };
        self.mappings.index(mapping)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Accounting, Function, Location, Meta, ProfileBuilder};

    #[test]
    fn frames_go_leaf_first_also_within_a_location() {
        let mut builder = ProfileBuilder::default();
        let lines =
            [("main", FrameKind::User), ("helper", FrameKind::Inlined)].map(|(name, kind)| {
                let function = Function { name: name.to_owned(), kind, source_file: String::new() };
                Line { function: builder.function(function), number: 0 }
            });
        let user = builder.location(Location { lines: lines.into(), ..Location::default() });
        let kernel = builder.bare_location("vfs_read", FrameKind::Kernel);
        let stack = builder.stack(&[user, kernel]);
        let window = builder.finish(Meta::default(), Accounting::default());

        let mut dictionary = Dictionary::default();
        let index = dictionary.stack(&window, stack) as usize;
        let tables = dictionary.finish();
        let names = (tables.stack_table[index].location_indices.iter())
            .flat_map(|&location| &tables.location_table[location as usize].lines)
            .map(|line| tables.function_table[line.function_index as usize].name_strindex)
            .map(|name| &tables.string_table[name as usize]);
        assert_eq!(Vec::from_iter(names), ["vfs_read", "helper", "main"]);
    }

    #[test]
    fn a_script_frame_has_its_printable_name_and_file_its_line_and_its_runtime() {
        let mut builder = ProfileBuilder::default();
        let (name, source_file) = ("Till.tally\x1b".to_owned(), "/srv/\n/till.py".to_owned());
        let function = builder.function(Function { name, kind: FrameKind::Script, source_file });
        let binary = builder.binary(Binary { path: "[cpython]".into(), build_id: String::new() });
        let lines = vec![Line { function, number: 9 }];
        let id = builder.location(Location { binary: Some(binary), lines, ..Location::default() });
        let window = builder.finish(Meta::default(), Accounting::default());

        let mut dictionary = Dictionary::default();
        let index = dictionary.location(&window, id) as usize;
        let tables = dictionary.finish();
        let text = |index: i32| tables.string_table[index as usize].as_str();
        let location = &tables.location_table[index];
        let function = &tables.function_table[location.lines[0].function_index as usize];
        assert_eq!(
            (
                text(function.name_strindex),
                text(function.filename_strindex),
                location.lines[0].line
            ),
            ("Till.tally\u{fffd}", "/srv/\u{fffd}/till.py", 9)
        );
        let attribute = &tables.attribute_table[location.attribute_indices[0] as usize];
        assert_eq!(text(attribute.key_strindex), "profile.frame.type");
        assert!(attribute.value == Some("cpython".into()));
    }
}
