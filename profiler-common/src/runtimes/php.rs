//! PHP's chain of `zend_execute_data`.

use bytemuck::{Pod, Zeroable};

use super::functions::{self, identify};
use super::{Chain, Fields, GeneratedCode, Heap, Process, Text, Workspace, follow};
use crate::frame::Frame;
use crate::mix;
use crate::reason::Reason;
use crate::stack::Stack;

/// What a report's `kind` says of its function.
pub mod kind {
    pub const INTERNAL: u64 = 1;
    pub const USER: u64 = 2;
    pub const EVAL: u64 = 4;
}

/// `ZEND_CALL_TOP`: the frame was entered from C.
const CALL_TOP: u64 = 1 << 17;
/// `IS_STRING`, in the low bits of a string's type.
const STRING: u64 = 6;
const STRING_CHARACTERS: u64 = 24;

/// Where PHP keeps what a walk needs, in bytes from the start of each structure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// `zend_executor_globals::current_execute_data`.
    pub globals_frame: u16,
    /// `zend_execute_data`.
    pub frame_instruction: u16,
    pub frame_function: u16,
    pub frame_flags: u16,
    pub frame_previous: u16,
    /// `zend_function`.
    pub function_name: u16,
    pub function_class: u16,
    /// `zend_internal_function::handler`.
    pub function_handler: u16,
    /// `zend_op_array`. The first line comes after all the others.
    pub function_instructions: u16,
    pub function_instruction_count: u16,
    pub function_file: u16,
    pub function_first_line: u16,
    /// `zend_class_entry::name`.
    pub class_name: u16,
    /// `zend_op`: `lineno`, and its size.
    pub instruction_line: u16,
    pub instruction_bytes: u16,
    /// Keeps the size a multiple of eight.
    pub padding: u16,
}

/// PHP in one address space. These are the words of its [`super::Description`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    pub generated: GeneratedCode,
    /// The address of `executor_globals`.
    pub globals: u64,
    /// Where the interpreter's own code starts, and its size.
    pub code: [u64; 2],
    pub layout: Layout,
    pub unused: [u64; 4],
}

/// How far a walk has got.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cursor {
    /// The frame to read next, and the innermost.
    frame: u64,
    innermost: u64,
    /// The last function, class and file, and the hashes of the two names. None can change during
    /// a sample.
    function: u64,
    class: u64,
    class_hash: u64,
    file: u64,
    file_hash: u64,
    instruction: u64,
    function_fields: Fields,
}

pub struct Php;

impl Chain for Php {
    #[inline(always)]
    fn start(workspace: &mut Workspace, process: &mut impl Process) -> bool {
        let (instance, cursor) = (workspace.description.of::<Instance>(), &mut workspace.php);
        cursor.frame = follow(process, instance.globals, instance.layout.globals_frame);
        (cursor.innermost, cursor.function) = (cursor.frame, 0);
        (cursor.class, cursor.file) = (u64::MAX, u64::MAX);
        true
    }

    #[inline(always)]
    fn step(
        workspace: &mut Workspace,
        stack: &mut Stack,
        process: &mut impl Process,
    ) -> Result<bool, Reason> {
        let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.php);
        let address = cursor.frame;
        if address == 0 {
            return Ok(false);
        }
        workspace.frames.read(process, address, u64::from(layout.frame_previous) + 8)?;
        cursor.frame = workspace.frames.at(layout.frame_previous);
        if cursor.frame == address {
            return Err(Reason::CorruptScriptFrames);
        }
        let function = workspace.frames.at(layout.frame_function);
        // A frame without one stands for the generators that have delegated, or for C code.
        if function == 0 {
            return Ok(true);
        }
        if function != cursor.function {
            cursor.function = function;
            let key = read_function(workspace, process);
            if key == functions::NO_KEY {
                return Err(Reason::CorruptScriptFrames);
            }
            if !workspace.functions.recall(key, process) {
                identify(workspace, process)?;
            }
        }

