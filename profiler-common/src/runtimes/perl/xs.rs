//! Finds the XS sub that an operation calls. Such a sub has no context, so only the code says.

use bytemuck::{Pod, Zeroable};

use super::names::{KEY_BYTES, key_of_sub};
use super::{Cursor, Instance, Layout, Value, context, phase, value};
use crate::reason::Reason;
use crate::runtimes::window::Window;
use crate::runtimes::{Heap, Process, Workspace, follow};

/// `OP::op_targ`; the bit fields that start with its type; and the two words that may follow.
const OP_TARGET: u16 = 24;
const OP_BITS: u16 = 32;
const OP_FIRST: u16 = 40;
const OP_LAST: u16 = 48;
const TYPE_BITS: u64 = 0x1ff;
const HAS_SIBLING: u64 = 1 << 14;

/// An operation that may be a call.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Call {
    /// 0 once it has been looked at.
    pub op: u64,
    /// The values of the lexical variables of the code that it is in.
    pub pad: u64,
    /// Nonzero unless it has called back into Perl.
    pub is_running: u64,
}

#[inline(always)]
pub fn type_of(process: &mut impl Heap, op: u64) -> u64 {
    follow(process, op, OP_BITS) & TYPE_BITS
}

/// C code saves the current operation when it calls a sub: just before it makes the context, or
/// just after if it is to call many times.
#[inline(never)]
pub fn note_caller(
    instance: &Instance,
    cursor: &mut Cursor,
    called: &Window,
    process: &mut impl Heap,
) {
    let layout = &instance.layout;
    let saves = follow(process, cursor.interpreter.wrapping_add(instance.variables.savestack), 0);
    let before = if called.at(0) & context::MULTICALL == 0 { 2 } else { 0 };
    let index = u64::from(called.at(layout.context_saves) as u32).wrapping_sub(before);
    let saved = saves.wrapping_add(index.wrapping_mul(8));
    if follow(process, saved, 8) == layout.saved_op.into() {
        let pad = Value::at(process, called.at(layout.context_pad)).contents;
        cursor.call = Call { op: follow(process, saved, 0), pad, is_running: 0 };
    }
}

#[inline(never)]
pub fn find(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (instance, cursor) = (workspace.description.of::<Instance>(), &mut workspace.perl);
    let (layout, op) = (&instance.layout, core::mem::take(&mut cursor.call.op));
    cursor.go_on();
    (type_of(process, op) == layout.op_call.into()).then_some(())?;
    // While a sub is being entered, the operation is the caller's but the pad may be the sub's.
    if cursor.call.is_running != 0 && cursor.contexts_left != 0 {
        let offset = (cursor.contexts_left - 1).wrapping_mul(layout.context_bytes.into());
        let top = cursor.contexts.wrapping_add(offset);
        let is_entering = follow(process, top, 0) & context::TYPE == context::SUB
            && follow(process, top, layout.context_statement) == cursor.statement;
        (!is_entering).then_some(())?;
    }
    // The last operand says what to call. The operands are the call's own, or those of a list.
    let first = follow(process, op, OP_FIRST);
    let list = if follow(process, first, OP_BITS) & HAS_SIBLING != 0 { op } else { first };
    let last = follow(process, list, OP_LAST);
    cursor.sub = if type_of(process, last) == layout.op_method.into() {
        method(instance, cursor, last, process)
    } else {
        let operand = follow(process, last, OP_FIRST);
        function(layout, cursor.call.pad, operand, process)
    };
    (cursor.is_xs, cursor.is_entry, cursor.line_from) = (1, 0, 0);
    cursor.phase = phase::READ_SUB;
    None
}

#[inline(always)]
fn in_pad(pad: u64, index: u64, process: &mut impl Heap) -> u64 {
    follow(process, pad.wrapping_add(index.wrapping_mul(8)), 0)
}

/// The sub in the glob or the lexical variable that `op` names, or 0.
#[inline(never)]
fn function(layout: &Layout, pad: u64, op: u64, process: &mut impl Heap) -> u64 {
    let kind = type_of(process, op);
    let is_lexical = kind == layout.op_lexical.into();
    if !is_lexical && kind != layout.op_glob.into() {
        return 0;
    }
    let mut holder = follow(process, op, if is_lexical { OP_TARGET } else { OP_FIRST });
    // Threads share code, so what it refers to is in each one's pad.
    if is_lexical || layout.is_threaded != 0 {
        holder = in_pad(pad, holder, process);
    }
    let holder = Value::at(process, holder);
    if holder.kind() == value::GLOB {
        follow(process, holder.contents, layout.glob_sub)
    } else if u64::from(holder.flags) & value::IS_REFERENCE != 0 {
        holder.contents
    } else {
        0
    }
}

/// The sub that a method call found, or 0. It was taken off the stack of values, and lies there
/// until something else is pushed, so it counts only if it has the method's name.
#[inline(never)]
fn method(instance: &Instance, cursor: &Cursor, op: u64, process: &mut impl Heap) -> u64 {
    if cursor.call.is_running == 0 {
        return 0;
    }
    let name = match follow(process, op, OP_FIRST) {
        0 => in_pad(cursor.call.pad, follow(process, op, OP_TARGET), process),
        name => name,
    };
    let top = follow(process, cursor.interpreter.wrapping_add(instance.variables.stack_sp), 0);
    let sub = follow(process, top, 8);
    // Equal names share their bytes.
    let key = key_of_sub(&instance.layout, sub, process);
    if Value::at(process, name).contents == key.wrapping_add(KEY_BYTES) { sub } else { 0 }
}
