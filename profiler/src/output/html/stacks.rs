//! The page's stacks: each distinct sequence of frames, root frames included, in sorted order.

use std::cmp::Ordering;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::output::embed::PackedStacks;
use crate::profile::{LocationId, Profile, Sample, ShownFrameId, ShownFrames, StackId};

/// All that tells two of the page's frames apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameKey<'a> {
    pub shown: ShownFrameId,
    /// Its row in the function table. A root frame has none.
    pub function: Option<usize>,
    /// The source file's path and the line's number, where they were recorded.
    pub line: Option<(&'a str, u32)>,
}

pub struct Stacks<'a> {
    /// The frames that have samples, in the order of their names.
    pub frames: Vec<FrameKey<'a>>,
    pub packed: PackedStacks,
    /// For each of the page's stacks, one of the profile's that it stands for.
    pub originals: Vec<StackId>,
    pub of_sample: Vec<u32>,
}

/// A stack under its root frames.
type Rooted<'a> = (&'a [ShownFrameId], StackId);

impl<'a> Stacks<'a> {
    /// `rows` has the table's row for each line of each location. No stack is ever copied whole,
    /// since a day of stacks is the bulk of the memory.
    pub fn new(profile: &'a Profile, shown: &ShownFrames<'_>, rows: &[Vec<usize>]) -> Self {
        let mut rooted = IndexSet::<Rooted<'_>, RandomState>::default();
        let intern = |it: &Sample| rooted.insert_full((shown.roots(it.thread), it.stack)).0 as u32;
        let mut of_sample: Vec<_> = profile.samples.iter().map(intern).collect();
        let rooted = Vec::from_iter(rooted);
        let numbering = Numbering::new(profile, shown, rows, &rooted);

        let mut order = Vec::from_iter(0..rooted.len());
        let compare = |a: usize, b: usize| numbering.compare(rooted[a], rooted[b]);
        order.sort_unstable_by(|&a, &b| compare(a, b));
        let (mut packed, mut originals) = (PackedStacks::default(), Vec::new());
        let mut ids = vec![0; rooted.len()];
        for equal in order.chunk_by(|&a, &b| compare(a, b).is_eq()) {
            let (roots, stack) = rooted[equal[0]];
            packed.push(numbering.frames_of(roots, &profile[stack]));
            equal.iter().for_each(|&index| ids[index] = originals.len() as u32);
            originals.push(stack);
        }
        of_sample.iter_mut().for_each(|stack| *stack = ids[*stack as usize]);
        Self { frames: numbering.frames, packed, originals, of_sample }
    }
}

/// The index of each frame among the sorted `frames`.
struct Numbering<'a> {
    profile: &'a Profile,
    frames: Vec<FrameKey<'a>>,
    by_root: Vec<u32>,
    by_location: Vec<Box<[u32]>>,
}

impl<'a> Numbering<'a> {
    fn new(
        profile: &'a Profile,
        shown: &ShownFrames<'_>,
        rows: &[Vec<usize>],
        stacks: &[Rooted<'_>],
    ) -> Self {
        let root = |shown| FrameKey { shown, function: None, line: None };
        let keys_at = |index: usize| {
            let id = LocationId(index as u32);
            let lines = profile[id].lines.iter().map(|line| {
                (line.number != 0).then(|| (&*profile[line.function].source_file, line.number))
            });
            (shown.location(id).iter().zip(&rows[index]).zip(lines))
                .map(|((&shown, &row), line)| FrameKey { shown, function: Some(row), line })
        };
        let mut is_used = vec![false; profile.locations.len()];
        let mut distinct = IndexSet::<_, RandomState>::default();
        for &(roots, stack) in stacks {
            distinct.extend(roots.iter().copied().map(root));
            profile[stack].iter().for_each(|id| is_used[id.0 as usize] = true);
        }
        distinct.extend((0..is_used.len()).filter(|&index| is_used[index]).flat_map(keys_at));
        distinct.sort_unstable();

        let number = |key| distinct.get_index_of(&key).unwrap_or_default() as u32;
        let by_root =
            (0..shown.all().len() as u32).map(ShownFrameId).map(root).map(number).collect();
        let by_location = (0..is_used.len()).map(|it| keys_at(it).map(number).collect()).collect();
        Self { profile, frames: Vec::from_iter(distinct), by_root, by_location }
    }

    fn frames_of(&self, roots: &[ShownFrameId], code: &[LocationId]) -> impl Iterator<Item = u32> {
        let code = code.iter().flat_map(|id| &self.by_location[id.0 as usize]).copied();
        roots.iter().map(|root| self.by_root[root.0 as usize]).chain(code)
    }

    fn compare(&self, (a_roots, a): Rooted<'_>, (b_roots, b): Rooted<'_>) -> Ordering {
        let (a, b) = (&self.profile[a], &self.profile[b]);
        if a_roots != b_roots {
            return self.frames_of(a_roots, a).cmp(self.frames_of(b_roots, b));
        }
        let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
        self.frames_of(&[], &a[shared..]).cmp(self.frames_of(&[], &b[shared..]))
    }
}
