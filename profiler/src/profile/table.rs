//! Self and total per function, file or process.

use std::cmp::Reverse;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::names::{file_name, shown_name, with_id};
use super::{FrameKind, Line, Location, Profile, Tally};

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowKey {
    #[default]
    Function,
    File,
    Comm,
    Pid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The name is printable, and has no suffix and no line number.
    pub name: String,
    /// A native function's binary without its folder, a script function's source file, or empty.
    pub file: String,
    /// Inlined copies share their function's row, so the kind is never `Inlined`. Rows of files
    /// and processes are `User`.
    pub kind: FrameKind,
    /// The samples whose innermost code is here. Each sample is in exactly one row's `own`.
    pub own: Tally,
    /// The samples that pass through here, each counted once.
    pub total: Tally,
}

impl Row {
    /// The name that stands for this row where there is no column for its file.
    pub fn full_name(&self) -> String {
        match self.kind {
            FrameKind::Script if !self.file.is_empty() => format!("{} ({})", self.name, self.file),
            _ => self.name.clone(),
        }
    }
}

/// A profile without its call tree: one row for each function, file or process.
#[derive(Clone, Debug, Default)]
pub struct FlatProfile {
    /// The hottest row comes first: by `own`, then by `total`.
    pub rows: Vec<Row>,
    pub total: Tally,
}

/// The name, file and kind of a row.
type Heading = (String, String, FrameKind);

impl FlatProfile {
    pub fn new(profile: &Profile, key: RowKey) -> Self {
        let mut rows = match key {
            RowKey::Function | RowKey::File => code_rows(profile, key),
            RowKey::Comm | RowKey::Pid => process_rows(profile, key),
        };
        rows.retain(|row| row.total != Tally::default());
        let heat = |row: &Row| Reverse((row.own.weight, row.total.weight));
        rows.sort_by(|a, b| (heat(a), &a.name, &a.file).cmp(&(heat(b), &b.name, &b.file)));
        Self { rows, total: profile.total() }
    }
}

fn process_rows(profile: &Profile, key: RowKey) -> Vec<Row> {
    let mut tallies = HashMap::<_, Tally>::default();
    for sample in &profile.samples {
        let pid = if key == RowKey::Pid { profile[sample.thread].pid } else { 0 };
        *tallies.entry((profile.comm(sample), pid)).or_default() += sample.tally;
    }
    let row = |((comm, pid), own)| {
        let name = with_id(&shown_name(comm), pid);
        Row { name, file: String::new(), kind: FrameKind::User, own, total: own }
    };
    tallies.into_iter().map(row).collect()
}

fn heading(profile: &Profile, location: &Location, line: &Line, key: RowKey) -> Heading {
    let function = &profile[line.function];
    let binary = location.binary.map(|binary| file_name(&profile[binary].path));
    let file = if function.kind == FrameKind::Script { function.script_file() } else { binary };
    let file = file.map(shown_name);
    match (key, function.kind) {
        (RowKey::File, kind) if kind.is_code() => {
            let unknown = if kind == FrameKind::Kernel { "[kernel]" } else { "[unknown]" };
            (file.unwrap_or_else(|| unknown.to_owned()), String::new(), FrameKind::User)
        }
        (_, kind) => {
            let kind = if kind == FrameKind::Inlined { FrameKind::User } else { kind };
            (shown_name(&function.name), file.unwrap_or_default(), kind)
        }
    }
}

/// The rows of functions or files, with empty tallies, and for each location the row of each line.
/// Rows of the kind [`FrameKind::Waker`] are among them, and belong in no table.
pub fn rows_by_location(profile: &Profile, key: RowKey) -> (Vec<Row>, Vec<Vec<usize>>) {
    let mut headings = IndexSet::<Heading, RandomState>::default();
    let mut known = HashMap::default();
    let mut row_of = |location: &Location, line: &Line| {
        *(known.entry((location.binary, line.function)))
            .or_insert_with(|| headings.insert_full(heading(profile, location, line, key)).0)
    };
    let by_location: Vec<Vec<usize>> = (profile.locations.iter())
        .map(|location| location.lines.iter().map(|line| row_of(location, line)).collect())
        .collect();
    let (own, total) = (Tally::default(), Tally::default());
    let rows = headings
        .into_iter()
        .map(|(name, file, kind)| Row { name, file, kind, own, total })
        .collect();
    (rows, by_location)
}

fn code_rows(profile: &Profile, key: RowKey) -> Vec<Row> {
    let (mut rows, by_location) = rows_by_location(profile, key);
    let mut by_stack = vec![Tally::default(); profile.stacks.len()];
    for sample in &profile.samples {
        by_stack[sample.stack.0 as usize] += sample.tally;
    }
    // The last stack that each row was counted for, so that recursion counts once.
    let mut counted_for = vec![usize::MAX; rows.len()];
    for (index, (stack, tally)) in profile.stacks.iter().zip(by_stack).enumerate() {
        let (mut leaf, mut code_leaf) = (None, None);
        for &row in stack.iter().flat_map(|location| &by_location[location.0 as usize]) {
            if rows[row].kind == FrameKind::Waker {
                continue;
            }
            if std::mem::replace(&mut counted_for[row], index) != index {
                rows[row].total += tally;
            }
            leaf = Some(row);
            if rows[row].kind.is_code() {
                code_leaf = leaf;
            }
        }
        if let Some(row) = code_leaf.or(leaf) {
            rows[row].own += tally;
        }
    }
    rows
}
