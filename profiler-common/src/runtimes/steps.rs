//! Walks through the code that a runtime generates, whose frames are on the native stack.
//!
//! Each such runtime has one [`Steps`]. The kernel runs it at a sample, and user space runs it to
//! finish a miss. A frame becomes a [`Site`], which user space names at its first sighting.

use bytemuck::{Pod, Zeroable};

use super::{Heap, RuntimeId, Workspace, hotspot, v8};
use crate::arch::Cursor;
use crate::frame::{Frame, ScriptId};
use crate::mix;
use crate::reason::Reason;
use crate::stack::{MAX_FRAMES, ProgramId, Stack};
use crate::walk::{Code, Memory, Progress};

/// A walk gives up after this many steps. Finding the code at an address takes steps of its own.
pub const MOST_STEPS: u32 = 4 * MAX_FRAMES as u32;

/// A place in a script program: a function, or several that were inlined into one another.
///
/// It says only where to read the names. A runtime reuses its memory, so whoever reads them must
/// find the same `identity` there.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// Always [`Self::TAG`].
    pub tag: u64,
    pub id: ScriptId,
    pub time_ns: u64,
    pub program: ProgramId,
    /// What these five mean is up to the runtime.
    pub kind: u64,
    /// The address of the method, the function or the compiled code.
    pub subject: u64,
    /// A number that changes when another takes the subject's address.
    pub identity: u64,
    /// The address of the machine instruction, or 0 for the subject as a whole.
    pub pc: u64,
    pub detail: u64,
}

impl Site {
    pub const TAG: u64 = 3;

    #[inline(always)]
    pub(super) fn set(&mut self, kind: u64, subject: u64, identity: u64) {
        (self.kind, self.subject, self.identity) = (kind, subject, identity);
        (self.pc, self.detail) = (0, 0);
    }

    /// Adds the site to the stack, or marks the stack if it will have no name.
    #[inline(never)]
    pub(super) fn push(&mut self, stack: &mut Stack, target: &mut impl Target) -> bool {
        let words = [self.kind, self.subject, self.identity, self.pc, self.detail];
        self.id = ScriptId::of_site(words.into_iter().fold(self.program.key, mix));
        if !target.announce(self) {
            stack.truncate_scripts(Reason::ScriptFramesUnread);
            return true;
        }
        stack.push(Frame::script(self.id, 0, false))
    }
}

/// The walked thread, its process, and the way to whoever names its sites.
pub trait Target: Code + Memory + Heap {
    /// The native frame at an address, without its rule; or [`Frame::NONE`].
    fn frame_at(&mut self, address: u64) -> Frame;

    /// Has the site named, unless it was lately. Returns false if it will have no name.
    fn announce(&mut self, site: &mut Site) -> bool;

    /// Whether the stack is a copy, whose pointers into the heap may have gone stale.
    fn is_copy(&self) -> bool;
}

pub trait Steps {
    fn start(workspace: &mut Workspace);

    /// Does a bounded part of the walk. Returns `None` if the cursor is in native code.
    fn step(
        workspace: &mut Workspace,
        cursor: &mut Cursor,
        stack: &mut Stack,
        target: &mut impl Target,
    ) -> Option<Progress>;
}

/// Takes a step of either kind.
#[inline(always)]
pub fn advance<S: Steps>(
    workspace: &mut Workspace,
    cursor: &mut Cursor,
    stack: &mut Stack,
    target: &mut impl Target,
) -> Progress {
    match S::step(workspace, cursor, stack, target) {
        Some(progress) => progress,
        None => cursor.advance(stack, target),
    }
}

/// Walks to the end, as user space does.
pub fn finish(
    workspace: &mut Workspace,
    cursor: &mut Cursor,
    stack: &mut Stack,
    target: &mut impl Target,
) {
    let walk = match workspace.description.runtime {
        id if id == RuntimeId::HotSpot as u64 => finish_with::<hotspot::HotSpot, _>,
        _ => finish_with::<v8::V8, _>,
    };
    walk(workspace, cursor, stack, target);
}

fn finish_with<S: Steps, T: Target>(
    workspace: &mut Workspace,
    cursor: &mut Cursor,
    stack: &mut Stack,
    target: &mut T,
) {
    S::start(workspace);
    stack.end_scripts();
    let mut steps = (0..MOST_STEPS).map(|_| advance::<S>(workspace, cursor, stack, target));
    if steps.all(|progress| progress == Progress::More) {
        stack.truncate(Reason::CorruptStack);
    }
}

/// Ends the walk.
#[inline(always)]
pub(super) fn stop(stack: &mut Stack, reason: Reason) -> Progress {
    stack.truncate(reason);
    Progress::Done
}
