//! CPython's chain of frames, from its headers.

mod code;
mod layout;
mod thread;

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

pub use layout::Layout;

use super::{Chain, Fields, Process, Text, Workspace, read_word};
use crate::frame::{Frame, ScriptId};
use crate::mix;
use crate::reason::Reason;
use crate::stack::Stack;

/// From 3.14, a frame's reference to its code has flags in these bits.
const TAG_BITS: u64 = 7;
const REMEMBERED_FRAMES: usize = 128;

/// CPython in one address space. These are the words of its [`super::Description`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// The addresses of `_PyRuntime`, `PyCode_Type` and `PyUnicode_Type`.
    runtime: u64,
    code_type: u64,
    string_type: u64,
    /// How much of each structure a walk needs. Reading more could run off the end of a page.
    frame_bytes: u64,
    code_bytes: u64,
    thread_bytes: u64,
    string_bytes: u64,
    layout: Layout,
}

impl Instance {
    #[inline(always)]
    fn of(words: &[u64; 15]) -> &Self {
        bytemuck::cast_ref(words)
    }

    pub fn new(layout: Layout, runtime: u64, code_type: u64, string_type: u64) -> Self {
        let up_to =
            |offsets: &[u16]| offsets.iter().fold(0, |end, &at| end.max(u64::from(at | 7) + 1));
        let it = layout;
        Self {
            runtime,
            code_type,
            string_type,
            frame_bytes: up_to(&[
                it.frame_previous,
                it.frame_code,
                it.frame_instruction,
                it.frame_entry,
                it.frame_bytecode_copy,
            ]),
            code_bytes: up_to(&[
                it.code_name,
                it.code_file,
                it.code_first_line,
                it.code_line_table,
            ]),
            thread_bytes: up_to(&[it.thread_next, it.thread_id, it.thread_frame]),
            string_bytes: up_to(&[it.string_length, it.string_hash, it.string_state]),
            layout,
        }
    }
}

/// How far a walk has got.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cursor {
    search: thread::Search,
    /// The frame to read next. It is 0 until the thread's state is found.
    frame: u64,
    walks: u64,
    /// A hash of each frame's address with the number of the walk that met it, to catch a loop.
    passed: [u64; REMEMBERED_FRAMES],
    /// Nonzero until the innermost call from C has been met.
    lacks_anchor: u64,
    /// The last code object and file name, and their hashes. Neither can change during a sample.
    code: u64,
    function: ScriptId,
    file: u64,
    file_hash: u64,
    line_table: [u64; 2],
    frame_fields: Fields,
    code_fields: Fields,
    fields: Fields,
    table_start: Text,
}

impl Cursor {
    #[inline(always)]
    fn line_table(&self) -> Range<u64> {
        self.line_table[0]..self.line_table[1]
    }
}

pub struct CPython;

impl Chain for CPython {
    #[inline(always)]
    fn start(workspace: &mut Workspace, process: &mut impl Process) -> bool {
        let cursor = &mut workspace.python;
        (cursor.frame, cursor.walks) = (0, cursor.walks + 1);
        (cursor.code, cursor.file) = (u64::MAX, u64::MAX);
        thread::start(workspace, process)
    }

    #[inline(always)]
    fn step(
        workspace: &mut Workspace,
        stack: &mut Stack,
        process: &mut impl Process,
    ) -> Result<bool, Reason> {
        if workspace.python.frame == 0 {
            return Ok(thread::search(workspace, stack, process));
        }
        read_frame(workspace, stack, process).inspect_err(|_| thread::forget(workspace))?;
        Ok(workspace.python.frame != 0)
    }
}

#[inline(always)]
fn read_frame(
    workspace: &mut Workspace,
    stack: &mut Stack,
    process: &mut impl Process,
) -> Result<(), Reason> {
    let (instance, cursor) = (Instance::of(&workspace.description.words), &mut workspace.python);
    let (layout, address) = (&instance.layout, cursor.frame);
    let stamp = mix(mix(0, cursor.walks), address);
    // Frames that lie close together never push each other out.
    let slot = (address / 32) as usize % REMEMBERED_FRAMES;
    if core::mem::replace(&mut cursor.passed[slot], stamp) == stamp {
        return Err(Reason::CorruptScriptFrames);
    }
    cursor.frame_fields.read(process, address, instance.frame_bytes)?;
    cursor.frame = cursor.frame_fields.at(layout.frame_previous);

    // From 3.12, each run of the evaluation loop starts with a frame of no function, on the C stack.
    let owner = u16::from(cursor.frame_fields.at(layout.frame_entry) as u8);
    if layout.first_shim_owner != 0 && owner.wrapping_sub(layout.first_shim_owner) < 2 {
        if core::mem::take(&mut cursor.lacks_anchor) != 0 {
            stack.set_anchor(address);
        }
        return stack.push(Frame::ENTRY).then_some(()).ok_or(Reason::TooDeep);
    }

    let code = cursor.frame_fields.at(layout.frame_code) & !TAG_BITS;
    if code != cursor.code {
        cursor.code = code;
        if let Some(reason) = code::identify(workspace, process) {
            return Err(reason);
        }
    }
    let (instance, cursor) = (Instance::of(&workspace.description.words), &workspace.python);
    let position = if workspace.wants_lines != 0 { position(instance, cursor, process) } else { 0 };
    let is_entry = match instance.layout.minor {
        ..=10 => true,
        11 => cursor.frame_fields.at(instance.layout.frame_entry) as u8 != 0,
        _ => false,
    };
    let frame = Frame::script(cursor.function, position, is_entry);
    stack.push(frame).then_some(()).ok_or(Reason::TooDeep)?;
    // Every chain starts with a call from C.
    (is_entry || cursor.frame != 0).then_some(()).ok_or(Reason::CorruptScriptFrames)
}

/// One more than the frame's instruction, counted in two-byte units; or 0 if that is unknown.
#[inline(never)]
fn position(instance: &Instance, cursor: &Cursor, process: &mut impl Process) -> u16 {
    let layout = &instance.layout;
    let instruction = cursor.frame_fields.at(layout.frame_instruction);
    let unit = match layout.minor {
        ..=9 => i64::from(instruction as i32) >> 1,
        10 => i64::from(instruction as i32),
        _ => {
            let mut bytecode = cursor.code.wrapping_add(layout.code_bytecode.into());
            // Without the GIL, each thread runs its own copy of the bytecode.
            let copy = u64::from(cursor.frame_fields.at(layout.frame_bytecode_copy) as u32);
            if layout.frame_bytecode_copy != 0 && copy != 0 {
                let copies = read_word(process, cursor.code, layout.code_bytecode_copies);
                // The array starts with its length.
                let entry = copies.and_then(|at| read_word(process, at.wrapping_add(copy * 8), 8));
                bytecode = entry.unwrap_or(0);
            }
            instruction.wrapping_sub(bytecode) as i64 >> 1
        }
    };
    // A frame that has not begun is just before its first instruction.
    u16::try_from(if unit == -1 { 1 } else { unit + 1 }).unwrap_or(0)
}
