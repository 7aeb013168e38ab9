//! Chooses between a stack's script frames and its native frames, as `--frames` says.

use std::borrow::Cow;

use super::{Copier, FrameKind, Location, LocationId, Profile, ProfileBuilder, Sample};

/// The marker that stands for all the code of a stack that has no script frame.
pub const NATIVE_CODE: &str = "[native code]";

/// Which frames of code are shown. Every view keeps every sample, marker and wait state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrameView {
    /// In a stack with a script frame, the interpreter's own code is left out.
    #[default]
    Mixed,
    Script,
    Native,
    All,
}

/// What a location is, as far as a view cares.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Script,
    Interpreter,
    OtherNative,
    NotCode,
    /// The interpreter's own code, in a waker's stack that has script frames.
    WakerInterpreter,
}

impl FrameView {
    fn keeps(self, role: Role, stack_has_script: bool) -> bool {
        match self {
            Self::Mixed if role == Role::WakerInterpreter => false,
            Self::Mixed => role != Role::Interpreter || !stack_has_script,
            Self::Script => matches!(role, Role::Script | Role::NotCode),
            Self::Native => role != Role::Script,
            Self::All => true,
        }
    }
}

impl Profile {
    pub fn has_script_frames(&self) -> bool {
        self.functions.iter().any(|function| function.kind == FrameKind::Script)
    }

    /// The same samples, with only the frames that `view` shows.
    pub fn view(&self, view: FrameView) -> Cow<'_, Self> {
        self.changed_by(view).map_or(Cow::Borrowed(self), Cow::Owned)
    }

    /// As [`Self::view`], but returns `None` in place of a profile that stays as it is.
    pub fn changed_by(&self, view: FrameView) -> Option<Self> {
        let changes = match view {
            FrameView::Mixed => {
                self.has_script_frames()
                    || self.locations.iter().any(|it| it.is_interpreter && self.is_waker(it))
            }
            FrameView::Native => self.has_script_frames(),
            FrameView::Script => true,
            FrameView::All => false,
        };
        changes.then(|| self.copy_through(view))
    }

    /// The same samples, with each stack ending at its `[woken by COMM]`, or `None` if all do.
    pub fn without_waker_frames(&self) -> Option<Self> {
        let mut cut = self.has_waker_frames().then(|| self.clone())?;
        for stack in &mut cut.stacks {
            *stack = stack.iter().copied().filter(|&id| !self.is_waker(&self[id])).collect();
        }
        Some(cut.copy_through(FrameView::All))
    }

    pub fn has_waker_frames(&self) -> bool {
        self.functions.iter().any(|function| function.kind == FrameKind::Waker)
    }

    fn copy_through(&self, view: FrameView) -> Self {
        let stacks = StackCopier {
            view,
            roles: self.locations.iter().map(|location| self.role_of(location)).collect(),
            starts_with_comm: self.starts_with_comm(),
        };
        self.with_stacks(|stack, copier| stacks.copy(stack, copier))
    }

    /// In folded text, a stack's first frame names its process, so no view may drop it.
    pub(super) fn starts_with_comm(&self) -> bool {
        self.binaries.is_empty() && self.threads.iter().all(|thread| thread.comm.is_empty())
    }

    /// The same samples, each with the frames that `copy` makes of its stack.
    pub(super) fn with_stacks(
        &self,
        copy: impl Fn(&[LocationId], &mut Copier<'_>) -> Vec<LocationId>,
    ) -> Self {
        let mut builder = ProfileBuilder::default();
        let threads: Vec<_> = self.threads.iter().map(|it| builder.thread(it.clone())).collect();
        let slices: Vec<_> = self.slices.iter().map(|&slice| builder.slice(slice)).collect();
        let mut copier = Copier::new(self, &mut builder);
        let mut copies = vec![None; self.stacks.len()];
        for &Sample { stack, thread, slice, tally } in &self.samples {
            let stack = *copies[stack.0 as usize].get_or_insert_with(|| {
                let frames = copy(&self[stack], &mut copier);
                copier.to.stack(&frames)
            });
            let (thread, slice) = (threads[thread.0 as usize], slices[slice.0 as usize]);
            copier.to.add(Sample { stack, thread, slice, tally });
        }
        builder.finish(self.meta.clone(), self.accounting.clone())
    }

    fn role_of(&self, location: &Location) -> Role {
        match location.lines.first().map(|line| self[line.function].kind) {
            Some(FrameKind::Script) => Role::Script,
            Some(FrameKind::Waker) if location.is_interpreter => Role::WakerInterpreter,
            Some(kind) if !kind.is_code() => Role::NotCode,
            _ if location.is_interpreter => Role::Interpreter,
            _ => Role::OtherNative,
        }
    }
}

struct StackCopier {
    view: FrameView,
    /// The role of each location of the profile that is copied.
    roles: Vec<Role>,
    starts_with_comm: bool,
}

impl StackCopier {
    fn copy(&self, stack: &[LocationId], copier: &mut Copier<'_>) -> Vec<LocationId> {
        let role = |id: LocationId| self.roles[id.0 as usize];
        let has_script = stack.iter().any(|&id| role(id) == Role::Script);
        let mut needs_marker = !has_script;
        let mut kept = Vec::with_capacity(stack.len());
        for (depth, &id) in stack.iter().enumerate() {
            let is_comm = self.starts_with_comm && depth == 0 && role(id) != Role::Script;
            if is_comm || self.view.keeps(role(id), has_script) {
                kept.push(copier.location(id));
            } else if role(id) != Role::WakerInterpreter && std::mem::take(&mut needs_marker) {
                kept.push(copier.to.bare_location(NATIVE_CODE, FrameKind::Marker));
            }
        }
        if kept.is_empty() {
            kept.push(copier.to.bare_location("[unknown]", FrameKind::User));
        }
        kept
    }
}
