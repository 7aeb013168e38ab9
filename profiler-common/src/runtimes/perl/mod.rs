//! Perl's stacks of contexts. A callback or a sort starts a new stack, which links to the last.

mod names;
mod xs;

use bytemuck::{Pod, Zeroable};

use super::functions::{self, NO_KEY};
use super::search::{self, Outcome};
use super::{Chain, Fields, Heap, Process, Workspace, follow};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::stack::Stack;

/// What a report's `kind` says of its function. Only a sub has a name of its own.
pub mod kind {
    pub const SUB: u64 = 0;
    pub const ANONYMOUS_SUB: u64 = 1;
    pub const MAIN: u64 = 2;
    /// The top level of a file that `require` or `do` is running.
    pub const FILE: u64 = 3;
    pub const EVAL: u64 = 4;
    pub const SORT_BLOCK: u64 = 5;
}

/// The types of context, and the flags beside them.
mod context {
    pub const TYPE: u64 = 0xf;
    pub const SORT_BLOCK: u64 = 0;
    pub const BLOCK: u64 = 2;
    pub const SUB: u64 = 9;
    pub const EVAL: u64 = 11;
    pub const MULTICALL: u64 = 0x10;
    pub const EVAL_BLOCK: u64 = 0x40;
    pub const TRY: u64 = 0x80;
}

/// The types of value, and a flag beside them.
mod value {
    pub const TYPE: u64 = 0xff;
    pub const GLOB: u64 = 9;
    pub const ARRAY: u64 = 11;
    pub const HASH: u64 = 12;
    pub const CODE: u64 = 13;
    pub const IS_REFERENCE: u64 = 0x800;
}

/// Where Perl keeps what a walk needs, in bytes from the start of each structure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    /// 1 for a build with `useithreads`.
    pub is_threaded: u16,
    /// `PERL_SI`.
    pub info_contexts: u16,
    pub info_previous: u16,
    pub info_index: u16,
    /// `PERL_CONTEXT`: its size, `blk_oldsaveix`, `blk_oldcop`, and three members of `blk_sub`.
    pub context_bytes: u16,
    pub context_saves: u16,
    pub context_statement: u16,
    pub context_return: u16,
    pub context_sub: u16,
    pub context_pad: u16,
    /// `COP`. The file is `cop_file` with threads, else `cop_filegv`.
    pub statement_line: u16,
    pub statement_file: u16,
    /// `XPVCV`. The depth comes after all the others.
    pub sub_package: u16,
    pub sub_start: u16,
    pub sub_glob: u16,
    pub sub_file: u16,
    pub sub_sequence: u16,
    pub sub_flags: u16,
    pub sub_depth: u16,
    /// `XPVGV`, and `GP::gp_cv`.
    pub glob_name: u16,
    pub glob_package: u16,
    pub glob_sub: u16,
    /// From 5.36, `xpvhv_with_aux::xhv_aux`. Before that it follows the buckets, and this is 0.
    pub package_names: u16,
    /// `xpvhv_aux::xhv_name_count`.
    pub names_count: u16,
    /// The numbers of some operations.
    pub op_call: u16,
    pub op_eval: u16,
    pub op_glob: u16,
    pub op_lexical: u16,
    pub op_method: u16,
    pub op_statement: u16,
    /// `SAVEt_OP`.
    pub saved_op: u16,
    /// Keeps the size a multiple of eight.
    pub padding: u16,
}

/// With threads, these are offsets in a `PerlInterpreter`. Without, they are addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Variables {
    pub stack_sp: u64,
    pub op: u64,
    pub curpad: u64,
    pub savestack: u64,
    pub curcop: u64,
    pub curstackinfo: u64,
    pub top_env: u64,
}

/// Perl in one address space. These are the words of its [`super::Description`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    pub variables: Variables,
    pub layout: Layout,
}

/// What the next step does.
mod phase {
    pub const FIND_INTERPRETER: u64 = 0;
    pub const READ_STACK: u64 = 1;
    pub const READ_CONTEXT: u64 = 2;
    /// Looks for the XS sub that is running, or that called the last frame.
    pub const FIND_XS: u64 = 3;
    pub const READ_SUB: u64 = 4;
    pub const READ_FILE: u64 = 5;
    pub const IDENTIFY: u64 = 6;
    pub const PUSH: u64 = 7;
}

