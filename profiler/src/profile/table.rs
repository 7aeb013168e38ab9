//! Self and total per function, file or process.

use std::cmp::Reverse;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::frames::{file_name, shown_name, with_id};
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
    /// Printable, with no suffix and no line.
    pub name: String,
    /// The executable or library of a function, without its folder; empty if there is none.
    pub file: String,
    /// Never `Inlined`: a function's inlined copies share its row. `User` for files and processes.
    pub kind: FrameKind,
    /// The samples whose innermost code is here. Each sample is in exactly one row's `own`.
    pub own: Tally,
    /// The samples that pass through here, each counted once.
    pub total: Tally,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// Hottest first: by `own`, then by `total`.
    pub rows: Vec<Row>,
    pub total: Tally,
}

/// The name, file and kind of a row.
type Heading = (String, String, FrameKind);

impl Table {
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
    let file = location.binary.map(|binary| shown_name(file_name(&profile[binary].path)));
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
