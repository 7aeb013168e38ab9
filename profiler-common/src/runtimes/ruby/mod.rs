//! Ruby's stack of control frames.
//!
//! Ruby does not install the headers of these structures. The offsets that are written here are
//! the same in every version that is read, and the others are in [`Layout`].

mod line;
mod method;
mod objects;

use bytemuck::{Pod, Zeroable};

use super::search::{self, Outcome};
use super::window::Window;
use super::{Chain, Fields, GeneratedCode, Process, Workspace, follow, functions};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::stack::Stack;

/// What a report's `kind` says of its function.
pub mod kind {
    /// The name is a label, such as `block in tally`.
    pub const LABELLED: u64 = 1;
    /// It is written in C.
    pub const BUILT_IN: u64 = 2;
    /// It is a method of its scope, and not of that scope's instances.
    pub const SINGLETON: u64 = 4;
}

/// `rb_execution_context_t`, which each fiber has.
const CONTEXT_TAG: u16 = 24;
const CONTEXT_THREAD: u16 = 48;
/// `rb_control_frame_t`: `iseq` and `ep`.
const FRAME_CODE: u16 = 16;
const FRAME_ENVIRONMENT: u16 = 32;
/// `rb_thread_t::vm`.
const THREAD_VM: u16 = 32;
/// In 3.2, `shape_list` is this near to the start of `rb_vm_t`. Just where depends on the C library.
const VM_SHAPES_WITHIN: u64 = 1024;

/// The flags of a frame's environment.
mod flags {
    pub const MAGIC: u64 = 0x7fff_0001;
    pub const METHOD: u64 = 0x1111_0001;
    pub const BLOCK: u64 = 0x2222_0001;
    pub const CLASS: u64 = 0x3333_0001;
    pub const TOP: u64 = 0x4444_0001;
    pub const C_METHOD: u64 = 0x5555_0001;
    pub const C_BLOCK: u64 = 0x6666_0001;
    pub const EVAL: u64 = 0x7777_0001;
    pub const RESCUE: u64 = 0x7888_0001;
    pub const DUMMY: u64 = 0x7999_0001;
    /// No other environment encloses it.
    pub const LOCAL: u64 = 0x2;
    /// The frame was entered from C.
    pub const FINISH: u64 = 0x20;
    /// The frame is a block that `define_method` made a method of.
    pub const DEFINED: u64 = 0x40;
}

/// What differs between versions. Offsets are in bytes from the start of each structure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// 31 for 3.1.
    pub version: u16,
    /// `rb_thread_t::ec`.
    pub thread_context: u16,
    /// The size of `rb_control_frame_t`.
    pub frame_bytes: u16,
    /// `rb_iseq_constant_body::insns_info`.
    pub body_lines: u16,
    /// From 3.3: `classpath` and `attached_object`, from the start of the class. Else 0.
    pub class_path: u16,
    pub class_attached: u16,
    /// `RUBY_FL_SINGLETON`.
    pub singleton_flag: u16,
    /// Keeps the size a multiple of eight.
    pub padding: u16,
}

/// Ruby in one address space. These are the words of its [`super::Description`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    pub generated: GeneratedCode,
    /// Where the interpreter's own code starts, and its size.
    pub code: [u64; 2],
    /// The same for the data that has `ruby_global_symbols` in it.
    pub data: [u64; 2],
    pub layout: Layout,
    pub unused: [u64; 5],
}

/// What the next step does.
mod phase {
    pub const FIND_CONTEXT: u64 = 0;
    pub const FIND_SYMBOLS: u64 = 1;
    pub const FIND_SHAPES: u64 = 2;
    pub const READ_FRAME: u64 = 3;
    pub const FIND_METHOD: u64 = 4;
    pub const FIND_CLASS_NAME: u64 = 5;
    pub const IDENTIFY: u64 = 6;
    pub const PUSH: u64 = 7;
}

