//! One window's profile, summed in the ways that the views need.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

use super::flame::Flame;
use crate::profile::{
    FlatProfile, FrameKind, FrameView, Profile, Row, RowKey, Tally, Thread, rows_by_location,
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
    /// The profile with all its frames, if the view left any out.
    recorded: Option<Profile>,
    view: FrameView,
    pub functions: FlatProfile,
    pub processes: Ranking<Task>,
    pub flame: Flame,
    call_rows: Vec<FunctionKey>,
    /// Each stack, as indices into `call_rows`.
    call_stacks: Vec<(Vec<usize>, Tally)>,
}

impl Snapshot {
    pub fn new(recorded: Profile, view: FrameView) -> Self {
        let (profile, recorded) = match recorded.changed_by(view) {
            Some(shown) => (shown, Some(recorded)),
            None => (recorded, None),
        };
        let (rows, by_location) = rows_by_location(&profile, RowKey::Function);
        let by_stack = sum(profile.samples.iter().map(|sample| (sample.stack, sample.tally)));
        let call_stacks = (by_stack.into_iter())
            .map(|(stack, tally)| {
                let all = profile[stack].iter().flat_map(|id| &by_location[id.0 as usize]);
                (all.copied().filter(|&row| rows[row].kind != FrameKind::Waker).collect(), tally)
            })
            .collect();
        Self {
            functions: FlatProfile::new(&profile, RowKey::Function),
            processes: tasks(&profile, |thread| Some(Task::process(thread))),
            flame: Flame::new(&profile),
            call_rows: rows.iter().map(FunctionKey::from).collect(),
            call_stacks,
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
        self.neighbours(function, |&[caller, callee]| (callee, caller))
    }

    pub fn callees(&self, function: &FunctionKey) -> Ranking<FunctionKey> {
        self.neighbours(function, |&[caller, callee]| (caller, callee))
    }

    /// A stack counts once for each neighbour, however often the call recurs in it.
    fn neighbours(
        &self,
        function: &FunctionKey,
        this_and_other: impl Fn(&[usize; 2]) -> (usize, usize),
    ) -> Ranking<FunctionKey> {
        let row = self.call_rows.iter().position(|other| other == function);
        let mut tallies = HashMap::<usize, (Tally, Option<usize>)>::default();
        for (index, (stack, tally)) in self.call_stacks.iter().enumerate() {
            for (this, other) in stack.array_windows().map(&this_and_other) {
                if Some(this) == row {
                    let (total, counted_for) = tallies.entry(other).or_default();
                    if counted_for.replace(index) != Some(index) {
                        *total += *tally;
                    }
                }
            }
        }
        rank(tallies.into_iter().map(|(other, (tally, _))| (self.call_rows[other].clone(), tally)))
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