        let (instance, cursor) = (workspace.description.of::<Instance>(), &workspace.php);
        if workspace.report.kind != kind::INTERNAL {
            let is_entry = workspace.frames.at(instance.layout.frame_flags) & CALL_TOP != 0;
            let wants_line = workspace.wants_lines != 0;
            let line = if wants_line { line(workspace, address, process) } else { 0 };
            workspace.functions.push(stack, line, is_entry)?;
        // The frame at the bottom of a fiber has no name.
        } else if cursor.function_fields.at(instance.layout.function_name) != 0 {
            let handler = cursor.function_fields.at(instance.layout.function_handler);
            if handler.wrapping_sub(instance.code[0]) >= instance.code[1] {
                functions::push(stack, Frame::EXTENSION)?;
            }
            workspace.functions.push(stack, 0, false)?;
        }
        Ok(true)
    }
}

/// Points the report at the names of the cursor's function. Returns a key that is a hash of them,
/// since each request reuses the last one's addresses; or no key if it is no function.
#[inline(never)]
fn read_function(workspace: &mut Workspace, process: &mut impl Process) -> u64 {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.php);
    let (fields, report) = (&mut cursor.function_fields, &mut workspace.report);
    // An internal function is shorter, and may end with its page.
    let mut read = |last: u16| fields.read(process, cursor.function, u64::from(last) + 8).is_ok();
    if !read(layout.function_first_line) && !read(layout.function_handler) {
        return functions::NO_KEY;
    }
    report.kind = fields.at(0) & 0xff;
    if !matches!(report.kind, kind::INTERNAL | kind::USER | kind::EVAL) {
        return functions::NO_KEY;
    }
    let of_user = u64::from(report.kind != kind::INTERNAL).wrapping_neg();
    report.first_line = (fields.at(layout.function_first_line) & of_user) as u32;
    let file = fields.at(layout.function_file) & of_user;
    if file != cursor.file {
        (cursor.file, cursor.file_hash) = (file, hash_string(file, &mut report.file, process));
    }
    let class = fields.at(layout.function_class);
    if class != cursor.class {
        let name = if class == 0 { 0 } else { follow(process, class, layout.class_name) };
        (cursor.class, cursor.class_hash) = (class, hash_string(name, &mut report.scope, process));
    }
    let name_hash = hash_string(fields.at(layout.function_name), &mut report.name, process);
    if name_hash == 0 || cursor.file_hash == 0 || cursor.class_hash == 0 {
        return functions::NO_KEY;
    }
    let place = mix(0, report.kind << 32 | u64::from(report.first_line));
    mix(mix(mix(place, name_hash), cursor.file_hash), cursor.class_hash)
}

/// Points `text` at a `zend_string`, or at nothing for a null pointer. Returns a hash of the
/// characters, or 0 if it is no string.
#[inline(never)]
fn hash_string(address: u64, text: &mut Text, process: &mut impl Heap) -> u64 {
    text.point_at(0, 0, 1);
    if address == 0 {
        return 1;
    }
    let mut words = [0u64; 4];
    if !process.read(address, bytemuck::bytes_of_mut(&mut words)) {
        return 0;
    }
    let [header, hash, length, start] = words;
    if header >> 32 & 0xf != STRING {
        return 0;
    }
    text.point_at(address.wrapping_add(STRING_CHARACTERS), length, 1);
    if hash != 0 {
        // PHP's own hash is weak for short strings, so their characters count too.
        let unused_bits = 8u64.saturating_sub(length) * 8;
        mix(mix(mix(0, hash), length), start << (unused_bits % 64))
    } else if text.fetch(process) {
        text.hash()
    } else {
        0
    }
}

/// The line that the frame at `address` is on, or 0.
#[inline(never)]
fn line(workspace: &mut Workspace, address: u64, process: &mut impl Process) -> u32 {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.php);
    let first = cursor.function_fields.at(layout.function_instructions);
    let count = cursor.function_fields.at(layout.function_instruction_count) as u32;
    let size = u64::from(layout.instruction_bytes);
    let is_own = |at: u64| {
        let offset = at.wrapping_sub(first);
        (offset < u64::from(count) * size) & (offset & size.wrapping_sub(1) == 0)
    };
    cursor.instruction = workspace.frames.at(layout.frame_instruction);
    // The running frame stores its instruction only before it calls out. On each CPU, PHP keeps it
    // in a higher register than any that an instruction's own code uses.
    if address == cursor.innermost {
        for &value in &workspace.native.registers {
            if is_own(value) {
                *core::hint::black_box(&mut cursor.instruction) = value;
            }
        }
    }
    let instruction = *core::hint::black_box(&cursor.instruction);
    if is_own(instruction) {
        follow(process, instruction, layout.instruction_line) as u32
    } else {
        0
    }
}