/// The indices of a program's variables: the address of the array of names, and that of the shapes.
const SYMBOLS: usize = 0;
const SHAPES: usize = 1;

/// How far a walk has got.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cursor {
    phase: u64,
    thread: u64,
    /// The frame to read next, and the end of the stack.
    frame: u64,
    end: u64,
    /// Of the frame that is being read: its `pc`, its `iseq` and its flags.
    pc: u64,
    code: u64,
    flags: u64,
    /// Of its environment, or one around that: the method, the next environment and the flags.
    environment: [u64; 3],
    /// The last frame's `iseq` and method. Neither can change during a sample.
    last: [u64; 2],
    /// Its `rb_iseq_constant_body`, or 0 for a C method.
    body: u64,
    method: method::Method,
    values: Window,
    fields: Fields,
}

pub struct Ruby;

impl Chain for Ruby {
    #[inline(always)]
    fn start(workspace: &mut Workspace, _: &mut impl Process) -> bool {
        (workspace.ruby.phase, workspace.ruby.last) = (phase::FIND_CONTEXT, [0; 2]);
        workspace.ruby.values.clear();
        search::start_thread(workspace);
        true
    }

    #[inline(always)]
    fn step(
        workspace: &mut Workspace,
        stack: &mut Stack,
        process: &mut impl Process,
    ) -> Result<bool, Reason> {
        let failure = match workspace.ruby.phase {
            phase::FIND_CONTEXT => return Ok(find_context(workspace, process)),
            phase::FIND_SYMBOLS | phase::FIND_SHAPES => find_variable(workspace, process),
            phase::READ_FRAME if workspace.ruby.frame >= workspace.ruby.end => return Ok(false),
            phase::READ_FRAME => read_frame(workspace, process),
            phase::FIND_CLASS_NAME => method::find_class_name(workspace, process),
            phase::IDENTIFY => {
                workspace.ruby.phase = phase::PUSH;
                functions::identify(workspace, process).err()
            }
            _ => None,
        };
        failure.map_or(Ok(()), Err)?;
        // Most frames take no more than this one step.
        if workspace.ruby.phase == phase::FIND_METHOD {
            method::find(workspace, process).map_or(Ok(()), Err)?;
        }
        if workspace.ruby.phase == phase::PUSH {
            push(workspace, stack, process)?;
        }
        Ok(true)
    }
}

/// Returns false if the thread is not Ruby's.
#[inline(never)]
fn find_context<P: Process>(workspace: &mut Workspace, process: &mut P) -> bool {
    let stack_of = |workspace: &Workspace, process: &mut P, context| {
        let thread = follow(process, context, CONTEXT_THREAD);
        let running = workspace.description.of::<Instance>().layout.thread_context;
        // A tag is where an exception would land.
        let is_running = follow(process, thread, running) == context;
        if is_running { follow(process, context, CONTEXT_TAG) | 1 } else { 0 }
    };
    let context = match search::thread_state(workspace, process, stack_of) {
        Outcome::Found(context) => context,
        Outcome::More => return true,
        Outcome::Nothing => return false,
    };
    let cursor = &mut workspace.ruby;
    if cursor.fields.read(process, context, u64::from(CONTEXT_THREAD) + 8).is_err() {
        return false;
    }
    let [start, words, frame, ..] = cursor.fields.0;
    (cursor.frame, cursor.end) = (frame, start.wrapping_add(words.wrapping_mul(8)));
    cursor.thread = cursor.fields.at(CONTEXT_THREAD);
    seek_variables(workspace, process);
    // A fiber has no stack before it starts, and after it ends.
    start != 0 && frame >= start
}

