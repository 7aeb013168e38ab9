//! Reads script frames. Nothing that is read is trusted.
//!
//! A runtime that keeps its frames beside the native stack has a [`Chain`]. The kernel runs it at a
//! sample, and user space runs it on a thread that is blocked. For the others, see [`steps`].

mod functions;
mod generated;
pub mod hotspot;
pub mod perl;
pub mod php;
pub mod python;
mod report;
pub mod ruby;
mod search;
pub mod steps;
pub mod v8;
mod window;

use core::ops::Range;

use bytemuck::{Contiguous, Pod, Zeroable};

pub use generated::GeneratedCode;
pub use report::{FunctionReport, LineTablePiece, Text};

use crate::arch::{Activation, Cursor};
use crate::frame::ScriptId;
use crate::reason::Reason;
use crate::stack::Stack;

/// A walk gives up after this many steps. A frame can take several, and so can finding a thread's
/// state: one for each other thread.
pub const MOST_STEPS: u32 = 1 << 15;

/// It is also the index of the runtime's program in the kernel's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum RuntimeId {
    CPython = 1,
    HotSpot,
    V8,
    Ruby,
    Php,
    Perl,
}

/// Where a runtime is in one address space, and how its structures are laid out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Description {
    /// A [`RuntimeId`].
    pub runtime: u64,
    /// What these mean is up to that runtime.
    pub words: [u64; 15],
}

impl Description {
    #[inline(always)]
    fn of<Instance: Pod>(&self) -> &Instance {
        bytemuck::cast_ref(&self.words)
    }
}

/// What a walk starts from, and its working memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Workspace {
    pub description: Description,
    pub thread_pointer: u64,
    /// Where the native walk starts.
    pub native: Cursor,
    /// Nonzero if frames are to have positions.
    pub wants_lines: u64,
    /// Whoever starts the walk fills in its `program`.
    pub report: FunctionReport,
    /// The same goes for this one's.
    pub site: steps::Site,
    steps_left: u64,
    python: python::Cursor,
    ruby: ruby::Cursor,
    php: php::Cursor,
    perl: perl::Cursor,
    /// These serve whichever of the last three is walking.
    frames: window::Window,
    search: search::Search,
    functions: functions::Functions,
    activation: Activation,
    hotspot: hotspot::Search,
    v8: v8::Recent,
}

/// The memory of the walked process.
pub trait Heap {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool;
}

/// The walked process, and the way to whoever names its functions.
pub trait Process: Heap {
    /// Whether the function has been reported lately.
    fn is_reported(&mut self, function: ScriptId) -> bool;

    /// Passes on a function, and the line table at those addresses. Returns false if it could not.
    fn report(&mut self, function: &mut FunctionReport, line_table: &Range<u64>) -> bool;
}

pub trait Chain {
    /// Returns false if the thread can have no script frames.
    fn start(workspace: &mut Workspace, process: &mut impl Process) -> bool;

    /// Does a bounded part of the walk, which may push a frame. Returns whether there is more.
    fn step(
        workspace: &mut Workspace,
        stack: &mut Stack,
        process: &mut impl Process,
    ) -> Result<bool, Reason>;
}

/// Returns false if the thread can have no script frames.
#[inline(always)]
pub fn start<C: Chain>(workspace: &mut Workspace, process: &mut impl Process) -> bool {
    workspace.steps_left = MOST_STEPS.into();
    workspace.frames.clear();
    C::start(workspace, process)
}

/// Takes a step, and marks the stack if that fails. Returns whether there is more.
#[inline(always)]
pub fn advance<C: Chain>(
    workspace: &mut Workspace,
    stack: &mut Stack,
    process: &mut impl Process,
) -> bool {
    workspace.steps_left = workspace.steps_left.saturating_sub(1);
    if workspace.steps_left == 0 {
        stack.truncate_scripts(Reason::TooDeep);
        return false;
    }
    C::step(workspace, stack, process).unwrap_or_else(|reason| {
        stack.truncate_scripts(reason);
        false
    })
}

/// The start of a structure whose layout is known only at run time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(transparent)]
struct Fields<const WORDS: usize = 32>([u64; WORDS]);

impl<const WORDS: usize> Fields<WORDS> {
    #[inline(always)]
    fn read(&mut self, process: &mut impl Heap, address: u64, bytes: u64) -> Result<(), Reason> {
        let is_read = process.read(address, prefix(&mut self.0, bytes));
        is_read.then_some(()).ok_or(Reason::CorruptScriptFrames)
    }

    /// The bits from the byte at `offset` to the end of its word.
    #[inline(always)]
    fn at(&self, offset: u16) -> u64 {
        self.0[usize::from(offset / 8) % WORDS] >> (offset % 8 * 8)
    }
}

/// The first `bytes` of `words`, bounded by a mask that the verifier can see.
#[inline(always)]
fn prefix<const WORDS: usize>(words: &mut [u64; WORDS], bytes: u64) -> &mut [u8] {
    let length = core::hint::black_box(bytes as usize) % (WORDS * 8);
    bytemuck::cast_slice_mut(words).get_mut(..length).unwrap_or_default()
}

#[inline(always)]
fn read_word(process: &mut impl Heap, address: u64, offset: u16) -> Option<u64> {
    let mut bytes = 0u64;
    let address = address.wrapping_add(offset.into());
    process.read(address, bytemuck::bytes_of_mut(&mut bytes)).then_some(bytes)
}

/// As [`read_word`], with 0 for a word that is out of reach. No read at such a "pointer" succeeds,
/// so a path of pointers needs checking only at its end.
#[inline(never)]
fn follow(process: &mut impl Heap, address: u64, offset: u16) -> u64 {
    read_word(process, address, offset).unwrap_or(0)
}
