//! V8's frames. A JavaScript frame holds its function; any other holds a small number for its type.

use bytemuck::{Pod, Zeroable};

use super::steps::{Steps, Target, stop};
use super::{Fields, Heap, Workspace, follow};
use crate::arch::{Activation, Cursor, register_value, stack_word, v8 as frames};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::stack::Stack;
use crate::walk::{Memory, Progress};

/// The kinds of site. Where the subject is a `SharedFunctionInfo`, the detail is the code at the pc.
/// With no pc, it is the bytecode offset if lines are wanted.
pub mod kind {
    pub const FUNCTION: u64 = 1;
    /// A guess at the function of a frame that is not built. It counts only if the code agrees.
    pub const GUESS: u64 = 2;
    /// The same, from a copy of the stack. If the code does not agree, a frame is missing. With
    /// no pc, the detail is the frame's bytecode.
    pub const STALE: u64 = 3;
    /// The identity is the frame's type.
    pub const TYPED: u64 = 4;
    /// A frame with no function. It counts only if the code at the pc is a regular expression's.
    pub const CODE: u64 = 5;
}

/// The low bit of a pointer to an object.
pub const TAG: u64 = 1;
/// A frame's marker is twice its type.
const MARKERS: u64 = 256;
/// A frame's slots, in bytes below its frame pointer.
const CONTEXT_OR_MARKER: u64 = 8;
const FUNCTION: u64 = 16;
const BYTECODE: u64 = 32;
const BYTECODE_OFFSET: u64 = 40;
/// An offset counts from the header of its bytecode. A handler may use the register for other things.
const LIKELY_OFFSETS: core::ops::Range<u64> = 53..1 << 24;

/// How far an interrupted frame has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Built,
    /// The frame pointer is set, but the slots under it are not.
    Begun,
    NotBegun,
    TakenDown,
}

/// V8 in one process. These are the words of its [`super::Description`].
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// The first frame in the built-in code of the executable, and the one after the last.
    pub builtins: [u64; 2],
    /// Nonzero if the process has a perf map, which is to name its code as it always has.
    pub keeps_native_frames: u64,
    pub layout: Layout,
    unused: [u64; 10],
}

/// Offsets from an object's tagged address.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub function_shared: u16,
    /// These three count from the untagged address, as does the size that covers them.
    pub shared_code: u16,
    pub shared_script: u16,
    pub shared_literal_id: u16,
    pub shared_bytes: u16,
    pub script_id: u16,
    pub unused: [u16; 2],
}

impl Instance {
    pub fn new(builtins: [u64; 2], keeps_native_frames: bool, layout: Layout) -> Self {
        Self { builtins, keeps_native_frames: keeps_native_frames.into(), layout, unused: [0; 10] }
    }

    #[inline(always)]
    fn of(words: &[u64; 15]) -> &Self {
        bytemuck::cast_ref(words)
    }

    #[inline(always)]
    fn is_builtin(&self, frame: Frame) -> bool {
        (self.builtins[0]..self.builtins[1]).contains(&frame.0)
    }
}

/// What a walk has read last. None of it can change during a sample.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Recent {
    function: u64,
    shared: u64,
    /// The ids of the script and of the function within it, which outlast a move by the collector.
    identity: u64,
    script: u64,
    script_id: u64,
    /// The native frame at the cursor.
    frame: Frame,
    dispatch: Dispatch,
    fields: Fields<16>,
}

impl Recent {
    /// The identity of the `SharedFunctionInfo` at a tagged address, or 0 if it is out of reach.
    #[inline(always)]
    fn identify(&mut self, layout: &Layout, shared: u64, heap: &mut impl Heap) -> u64 {
        let bytes = layout.shared_bytes.into();
        if shared & TAG == 0 || self.fields.read(heap, shared - TAG, bytes).is_err() {
            return 0;
        }
        let script = self.fields.at(layout.shared_script);
        if script != self.script {
            (self.script, self.script_id) = (script, follow(heap, script, layout.script_id));
        }
        let literal_id = u64::from(self.fields.at(layout.shared_literal_id) as u32);
        self.script_id & !u64::from(u32::MAX) | literal_id << 1 & u64::from(u32::MAX) | 1
    }
}

impl Layout {
    /// As a site has it.
    pub fn identity_of(&self, shared: u64, heap: &mut impl Heap) -> u64 {
        Recent::zeroed().identify(self, shared, heap)
    }
}

/// The interpreter's registers. A frame's own record of its offset is written only before a call.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Dispatch {
    bytecode: u64,
    offset: u64,
}

impl Dispatch {
    #[inline(always)]
    fn take(&mut self, cursor: &Cursor, memory: &mut impl Memory) {
        self.bytecode = register_value(cursor, frames::BYTECODE_REGISTER, memory);
        self.offset = register_value(cursor, frames::OFFSET_REGISTER, memory);
    }

    #[inline(always)]
    fn forget(&mut self) {
        self.bytecode = 0;
    }

    /// How far from the address of its `bytecode` an interpreted frame is.
    #[inline(always)]
    fn offset(&self, frame: &Activation, memory: &mut impl Memory, bytecode: u64) -> u64 {
        if self.bytecode == bytecode && LIKELY_OFFSETS.contains(&self.offset) {
            return self.offset;
        }
        stack_word(memory, frame.fp.wrapping_sub(BYTECODE_OFFSET)) >> 32
    }
}