/// Starts the search for a variable that is still to be found; or, if there is none, the frames.
#[inline(always)]
fn seek_variables(workspace: &mut Workspace, process: &mut impl Process) {
    let (instance, search) = (workspace.description.of::<Instance>(), &mut workspace.search);
    let variables = search.found().variables;
    workspace.ruby.phase = if variables[SYMBOLS] == 0 {
        search.start(instance.data[0], instance.data[1]);
        phase::FIND_SYMBOLS
    } else if variables[SHAPES] == 0 && instance.layout.version == 32 {
        search.start(follow(process, workspace.ruby.thread, THREAD_VM), VM_SHAPES_WITHIN);
        phase::FIND_SHAPES
    } else {
        phase::READ_FRAME
    };
}

#[inline(never)]
fn find_variable(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, search) = (&workspace.description.of::<Instance>().layout, &mut workspace.search);
    if search.is_over() {
        return Some(Reason::ScriptFramesUnread);
    }
    let (word, text) = (search.next_pointer(process), &mut workspace.report.name);
    if word == 0 {
        return None;
    }
    if workspace.ruby.phase == phase::FIND_SYMBOLS {
        let plus = objects::name_of(process, word, b'+'.into());
        objects::point_at_string(layout, plus, text, process).then_some(())?;
        (text.fetch(process) && text.is(1, b'+'.into())).then_some(())?;
        search.found().variables[SYMBOLS] = search.address;
    } else {
        // `root_shape` comes next, and is the first of the list.
        (follow(process, search.address, 8) == word).then_some(())?;
        method::is_root_shape(process, word).then_some(())?;
        search.found().variables[SHAPES] = word;
    }
    seek_variables(workspace, process);
    None
}

#[inline(never)]
fn read_frame(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.ruby);
    let frame = &mut workspace.frames;
    if frame.read(process, cursor.frame, u64::from(FRAME_ENVIRONMENT) + 8).is_err()
        || !cursor.read_environment(frame.at(FRAME_ENVIRONMENT), process)
    {
        return Some(Reason::CorruptScriptFrames);
    }
    (cursor.pc, cursor.code) = (frame.at(0), frame.at(FRAME_CODE));
    cursor.frame = cursor.frame.wrapping_add(layout.frame_bytes.into());
    cursor.flags = cursor.environment[2];
    use flags::*;
    match cursor.flags & MAGIC {
        DUMMY | C_BLOCK => return None,
        METHOD | BLOCK | CLASS | TOP | C_METHOD | EVAL | RESCUE => {}
        _ => return Some(Reason::CorruptScriptFrames),
    }
    let this = [cursor.code, cursor.environment[0]];
    let is_recursion = cursor.flags & MAGIC == METHOD
        && (this[0] ^ cursor.last[0]) | (this[1] ^ cursor.last[1]) == 0;
    (cursor.last, cursor.method.is_in_eval) = (this, 0);
    cursor.phase = if is_recursion { phase::PUSH } else { phase::FIND_METHOD };
    None
}

#[inline(always)]
fn push(
    workspace: &mut Workspace,
    stack: &mut Stack,
    process: &mut impl Process,
) -> Result<(), Reason> {
    let (instance, cursor) = (workspace.description.of::<Instance>(), &mut workspace.ruby);
    cursor.phase = phase::READ_FRAME;
    if cursor.body == 0 {
        if cursor.method.c_function.wrapping_sub(instance.code[0]) >= instance.code[1] {
            functions::push(stack, Frame::EXTENSION)?;
        }
        return workspace.functions.push(stack, 0, false);
    }
    let wants_line = workspace.wants_lines != 0;
    let line = if wants_line { line::of_frame(&instance.layout, cursor, process) } else { 0 };
    workspace.functions.push(stack, line, cursor.flags & flags::FINISH != 0)
}

impl Cursor {
    #[inline(always)]
    fn read_environment(&mut self, pointer: u64, process: &mut impl Process) -> bool {
        let is_read = self.values.read(process, pointer.wrapping_sub(16), 24).is_ok();
        self.environment = [self.values.at(0), self.values.at(8), self.values.at(16)];
        is_read
    }
}
