//! Stacks and their ids, and the messages that carry them to user space.

use bytemuck::{Pod, Zeroable};

use crate::arch::Cursor;
use crate::frame::Frame;
use crate::mix;
use crate::reason::Reason;

/// The kernel's own limit, unless `kernel.perf_event_max_stack` was raised.
pub const MAX_KERNEL_FRAMES: usize = 127;
/// This leaves room for more than 1,024 user frames.
pub const MAX_NATIVE_FRAMES: usize = 1152;
/// A stack with script frames may be deeper: an interpreter can take six native frames for a call.
pub const MAX_FRAMES: usize = 8192;
/// The script frames come first, and must leave room for the native ones.
const MAX_SCRIPT_FRAMES: usize = MAX_FRAMES / 2;

/// The hash of a stack's frames; or a token for a walk that user space finishes; or a bare
/// [`Reason`] where there are no frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct StackId(pub u64);

impl StackId {
    const TOKEN: u64 = 1 << 63;
    const HASH: u64 = 1 << 62;

    #[inline(always)]
    pub const fn token(scratch_space: u32, serial: u64) -> Self {
        Self(Self::TOKEN | (scratch_space as u64) << 46 | serial & ((1 << 46) - 1))
    }

    /// Tells apart the scratch spaces that tokens came from. Each sends one miss at a time.
    pub const fn sender(self) -> u64 {
        self.0 >> 46
    }

    #[inline(always)]
    pub const fn without_frames(reason: Reason) -> Self {
        Self(reason as u64)
    }

    pub const fn is_token(self) -> bool {
        self.0 & Self::TOKEN != 0
    }

    pub fn reason(self) -> Option<Reason> {
        Reason::from_code(self.0)
    }
}

/// A stack lists its kernel frames, its script frames and then its native frames, each innermost
/// first; sites are among the native frames. Only the frames in use are sent.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Stack {
    hash: u64,
    /// An address in the native frame that [`Frame::ANCHOR`] is still to follow, or 0.
    anchor: u64,
    depth: u32,
    /// How far it may grow beyond [`MAX_NATIVE_FRAMES`].
    extra_room: u16,
    /// Each is a [`Reason`], or 0 if those frames are whole.
    truncation: u8,
    script_truncation: u8,
    pub frames: [Frame; MAX_FRAMES],
}

impl Stack {
    #[inline(always)]
    pub fn clear(&mut self) {
        (self.hash, self.anchor, self.depth, self.extra_room) = (0, 0, 0, 0);
        (self.truncation, self.script_truncation) = (0, 0);
    }

    /// Returns false if the stack is full.
    #[inline(always)]
    pub fn push(&mut self, frame: Frame) -> bool {
        if !self.has_room() {
            return false;
        }
        // Read anew: older verifiers lose track of a check that is far from its use.
        let depth = *core::hint::black_box(&self.depth);
        let Some(slot) = self.frames.get_mut(depth as usize) else { return false };
        *slot = frame;
        self.depth += 1;
        self.hash = mix(self.hash, frame.0);
        true
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.depth() < MAX_NATIVE_FRAMES + usize::from(self.extra_room)
    }

    #[inline(always)]
    pub fn begin_scripts(&mut self) {
        self.extra_room = (MAX_SCRIPT_FRAMES - MAX_NATIVE_FRAMES) as u16;
    }

    #[inline(always)]
    pub fn end_scripts(&mut self) {
        self.extra_room = (MAX_FRAMES - MAX_NATIVE_FRAMES) as u16;
    }

    /// Whether a runtime has had its turn, even if it found no frames.
    pub fn has_read_scripts(&self) -> bool {
        self.extra_room != 0
    }

    /// `address` is on the native stack, in the frame that runs the innermost script frames.
    #[inline(always)]
    pub fn set_anchor(&mut self, address: u64) {
        self.anchor = address;
    }

    #[inline(always)]
    pub fn awaits_anchor(&self) -> bool {
        self.anchor != 0
    }

    /// The native frame that was pushed last ends below `sp`.
    #[inline(always)]
    pub(crate) fn note_frame_end(&mut self, sp: u64) {
        if self.anchor.wrapping_sub(1) < sp {
            self.anchor = 0;
            self.push(Frame::ANCHOR);
        }
    }

    #[inline(always)]
    pub fn truncate_scripts(&mut self, reason: Reason) {
        self.script_truncation = reason as u8;
    }

    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.depth as usize
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames[..self.depth().min(MAX_FRAMES)]
    }

    #[inline(always)]
    pub fn truncate(&mut self, reason: Reason) {
        self.truncation = reason as u8;
    }

    /// Removes the mark, if it is for `reason`.
    #[inline(always)]
    pub fn take_back(&mut self, reason: Reason) -> bool {
        let is_marked = self.truncation == reason as u8;
        if is_marked {
            self.truncation = 0;
        }
        is_marked
    }

    pub fn truncation(&self) -> Option<Reason> {
        [self.truncation, self.script_truncation]
            .into_iter()
            .find_map(|code| Reason::from_code(code.into()))
    }

    #[inline(always)]
    pub fn id(&self) -> StackId {
        let flaws = u64::from(self.truncation) << 8 | u64::from(self.script_truncation);
        StackId(mix(self.hash, flaws) >> 2 | StackId::HASH)
    }
}

/// One program in one process: what tells it from an earlier holder of its pid, or its pre-exec self.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ProgramId {
    /// A hash of the pid, the start time and the exec count. It is always odd.
    pub key: u64,
    pub pid: u32,
    pub tid: u32,
    /// When the process started, on the monotonic clock.
    pub started_ns: u64,
    /// As in `/proc/PID/stat`, which shows whether `/proc/PID/maps` is still this program's.
    pub start_stack: u64,
    pub end_code: u64,
    /// The size of its executable mappings.
    pub code_pages: u64,
}

impl ProgramId {
    /// The key of its runtime's description, which its forks share. No program has the same key.
    #[inline(always)]
    pub fn runtime_key(&self) -> u64 {
        mix(mix(0, self.start_stack), self.end_code) & !1 | 2
    }
}

/// A walk that the kernel could not finish, for user space to go on with.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Miss {
    /// Always 0, which tells it from a [`StackPage`].
    pub zero: u64,
    pub token: StackId,
    pub time_ns: u64,
    pub program: ProgramId,
    pub thread_pointer: u64,
    /// The kernel's thread id, which keys the thread table.
    pub global_tid: u32,
    /// The [`Reason`] to give if the walk runs off the copy's end.
    pub copy_end: u32,
    pub cursor: Cursor,
    pub stack: Stack,
}

/// A page of the stack copy. A [`Miss`] follows its pages on the ring.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StackPage {
    pub token: StackId,
    pub address: u64,
    pub bytes: [u8; COPIED_PAGE_BYTES as usize],
}

/// A stack is copied in pieces of this size. No CPU has smaller pages, so each is mapped whole or
/// not at all.
pub const COPIED_PAGE_BYTES: u64 = 4096;
/// The most stack that one miss copies: 512 KiB.
pub const MAX_COPIED_PAGES: u32 = 128;
