//! Who calls whom: the stacks of a profile in terms of the rows of its table of functions.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{FrameKind, Profile, Row, RowKey, Tally, rows_by_location};

pub struct CallGraph {
    /// The rows' tallies are empty.
    pub functions: Vec<Row>,
    /// Each stack as indices into `functions`, outermost first, without the frames of wakers.
    stacks: Vec<(Vec<usize>, Tally)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Callers,
    Callees,
}

impl CallGraph {
    pub fn new(profile: &Profile) -> Self {
        let (functions, by_location) = rows_by_location(profile, RowKey::Function);
        let stacks = (profile.stacks.iter().zip(profile.tallies_by_stack()))
            .filter(|&(_, tally)| tally != Tally::default())
            .map(|(stack, tally)| {
                let all = stack.iter().flat_map(|id| &by_location[id.0 as usize]).copied();
                (all.filter(|&row| functions[row].kind != FrameKind::Waker).collect(), tally)
            })
            .collect();
        Self { functions, stacks }
    }

    /// The direct callers or callees of the function that `is_wanted` picks, heaviest first.
    pub fn neighbours(
        &self,
        is_wanted: impl Fn(&Row) -> bool,
        relation: Relation,
    ) -> Vec<(&Row, Tally)> {
        let wanted = self.functions.iter().position(is_wanted);
        let sums = self.sum_calls(|caller, callee| match relation {
            Relation::Callers => (Some(callee) == wanted).then_some(caller),
            Relation::Callees => (Some(caller) == wanted).then_some(callee),
        });
        let mut neighbours = Vec::from_iter(sums.map(|(row, tally)| (&self.functions[row], tally)));
        neighbours.sort_by_key(|&(row, tally)| (Reverse(tally.weight), &row.name, &row.file));
        neighbours
    }

    /// Each caller and callee, with the samples in which the one called the other.
    pub fn calls(&self) -> impl Iterator<Item = ((usize, usize), Tally)> {
        self.sum_calls(|caller, callee| Some((caller, callee)))
    }

    /// A stack counts once for each key, however often the call recurs in it.
    fn sum_calls<K: std::hash::Hash + Eq>(
        &self,
        key: impl Fn(usize, usize) -> Option<K>,
    ) -> impl Iterator<Item = (K, Tally)> {
        let mut sums = HashMap::<K, (Tally, Option<usize>)>::default();
        for (index, (stack, tally)) in self.stacks.iter().enumerate() {
            for key in stack.array_windows().filter_map(|&[caller, callee]| key(caller, callee)) {
                let (sum, counted_for) = sums.entry(key).or_default();
                if counted_for.replace(index) != Some(index) {
                    *sum += *tally;
                }
            }
        }
        sums.into_iter().map(|(key, (sum, _))| (key, sum))
    }
}
