//! Gives an id to a function that has a scope, a name and a file, and reports them at its first
//! sighting.
//!
//! The id is a hash of those texts. Reading them takes a dozen reads, so a runtime can have an id
//! remembered under a key that is cheaper to get, provided that no other function ever has that key.

use bytemuck::{Pod, Zeroable};

use super::{Process, Workspace};
use crate::frame::{Frame, ScriptId};
use crate::mix;
use crate::reason::Reason;
use crate::stack::Stack;

/// The key of a function that must be read each time.
pub const NO_KEY: u64 = 0;
const REMEMBERED_FUNCTIONS: usize = 512;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Functions {
    /// The function of the frame that is being read, and its key.
    id: ScriptId,
    key: u64,
    /// Each id comes after its key.
    remembered: [[u64; 2]; REMEMBERED_FUNCTIONS],
}

impl Functions {
    #[inline(always)]
    fn slot(&mut self) -> &mut [u64; 2] {
        &mut self.remembered[(self.key >> 32) as usize % REMEMBERED_FUNCTIONS]
    }

    /// Starts on a function. Returns false if it is left to [`identify`].
    #[inline(always)]
    pub fn recall(&mut self, key: u64, process: &mut impl Process) -> bool {
        self.key = key;
        let [known, id] = *self.slot();
        self.id = ScriptId(id);
        key != NO_KEY && key == known && process.is_reported(self.id)
    }

    /// Adds a frame of the function. Its position is its line, which may be 0.
    #[inline(always)]
    pub fn push(&self, stack: &mut Stack, line: u32, is_entry: bool) -> Result<(), Reason> {
        push(stack, Frame::script(self.id, u16::try_from(line).unwrap_or(0), is_entry))
    }
}

#[inline(always)]
pub fn push(stack: &mut Stack, frame: Frame) -> Result<(), Reason> {
    push_once(stack, frame).then_some(()).ok_or(Reason::TooDeep)
}

/// The verifier follows each copy of an inlined function.
#[inline(never)]
fn push_once(stack: &mut Stack, frame: Frame) -> bool {
    stack.push(frame)
}

/// Works out the id from the workspace's report, whose texts have been pointed at their bytes.
#[inline(always)]
pub fn identify(workspace: &mut Workspace, process: &mut impl Process) -> Result<(), Reason> {
    read_and_report(workspace, process).map_or(Ok(()), Err)
}

#[inline(never)]
fn read_and_report(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (report, functions) = (&mut workspace.report, &mut workspace.functions);
    if !report.scope.fetch(process) || !report.name.fetch(process) || !report.file.fetch(process) {
        return Some(Reason::CorruptScriptFrames);
    }
    (report.runtime, report.is_urgent) = (workspace.description.runtime as u32, 0);
    let place = u64::from(report.runtime) << 32 | u64::from(report.first_line);
    let hash = mix(mix(mix(0, place), report.kind), report.scope.hash());
    report.id = ScriptId::from_hash(mix(mix(hash, report.name.hash()), report.file.hash()));
    functions.id = report.id;
    if functions.key != NO_KEY {
        *functions.slot() = [functions.key, functions.id.0];
    }
    (!process.is_reported(report.id) && !process.report(report, &(0..0)))
        .then_some(Reason::CopyRingFull)
}