/// How far a walk has got.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Cursor {
    phase: u64,
    /// 0 without threads.
    interpreter: u64,
    /// The stack to read after this one, this one's contexts, and how many of them are left.
    next_stack: u64,
    contexts: u64,
    contexts_left: u64,
    /// The statement that the next frame is running.
    statement: u64,
    /// Nonzero until a frame has been met.
    is_innermost: u64,
    /// Of the frame that is being read: its sub, and the statements that give its file and its line.
    sub: u64,
    file_from: u64,
    line_from: u64,
    is_entry: u64,
    /// Nonzero if it must be an XS sub, or else is no frame.
    is_xs: u64,
    /// The sub whose id the workspace has, or 0.
    last_sub: u64,
    call: xs::Call,
    fields: Fields<16>,
}

pub struct Perl;

impl Chain for Perl {
    #[inline(always)]
    fn start(workspace: &mut Workspace, _: &mut impl Process) -> bool {
        (workspace.perl.phase, workspace.perl.last_sub) = (phase::FIND_INTERPRETER, 0);
        search::start_thread(workspace);
        true
    }

    #[inline(always)]
    fn step(
        workspace: &mut Workspace,
        stack: &mut Stack,
        process: &mut impl Process,
    ) -> Result<bool, Reason> {
        let cursor = &mut workspace.perl;
        let failure = match cursor.phase {
            phase::FIND_INTERPRETER => return Ok(find_interpreter(workspace, process)),
            phase::READ_STACK if cursor.next_stack == 0 => return Ok(false),
            phase::READ_STACK => read_stack(workspace, process),
            phase::READ_CONTEXT => read_context(workspace, stack, process),
            phase::FIND_XS => xs::find(workspace, process),
            phase::READ_FILE => names::read_file(workspace, process),
            phase::IDENTIFY => {
                cursor.phase = phase::PUSH;
                functions::identify(workspace, process).err()
            }
            _ => None,
        };
        failure.map_or(Ok(()), Err)?;
        // Most frames take no more than this one step.
        if workspace.perl.phase == phase::READ_SUB {
            names::read_sub(workspace, stack, process).map_or(Ok(()), Err)?;
        }
        if workspace.perl.phase == phase::PUSH {
            push(workspace, stack, process)?;
        }
        Ok(true)
    }
}

/// Returns false if the thread has none.
#[inline(never)]
fn find_interpreter<P: Process>(workspace: &mut Workspace, process: &mut P) -> bool {
    let stack_of = |workspace: &Workspace, process: &mut P, interpreter: u64| {
        let variables = &workspace.description.of::<Instance>().variables;
        let info = follow(process, interpreter.wrapping_add(variables.curstackinfo), 0);
        let arguments = follow(process, info, 0);
        if Value::at(process, arguments).kind() != value::ARRAY {
            return 0;
        }
        // That is where a `die` would land.
        follow(process, interpreter.wrapping_add(variables.top_env), 0)
    };
    workspace.perl.interpreter = if workspace.description.of::<Instance>().layout.is_threaded != 0 {
        match search::thread_state(workspace, process, stack_of) {
            Outcome::Found(interpreter) => interpreter,
            Outcome::More => return true,
            Outcome::Nothing => return false,
        }
    } else if search::is_own_stack(stack_of(workspace, process, 0), workspace) {
        0
    } else {
        // A library has started this thread.
        return false;
    };
    let (variables, cursor) =
        (&workspace.description.of::<Instance>().variables, &mut workspace.perl);
    let interpreter = cursor.interpreter;
    let mut variable = |offset| follow(process, interpreter.wrapping_add(offset), 0);
    (cursor.next_stack, cursor.statement) =
        (variable(variables.curstackinfo), variable(variables.curcop));
    cursor.call =
        xs::Call { op: variable(variables.op), pad: variable(variables.curpad), is_running: 1 };
    (cursor.is_innermost, cursor.phase) = (1, phase::READ_STACK);
    true
}

#[inline(never)]
fn read_stack(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.perl);
    let info = &mut cursor.fields;
    if let Err(reason) = info.read(process, cursor.next_stack, u64::from(layout.info_index) + 8) {
        return Some(reason);
    }
    (cursor.contexts, cursor.next_stack) =
        (info.at(layout.info_contexts), info.at(layout.info_previous));
    cursor.contexts_left = (info.at(layout.info_index) as u32).wrapping_add(1).into();
    cursor.go_on();
    None
}

