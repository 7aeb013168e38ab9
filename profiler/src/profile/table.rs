//! Self and total per function, line, file, process or thread.

use std::cmp::Reverse;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::names::{file_name, shown_name, with_id};
use super::{FrameKind, Line, Location, LocationId, Profile, Tally};

/// What a row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowKey {
    #[default]
    Function,
    Line,
    File,
    Comm,
    Pid,
    Thread,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The name is printable, and has no suffix and no line number.
    pub name: String,
    /// A native function's binary without its folder, a script function's source file, or empty.
    /// A line has its source file and number here, and a thread its process.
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

/// A profile without its call tree: one row for each of what a [`RowKey`] names.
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
            RowKey::Function | RowKey::Line | RowKey::File => code_rows(profile, key),
            RowKey::Comm | RowKey::Pid | RowKey::Thread => process_rows(profile, key),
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
        let thread = &profile[sample.thread];
        let pid = if key == RowKey::Comm { 0 } else { thread.pid };
        let own = (key == RowKey::Thread).then_some((&*thread.name, thread.tid));
        *tallies.entry((profile.comm(sample), pid, own)).or_default() += sample.tally;
    }
    let rows = tallies.into_iter().map(|((comm, pid, thread), own)| {
        let process = with_id(&shown_name(comm), pid);
        let (name, file) = match thread {
            Some((name, tid)) => {
                (with_id(&shown_name(if name.is_empty() { comm } else { name }), tid), process)
            }
            None => (process, String::new()),
        };
        Row { name, file, kind: FrameKind::User, own, total: own }
    });
    rows.collect()
}

fn heading(profile: &Profile, location: &Location, line: &Line, key: RowKey) -> Heading {
    let function = &profile[line.function];
    let binary = location.binary.map(|binary| file_name(&profile[binary].path));
    let file = if function.kind == FrameKind::Script { function.script_file() } else { binary };
    let file = match file {
        _ if key == RowKey::Line && line.number != 0 => {
            let source = function.script_file().unwrap_or_else(|| file_name(&function.source_file));
            Some(shown_name(&format!("{source}:{}", line.number)))
        }
        file => file.map(shown_name),
    };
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
        *(known.entry((
            location.binary,
            line.function,
            (key == RowKey::Line).then_some(line.number),
        )))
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
    // The last stack that each row was counted for, so that recursion counts once.
    let mut counted_for = vec![usize::MAX; rows.len()];
    for (index, (stack, tally)) in profile.stacks.iter().zip(profile.tallies_by_stack()).enumerate()
    {
        let own = profile.own_frame(stack);
        for (depth, &row) in stack.iter().flat_map(|id| &by_location[id.0 as usize]).enumerate() {
            if rows[row].kind != FrameKind::Waker
                && std::mem::replace(&mut counted_for[row], index) != index
            {
                rows[row].total += tally;
            }
            if Some(depth) == own {
                rows[row].own += tally;
            }
        }
    }
    rows
}

impl Profile {
    /// The depth of the frame that gets a stack's self time, with inlined frames counted: its
    /// innermost code. Every wait ends in the scheduler, so a wait goes to the code that asked for
    /// it, which is user code wherever there is any.
    pub fn own_frame(&self, stack: &[LocationId]) -> Option<usize> {
        let (mut frame, mut code, mut unscheduled, mut user) = (None, None, None, None);
        let (mut is_wait, mut is_scheduling) = (false, false);
        let frames = stack.iter().flat_map(|&id| self[id].lines.iter().map(move |line| (id, line)));
        for (depth, (id, line)) in frames.enumerate() {
            let function = &self[line.function];
            is_wait |= function.kind == FrameKind::Wait && function.name != super::STOLEN;
            if function.kind != FrameKind::Waker {
                frame = Some(depth);
            }
            if !function.kind.is_code() {
                continue;
            }
            code = frame;
            if !self.is_in_kernel(&self[id]) {
                // The first frame of folded text may be a kernel thread's name.
                user = frame.filter(|_| depth > 0 || !self.binaries.is_empty());
            } else {
                is_scheduling |= function.name.contains("schedule");
                unscheduled = if is_scheduling { unscheduled } else { frame };
            }
        }
        user.or(unscheduled).filter(|_| is_wait).or(code).or(frame)
    }
}