pub struct V8;

impl Steps for V8 {
    #[inline(always)]
    fn start(workspace: &mut Workspace) {
        let recent = &mut workspace.v8;
        (recent.function, recent.identity, recent.script, recent.script_id) = (0, 0, 0, 0);
        recent.dispatch.forget();
    }

    #[inline(always)]
    fn step(
        workspace: &mut Workspace,
        cursor: &mut Cursor,
        stack: &mut Stack,
        target: &mut impl Target,
    ) -> Option<Progress> {
        let instance = Instance::of(&workspace.description.words);
        let frame = target.frame_at(cursor.pc);
        if instance.keeps_native_frames != 0
            || !(instance.is_builtin(frame) || frame.code().is_anonymous())
        {
            return None;
        }
        if instance.is_builtin(frame) && !stack.push(frame) {
            return Some(stop(stack, Reason::TooDeep));
        }
        (workspace.v8.frame, workspace.site.kind) = (frame, 0);
        workspace.activation.load(cursor, target);
        workspace.activation.ends_at_frame_pointer();
        if !workspace.activation.is_interrupted() || interrupted(workspace, cursor, target) {
            built(workspace, target);
        }
        if workspace.site.kind != 0 && !workspace.site.push(stack, target) {
            return Some(stop(stack, Reason::TooDeep));
        }
        Some(match workspace.activation.leave(cursor, target) {
            Some(reason) => stop(stack, reason),
            None => Progress::More,
        })
    }
}

/// Returns whether the frame is built.
#[inline(never)]
fn interrupted(workspace: &mut Workspace, cursor: &Cursor, target: &mut impl Target) -> bool {
    let Workspace { description, activation, v8: recent, .. } = workspace;
    let instance = Instance::of(&description.words);
    let caller = target.frame_at(activation.link);
    let has_return_address = instance.is_builtin(caller) || caller.code().is_anonymous();
    // Many built-ins have no frame. One that has a typed frame is told by its marker.
    let marker = stack_word(target, activation.fp.wrapping_sub(CONTEXT_OR_MARKER));
    let may_be_frameless = instance.is_builtin(recent.frame) && marker >= MARKERS;
    let state = frames::interrupted(activation, target, has_return_address, may_be_frameless)
        .unwrap_or_else(|| {
            activation.ends_at_frame_pointer();
            if activation.sp > activation.fp.wrapping_sub(FUNCTION) {
                State::Begun
            } else {
                State::Built
            }
        });
    recent.dispatch.take(cursor, target);
    if state != State::Built && recent.frame.code().is_anonymous() {
        let function = match state {
            State::TakenDown => {
                stack_word(target, activation.sp.wrapping_sub(frames::POPPED_BYTES + FUNCTION))
            }
            _ => register_value(cursor, frames::FUNCTION_REGISTER, target),
        };
        describe_function(workspace, function, kind::GUESS, target);
    }
    state == State::Built
}

#[inline(never)]
fn built(workspace: &mut Workspace, target: &mut impl Target) {
    let (fp, is_jit) = (workspace.activation.fp, workspace.v8.frame.code().is_anonymous());
    let marker = stack_word(target, fp.wrapping_sub(CONTEXT_OR_MARKER));
    if marker < MARKERS {
        if is_jit {
            workspace.site.set(kind::TYPED, 0, marker / 2);
        }
        return;
    }
    let function = stack_word(target, fp.wrapping_sub(FUNCTION));
    describe_function(workspace, function, kind::FUNCTION, target);
    let Workspace { description, activation, v8: recent, site, wants_lines, .. } = workspace;
    if site.kind == 0 {
        // The collector has moved the function and freed its page, or that page is swapped out.
        let is_out_of_reach = function & TAG != 0 && !activation.is_interrupted();
        if is_jit || is_out_of_reach {
            site.set(if is_out_of_reach { kind::STALE } else { kind::CODE }, 0, 0);
        }
        if is_jit {
            (site.pc, site.detail) = (activation.pc, follow(target, activation.pc, 0));
        }
        return;
    }
    let bytecode = stack_word(target, fp.wrapping_sub(BYTECODE));
    let is_interpreted =
        bytecode == recent.fields.at(Instance::of(&description.words).layout.shared_code);
    if is_interpreted && !is_jit && *wants_lines != 0 {
        site.detail = recent.dispatch.offset(activation, target, bytecode);
    }
    recent.dispatch.forget();
    if target.is_copy() && !is_interpreted {
        (site.kind, site.detail) = (kind::STALE, if is_jit { site.detail } else { bytecode });
    }
}

/// Makes the site that of a `JSFunction`, if that can be read.
#[inline(never)]
fn describe_function(workspace: &mut Workspace, function: u64, kind: u64, heap: &mut impl Heap) {
    let Workspace { description, activation, v8: recent, site, .. } = workspace;
    let layout = &Instance::of(&description.words).layout;
    if function & TAG == 0 {
        return;
    }
    if function != recent.function {
        (recent.function, recent.shared) =
            (function, follow(heap, function, layout.function_shared));
        recent.identity = recent.identify(layout, recent.shared, heap);
    }
    if recent.identity != 0 {
        site.set(kind, recent.shared, recent.identity);
        if recent.frame.code().is_anonymous() {
            (site.pc, site.detail) = (activation.pc, follow(heap, activation.pc, 0));
        }
    }
}
