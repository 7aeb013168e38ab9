//! Samples as every view shows them: the root frames, then one frame per line of each location.

use std::ops::AddAssign;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::names::{shown_name, with_id};
use super::{
    FrameKind, GIL_WAIT, GroupBy, Line, LocationId, Profile, STOLEN, Sample, StackId, Thread,
    ThreadId,
};

/// An index into [`ShownFrames::all`]. Ids are in the order of the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShownFrameId(pub u32);

/// A frame as pictures and folded text show it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShownFrame {
    /// The name is printable and never empty. See [`super::Function::shown_name`].
    pub name: String,
    /// The kind is `None` for a root frame: a process or a thread.
    pub kind: Option<FrameKind>,
}

impl ShownFrame {
    fn root(name: &str) -> Self {
        Self { name: shown_name(name), kind: None }
    }

    fn of_line(profile: &Profile, line: &Line) -> Self {
        let function = &profile[line.function];
        Self { name: function.shown_name(line.number), kind: Some(function.kind) }
    }

    pub fn is_gil_wait(&self) -> bool {
        self.kind == Some(FrameKind::Marker) && self.name == GIL_WAIT
    }

    pub fn is_stolen(&self) -> bool {
        self.kind == Some(FrameKind::Wait) && self.name == STOLEN
    }

    /// The name with its `_[k]`-style suffix, such that every reader of folded text sees one frame.
    pub fn folded_label(&self) -> String {
        let label = self.name.replace(';', ":") + self.kind.map_or("", FrameKind::suffix);
        match label.rsplit_once(' ') {
            // As a leaf, `worker 1` would read as `worker` with two counts.
            Some((head, tail)) if tail.bytes().all(|b| b.is_ascii_digit() || b == b'.') => {
                format!("{head}_{tail}")
            }
            _ => label,
        }
    }
}

impl Thread {
    /// The names of this thread's root frames, outermost first.
    pub fn root_names(&self, group_by: GroupBy) -> Vec<String> {
        let process = || with_id(&self.comm, self.pid);
        let name = if self.name.is_empty() { &self.comm } else { &self.name };
        match group_by {
            _ if self.comm.is_empty() => vec![],
            GroupBy::None => vec![],
            GroupBy::Comm => vec![self.comm.to_string()],
            GroupBy::Thread if self.tid != 0 => vec![process(), with_id(name, self.tid)],
            GroupBy::Pid | GroupBy::Thread => vec![process()],
        }
    }
}

/// The distinct frames of a profile, and each sample in terms of them.
pub struct ShownFrames<'a> {
    profile: &'a Profile,
    frames: Vec<ShownFrame>,
    by_thread: Vec<Box<[ShownFrameId]>>,
    by_location: Vec<Box<[ShownFrameId]>>,
}

impl<'a> ShownFrames<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut distinct = IndexSet::<ShownFrame, RandomState>::default();
        let mut intern = |frame| ShownFrameId(distinct.insert_full(frame).0 as u32);
        let mut by_thread: Vec<Box<[_]>> = (profile.threads.iter())
            .map(|thread| thread.root_names(profile.meta.group_by))
            .map(|names| names.iter().map(|name| intern(ShownFrame::root(name))).collect())
            .collect();
        let mut by_line = HashMap::default();
        let mut frame_of = |line: &Line| {
            *by_line.entry(*line).or_insert_with(|| intern(ShownFrame::of_line(profile, line)))
        };
        let mut by_location: Vec<Box<[_]>> = (profile.locations.iter())
            .map(|location| location.lines.iter().map(&mut frame_of).collect())
            .collect();

        // With ids in the order of the names, stacks sort without looking at any text.
        let mut sorted: Vec<(ShownFrame, usize)> = distinct.into_iter().zip(0..).collect();
        sorted.sort_unstable();
        let mut ranks = vec![ShownFrameId(0); sorted.len()];
        for (rank, (_, first_id)) in (0..).zip(&sorted) {
            ranks[*first_id] = ShownFrameId(rank);
        }
        for id in by_thread.iter_mut().chain(&mut by_location).flatten() {
            *id = ranks[id.0 as usize];
        }
        let frames = sorted.into_iter().map(|(frame, _)| frame).collect();
        Self { profile, frames, by_thread, by_location }
    }

    pub fn all(&self) -> &[ShownFrame] {
        &self.frames
    }

    /// The thread's root frames: none, one or two.
    pub fn roots(&self, thread: ThreadId) -> &[ShownFrameId] {
        &self.by_thread[thread.0 as usize]
    }

    /// One frame for each of the location's lines.
    pub fn location(&self, location: LocationId) -> &[ShownFrameId] {
        &self.by_location[location.0 as usize]
    }

    /// The frames under the roots, outermost first.
    pub fn stack(&self, stack: StackId) -> impl DoubleEndedIterator<Item = ShownFrameId> {
        self.profile[stack].iter().flat_map(|id| &self.by_location[id.0 as usize]).copied()
    }

    /// Each distinct sequence of frames, roots included, with the sum of `value` over its samples.
    /// They are sorted, so stacks that start alike are neighbours.
    pub fn merged<T: AddAssign + Default>(
        &self,
        value: impl Fn(&Sample) -> T,
    ) -> Vec<(Box<[ShownFrameId]>, T)> {
        let mut by_ids = HashMap::<_, T>::default();
        for sample in &self.profile.samples {
            *by_ids.entry((self.roots(sample.thread), sample.stack)).or_default() += value(sample);
        }
        let mut by_frames = IndexMap::<Box<[ShownFrameId]>, T, RandomState>::default();
        let mut frames = Vec::new();
        for ((roots, stack), sum) in by_ids {
            frames.clear();
            frames.extend_from_slice(roots);
            self.stack(stack).for_each(|frame| frames.push(frame));
            *by_frames.entry(frames[..].into()).or_default() += sum;
        }
        let mut merged: Vec<_> = by_frames.into_iter().collect();
        merged.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        merged
    }
}

impl std::ops::Index<ShownFrameId> for ShownFrames<'_> {
    type Output = ShownFrame;

    fn index(&self, id: ShownFrameId) -> &ShownFrame {
        &self.frames[id.0 as usize]
    }
}
