//! The call tree of the flame view, and the user's place in it.

use ratatui::crossterm::event::KeyCode;

use crate::profile::{FrameKind, Profile, ShownFrame, ShownFrameId, ShownFrames, Tally};

type Stack = (Box<[ShownFrameId]>, Tally);

pub struct Flame {
    frames: Vec<ShownFrame>,
    /// The stacks are sorted, so that those under one frame are neighbours.
    stacks: Vec<Stack>,
}

/// The stacks that share their first `depth` frames.
#[derive(Clone, Copy)]
pub struct Branch<'a> {
    frames: &'a [ShownFrame],
    stacks: &'a [Stack],
    pub depth: usize,
    pub tally: Tally,
}

impl Flame {
    pub fn new(profile: &Profile) -> Self {
        let frames = ShownFrames::new(profile);
        Self { stacks: frames.merged(|sample| sample.tally), frames: frames.all().to_vec() }
    }

    /// The branches from the root down `path`, as far as it exists.
    pub fn follow(&self, path: &[ShownFrame]) -> Vec<Branch<'_>> {
        let mut branches = vec![Branch::new(&self.frames, &self.stacks, 0)];
        for frame in path {
            let parent = branches[branches.len() - 1];
            let Some(child) = parent.children().find(|it| it.frame() == Some(frame)) else { break };
            branches.push(child);
        }
        branches
    }
}

impl<'a> Branch<'a> {
    fn new(frames: &'a [ShownFrame], stacks: &'a [Stack], depth: usize) -> Self {
        Self { frames, stacks, depth, tally: stacks.iter().map(|(_, tally)| *tally).sum() }
    }

    /// The frame that this branch ends in, or `None` for the root.
    pub fn frame(&self) -> Option<&'a ShownFrame> {
        let index = self.depth.checked_sub(1)?;
        Some(&self.frames[self.stacks.first()?.0[index].0 as usize])
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let Self { frames, stacks, depth, .. } = self;
        (stacks.chunk_by(move |a, b| a.0.get(depth) == b.0.get(depth)))
            .filter(move |stacks| stacks[0].0.len() > depth)
            .map(move |stacks| Self::new(frames, stacks, depth + 1))
    }

    /// The part whose stacks end in a wait.
    pub fn off_cpu(&self) -> Tally {
        let is_wait =
            |id: &ShownFrameId| self.frames[id.0 as usize].kind.is_some_and(FrameKind::ends_wait);
        let waits = self.stacks.iter().filter(|(frames, _)| frames.last().is_some_and(is_wait));
        waits.map(|(_, tally)| *tally).sum()
    }

    pub fn is(&self, other: &Self) -> bool {
        self.depth == other.depth && std::ptr::eq(self.stacks, other.stacks)
    }
}

/// The user's place in the flame view. It holds frames, since ids change with each snapshot.
#[derive(Default)]
pub struct FlameCursor {
    pub selected: Vec<ShownFrame>,
    /// How much of `selected` leads to the frame that fills the width.
    pub zoom: usize,
    /// The depth of the top row.
    pub scroll: usize,
}

impl FlameCursor {
    pub fn press(&mut self, key: KeyCode, flame: &Flame) {
        let branches = flame.follow(&self.selected);
        let branch = branches[branches.len() - 1];
        self.selected.truncate(branch.depth);
        match key {
            KeyCode::Up => drop(self.selected.pop()),
            KeyCode::Down => {
                let widest = branch.children().max_by_key(|child| child.tally.weight);
                self.selected.extend(widest.and_then(|child| child.frame().cloned()));
            }
            KeyCode::Left | KeyCode::Right if branch.depth > self.zoom => {
                let mut siblings: Vec<_> = branches[branch.depth - 1].children().collect();
                if key == KeyCode::Left {
                    siblings.reverse();
                }
                let next = siblings.iter().skip_while(|sibling| !sibling.is(&branch)).nth(1);
                if let Some(frame) = next.and_then(Branch::frame) {
                    self.selected[branch.depth - 1] = frame.clone();
                }
            }
            KeyCode::Enter => self.zoom = branch.depth,
            KeyCode::Home => self.selected.clear(),
            _ => {}
        }
        self.zoom = self.zoom.min(self.selected.len());
    }
}
