//! Keeps the user half or the kernel half of each stack, as a recording with `--stacks` does.

use super::{Copier, FrameKind, Location, LocationId, Profile};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    User,
    Kernel,
}

impl Profile {
    /// The same samples. A stack with no such half stays, as `[kernel]` or `[user]`.
    pub fn half(&self, kept: Half) -> Self {
        let halves: Vec<_> = self.locations.iter().map(|it| self.half_of(it)).collect();
        let root_frames = usize::from(self.starts_with_comm());
        self.with_stacks(|stack: &[LocationId], copier: &mut Copier<'_>| {
            let (root, rest) = stack.split_at(root_frames.min(stack.len()));
            let half = |id: &LocationId| halves[id.0 as usize];
            let is_kept = |id: &&LocationId| half(id).is_none_or(|half| half == kept);
            let mut frames = Vec::from_iter(
                root.iter().chain(rest.iter().filter(is_kept)).map(|&id| copier.location(id)),
            );
            let mut own =
                rest.iter().filter(|&&id| !self.is_waker(&self[id])).filter_map(half).peekable();
            if own.peek().is_some() && own.all(|half| half != kept) {
                let other = if kept == Half::User { "[kernel]" } else { "[user]" };
                frames.insert(root.len(), copier.to.bare_location(other, FrameKind::Marker));
            }
            frames
        })
    }

    /// Whether the location is the kernel's code, named or not.
    pub fn is_in_kernel(&self, location: &Location) -> bool {
        location.binary.is_some_and(|binary| self[binary].path.starts_with("[kernel"))
            || location.lines.first().is_some_and(|it| self[it.function].kind == FrameKind::Kernel)
    }

    /// Wait states and the markers of lost samples are in neither half.
    fn half_of(&self, location: &Location) -> Option<Half> {
        let function = &self[location.lines.first()?.function];
        match function.kind {
            FrameKind::Wait => None,
            FrameKind::Marker if function.name.starts_with("[lost") => None,
            FrameKind::Marker if function.name == "[kernel]" => Some(Half::Kernel),
            _ if self.is_in_kernel(location) => Some(Half::Kernel),
            _ => Some(Half::User),
        }
    }
}
