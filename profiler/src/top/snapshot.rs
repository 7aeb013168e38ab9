//! One window's profile, summed in the ways that the views need.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

use super::flame::Flame;
use crate::profile::waits::{WaitRow, by_place};
use crate::profile::{
    CallGraph, FlatProfile, FrameKind, FrameView, Profile, Relation, Row, RowKey, Tally, Thread,
};
use crate::text::printable;

/// A process or a thread.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    pub id: u32,
    /// The name is safe to print.
    pub name: String,
}

impl Task {
    fn process(thread: &Thread) -> Self {
        Self { id: thread.pid, name: printable(&thread.comm).into_owned() }
    }

    fn thread(thread: &Thread) -> Self {
        let name = if thread.name.is_empty() { &thread.comm } else { &thread.name };
        Self { id: thread.tid, name: printable(name).into_owned() }
    }
}

/// Identifies a function's row from one snapshot to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionKey {
    pub name: String,
    pub file: String,
    pub kind: FrameKind,
}

impl From<&Row> for FunctionKey {
    fn from(row: &Row) -> Self {
        Self { name: row.name.clone(), file: row.file.clone(), kind: row.kind }
    }
}

/// Items with their tallies, heaviest first.
pub type Ranking<T> = Vec<(T, Tally)>;

pub struct Snapshot {
    /// The profile with the frames that `view` shows.
    pub profile: Profile,
    /// The profile with all its frames and sample types, if any were left out.
    recorded: Option<Profile>,
    view: FrameView,
    pub functions: FlatProfile,
    pub processes: Ranking<Task>,
    pub flame: Flame,
    pub waits: Vec<WaitRow>,
    calls: CallGraph,
}

impl Snapshot {
    pub fn new(recorded: Profile, view: FrameView) -> Self {
        let of_ledger =
            recorded.ledger_type().map(|_| recorded.view(view).into_owned().into_shown());
        let (profile, recorded) = match of_ledger.or_else(|| recorded.changed_by(view)) {
            Some(shown) => (shown, Some(recorded)),
            None => (recorded, None),
        };
        Self {
            functions: FlatProfile::new(&profile, RowKey::Function),
            processes: tasks(&profile, |thread| Some(Task::process(thread))),
            flame: Flame::new(&profile),
            waits: match profile.meta.measure.is_wait() {
                true => by_place(&profile),
                false => Vec::new(),
            },
            calls: CallGraph::new(&profile),
            profile,
            recorded,
            view,
        }
    }

    /// The profile to save, which has every frame.
    pub fn recorded(&self) -> &Profile {
        self.recorded.as_ref().unwrap_or(&self.profile)
    }

    /// The samples of one process. The accounting stays that of the whole window.
    pub fn only(&self, process: &Task) -> Self {
        let threads = &self.recorded().threads;
        let is_kept: Vec<_> = threads.iter().map(|it| Task::process(it) == *process).collect();
        let mut profile = self.recorded().clone();
        profile.samples.retain(|sample| is_kept[sample.thread.0 as usize]);
        profile.meta.subject = format!("{} (pid {})", process.name, process.id);
        Self::new(profile, self.view)
    }

    pub fn threads(&self, process: &Task) -> Ranking<Task> {
        tasks(&self.profile, |it| (Task::process(it) == *process).then(|| Task::thread(it)))
    }

    pub fn callers(&self, function: &FunctionKey) -> Ranking<FunctionKey> {
        self.neighbours(function, Relation::Callers)
    }

    pub fn callees(&self, function: &FunctionKey) -> Ranking<FunctionKey> {
        self.neighbours(function, Relation::Callees)
    }

    fn neighbours(&self, function: &FunctionKey, relation: Relation) -> Ranking<FunctionKey> {
        let FunctionKey { name, file, kind } = function;
        let is_it = |row: &Row| (&row.name, &row.file, &row.kind) == (name, file, kind);
        let neighbours = self.calls.neighbours(is_it, relation).into_iter();
        neighbours.map(|(row, tally)| (row.into(), tally)).collect()
    }
}

fn tasks(profile: &Profile, task_of: impl Fn(&Thread) -> Option<Task>) -> Ranking<Task> {
    let by_thread = sum(profile.samples.iter().map(|sample| (sample.thread, sample.tally)));
    rank(by_thread.into_iter().filter_map(|(id, tally)| Some((task_of(&profile[id])?, tally))))
}

fn sum<T: Hash + Eq>(tallies: impl Iterator<Item = (T, Tally)>) -> HashMap<T, Tally> {
    let mut sums = HashMap::<T, Tally>::default();
    tallies.for_each(|(key, tally)| *sums.entry(key).or_default() += tally);
    sums
}

fn rank<T: Hash + Ord>(tallies: impl Iterator<Item = (T, Tally)>) -> Ranking<T> {
    let mut ranking = Vec::from_iter(sum(tallies));
    ranking.sort_by(|a, b| (Reverse(a.1.weight), &a.0).cmp(&(Reverse(b.1.weight), &b.0)));
    ranking
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_shows_its_view_and_saves_every_frame() {
        let folded = "app;pay (shop/till.py)_[j];_PyEval_EvalFrameDefault 5";
        let profile = crate::input::read(folded.as_bytes(), &Default::default()).unwrap();
        let whole = Snapshot::new(profile, FrameView::Mixed);
        for snapshot in [&whole, &whole.only(&whole.processes[0].0)] {
            assert_eq!(snapshot.functions.rows[0].full_name(), "pay (shop/till.py)");
            assert_eq!(snapshot.recorded().stacks[0].len(), 3);
        }
    }
}