#[inline(never)]
fn read_context(
    workspace: &mut Workspace,
    stack: &mut Stack,
    process: &mut impl Process,
) -> Option<Reason> {
    let (instance, cursor) = (workspace.description.of::<Instance>(), &mut workspace.perl);
    let (layout, context) = (&instance.layout, &mut workspace.frames);
    let size = u64::from(layout.context_bytes);
    cursor.contexts_left = cursor.contexts_left.wrapping_sub(1);
    let address = cursor.contexts.wrapping_add(cursor.contexts_left.wrapping_mul(size));
    if let Err(reason) = context.read(process, address, size) {
        return Some(reason);
    }
    let (header, caller) = (context.at(0), context.at(layout.context_statement));
    // A frame that has not reached its first statement is still on its caller's.
    let own = if cursor.statement == caller { 0 } else { cursor.statement };
    let returns_to_c = context.at(layout.context_return) == 0;
    (cursor.file_from, cursor.line_from, cursor.is_xs) = (own, own, 0);
    let (kind, is_entry) = match header & context::TYPE {
        context::SUB => (kind::SUB, returns_to_c),
        context::EVAL if header & context::EVAL_BLOCK == 0 => {
            let is_string = (header >> 16 & 0xffff) >> 7 == layout.op_eval.into();
            (if is_string { kind::EVAL } else { kind::FILE }, returns_to_c)
        }
        // C code that traps errors makes one too.
        context::EVAL if header & context::TRY == 0 && !returns_to_c => {
            (cursor.file_from, cursor.line_from) = (caller, cursor.statement);
            (kind::EVAL, false)
        }
        context::SORT_BLOCK => {
            (cursor.file_from, cursor.line_from) = (caller, cursor.statement);
            (kind::SORT_BLOCK, true)
        }
        context::BLOCK if cursor.contexts_left | cursor.next_stack == 0 => {
            (cursor.file_from, cursor.line_from) = (cursor.statement, cursor.statement);
            (kind::MAIN, true)
        }
        _ => {
            cursor.go_on();
            return None;
        }
    };
    (workspace.report.kind, cursor.is_entry) = (kind, is_entry.into());
    (cursor.sub, cursor.statement) = (context.at(layout.context_sub), caller);
    if kind == kind::SUB {
        let is_recursion = cursor.sub == cursor.last_sub && cursor.sub != 0;
        cursor.phase = if is_recursion { phase::PUSH } else { phase::READ_SUB };
        return None;
    }
    (cursor.phase, cursor.last_sub) = (phase::READ_FILE, 0);
    if cursor.file_from == 0 {
        cursor.go_on();
        return skip(cursor, stack);
    }
    workspace.functions.recall(NO_KEY, process);
    None
}

#[inline(always)]
fn push(
    workspace: &mut Workspace,
    stack: &mut Stack,
    process: &mut impl Process,
) -> Result<(), Reason> {
    let (instance, cursor) = (workspace.description.of::<Instance>(), &mut workspace.perl);
    let line = if workspace.wants_lines != 0 && cursor.line_from != 0 {
        follow(process, cursor.line_from, instance.layout.statement_line) as u32
    } else {
        0
    };
    workspace.functions.push(stack, line, cursor.is_entry != 0)?;
    if cursor.is_entry != 0 && workspace.frames.at(0) & context::TYPE == context::SUB {
        xs::note_caller(instance, cursor, &workspace.frames, process);
    }
    cursor.is_innermost &= cursor.is_xs;
    cursor.go_on();
    Ok(())
}

/// Leaves out a frame that is being entered or left, but not the call from C that it stands for.
#[inline(always)]
fn skip(cursor: &Cursor, stack: &mut Stack) -> Option<Reason> {
    (cursor.is_entry != 0).then(|| functions::push(stack, Frame::ENTRY).err()).flatten()
}

impl Cursor {
    #[inline(always)]
    fn go_on(&mut self) {
        self.phase = if self.call.op != 0 {
            phase::FIND_XS
        } else if self.contexts_left != 0 {
            phase::READ_CONTEXT
        } else {
            phase::READ_STACK
        };
    }
}

/// The head of an `SV`. It is all zeroes if it could not be read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Value {
    body: u64,
    references: u32,
    flags: u32,
    /// A reference's target, a string's bytes, an array's elements or a glob's slots.
    contents: u64,
}

impl Value {
    #[inline(always)]
    fn at(process: &mut impl Heap, address: u64) -> Self {
        let mut head = Self::zeroed();
        process.read(address, bytemuck::bytes_of_mut(&mut head));
        head
    }

    #[inline(always)]
    fn kind(&self) -> u64 {
        u64::from(self.flags) & value::TYPE
    }
}
