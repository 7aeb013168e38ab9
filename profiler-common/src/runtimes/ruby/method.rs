//! Finds the method that a frame is in, and the names of both it and its class.

use bytemuck::{Pod, Zeroable};

use super::objects::{self, point_at_string};
use super::{Instance, SHAPES, SYMBOLS, flags, kind, phase};
use crate::mix;
use crate::reason::Reason;
use crate::runtimes::functions::NO_KEY;
use crate::runtimes::{Heap, Process, Workspace, follow};

const CORRUPT: Option<Reason> = Some(Reason::CorruptScriptFrames);

/// The bits of an internal object's flags that say what it is, and three of their values.
const INTERNAL_TYPE: u64 = 0xf << 12 | objects::TYPE;
const SPECIAL_VARIABLES: u64 = 2 << 12 | 0x1a;
const METHOD_ENTRY: u64 = 6 << 12 | 0x1a;
const INSTRUCTIONS: u64 = 7 << 12 | 0x1a;
/// `VM_METHOD_TYPE_ISEQ`.
const WRITTEN_WITH_DEF: u64 = 0;

/// `rb_iseq_constant_body::location`.
const BODY_PATH: u16 = 64;
const BODY_LABEL: u16 = 80;
const BODY_FIRST_LINE: u16 = 88;

/// A class with more variables than this may go without its name.
const MOST_VARIABLES: u64 = 256;
const TABLE_ENTRY_BYTES: u64 = 24;
const SHAPE_BYTES: u64 = 32;
const NO_SHAPE: u64 = u32::MAX as u64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Method {
    /// Nonzero if the frame's code was compiled by `eval`, and so is not part of its method.
    pub is_in_eval: u64,
    pub c_function: u64,
    /// `rb_callable_method_entry_t`: the flags, a class, the definition, an id and the owner.
    entry: [u64; 5],
    /// `rb_method_definition_t`: the type, three words of body, the id and the serial number.
    definition: [u64; 6],
    /// The class whose name is wanted, and how many more of its variables to look at.
    class: u64,
    variables_left: u64,
    /// In 3.1, the next entry of its table. In 3.2, its next shape.
    next_variable: u64,
}

/// Looks at one environment. A block's method is in an environment around its own.
#[inline(never)]
pub fn find(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let cursor = &mut workspace.ruby;
    let ([slot, outer, outer_flags], method) = (cursor.environment, &mut cursor.method);
    method.is_in_eval |= u64::from(outer_flags & flags::MAGIC == flags::EVAL);
    method.read_entry(slot, process);
    // Once a method has set `$~`, its entry is behind that.
    if method.entry[0] & INTERNAL_TYPE == SPECIAL_VARIABLES {
        method.read_entry(method.entry[1], process);
    }
    if method.entry[0] & INTERNAL_TYPE == METHOD_ENTRY {
        if !process.read(method.entry[2], bytemuck::bytes_of_mut(&mut method.definition)) {
            return CORRUPT;
        }
    } else if outer_flags & flags::LOCAL == 0 {
        return if cursor.read_environment(outer & !3, process) { None } else { CORRUPT };
    } else if matches!(cursor.flags & flags::MAGIC, flags::METHOD | flags::C_METHOD) {
        return CORRUPT;
    } else {
        (method.entry[4], method.definition[5]) = (0, 0);
    }
    recall(workspace, process)
}

#[inline(never)]
fn recall(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let cursor = &mut workspace.ruby;
    (cursor.body, cursor.method.c_function) = (0, cursor.method.definition[1]);
    if cursor.flags & flags::MAGIC != flags::C_METHOD {
        if cursor.fields.read(process, cursor.code, 24).is_err() {
            return CORRUPT;
        }
        cursor.body = cursor.fields.at(16);
        if cursor.fields.at(0) & INTERNAL_TYPE != INSTRUCTIONS || cursor.body == 0 {
            return CORRUPT;
        }
    }
    // No two definitions have the same serial number, and a method's code lives as long as it does.
    let (serial, owner) = (cursor.method.definition[5], cursor.method.entry[4]);
    let place = cursor.body ^ u64::from(cursor.flags & flags::DEFINED != 0);
    let key = mix(mix(mix(workspace.report.program.key, serial), owner), place);
    let key = if serial == 0 || cursor.method.is_in_eval != 0 { NO_KEY } else { key };
    cursor.phase = phase::PUSH;
    if workspace.functions.recall(key, process) { None } else { read_names(workspace, process) }
}

#[inline(never)]
fn read_names(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.ruby);
    let (report, method, body) = (&mut workspace.report, &mut cursor.method, &mut cursor.fields);
    (report.kind, report.first_line, method.class) = (kind::BUILT_IN, 0, method.entry[4]);
    report.scope.point_at(0, 0, 1);
    report.file.point_at(0, 0, 1);
    if cursor.body != 0 {
        if body.read(process, cursor.body, u64::from(BODY_FIRST_LINE) + 8).is_err() {
            return CORRUPT;
        }
        // In 3.1 it is a tagged integer.
        report.first_line = body.at(BODY_FIRST_LINE) as u32 >> u32::from(layout.version == 31);
        report.kind = if cursor.flags & flags::DEFINED == 0 { kind::LABELLED } else { 0 };
        // It is the path, or an array of that and the real path.
        let path = body.at(BODY_PATH);
        let first = objects::element(process, path, 0);
        let path = if first == 0 { path } else { first };
        if !point_at_string(layout, path, &mut report.file, process) {
            return CORRUPT;
        }
    }
    let name = if *core::hint::black_box(&report.kind) == kind::LABELLED {
        if method.definition[0] & 0xf != WRITTEN_WITH_DEF {
            method.class = 0;
        }
        body.at(BODY_LABEL)
    } else {
        let names = follow(process, workspace.search.found().variables[SYMBOLS], 0);
        objects::name_of(process, names, method.definition[4])
    };
    method.variables_left = 0;
    cursor.phase = if method.class == 0 { phase::IDENTIFY } else { phase::FIND_CLASS_NAME };
    if point_at_string(layout, name, &mut report.name, process) { None } else { CORRUPT }
}

/// Takes a step towards the class's name. An anonymous class has none.
#[inline(never)]
pub fn find_class_name(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.ruby);
    let method = &cursor.method;
    cursor.phase = phase::IDENTIFY;
    let class_flags = follow(process, method.class, 0);
    matches!(class_flags & objects::TYPE, objects::CLASS | objects::MODULE).then_some(())?;
    let is_singleton = class_flags & objects::TYPE == objects::CLASS
        && class_flags & u64::from(layout.singleton_flag) != 0;
    let found = if layout.class_path != 0 {
        let offset = if is_singleton { layout.class_attached } else { layout.class_path };
        follow(process, method.class, offset)
    } else {
        match next_variable(workspace, class_flags, is_singleton, process) {
            0 => return None,
            value => value,
        }
    };
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.ruby);
    let report = &mut workspace.report;
    if !is_singleton {
        point_at_string(layout, found, &mut report.scope, process);
    } else if report.kind & kind::SINGLETON == 0 {
        report.kind |= kind::SINGLETON;
        (cursor.method.class, cursor.method.variables_left) = (found, 0);
        cursor.phase = phase::FIND_CLASS_NAME;
    }
    None
}

/// Before 3.3, a class's name and a singleton's object are among its hidden variables. This looks
/// at one, and returns its value if it is the wanted one. Otherwise it returns 0.
#[inline(never)]
fn next_variable(
    workspace: &mut Workspace,
    class_flags: u64,
    is_singleton: bool,
    process: &mut impl Process,
) -> u64 {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.ruby);
    let (method, fields) = (&mut cursor.method, &mut cursor.fields);
    let variables = workspace.search.found().variables;
    let (id, address);
    if layout.version == 31 {
        if method.variables_left == 0 {
            let extension = follow(process, method.class, 24);
            let table = follow(process, extension, 8);
            // `st_table`: how many entries are in use, and where they are.
            method.variables_left = follow(process, table, 40).min(MOST_VARIABLES);
            method.next_variable = follow(process, table, 48);
        }
        (id, address) =
            (follow(process, method.next_variable, 8), method.next_variable.wrapping_add(16));
        method.next_variable = method.next_variable.wrapping_add(TABLE_ENTRY_BYTES);
    } else {
        if method.variables_left == 0 {
            (method.variables_left, method.next_variable) = (MOST_VARIABLES, class_flags >> 32);
        }
        let shape = variables[SHAPES].wrapping_add(method.next_variable * SHAPE_BYTES);
        if method.next_variable == NO_SHAPE || fields.read(process, shape, SHAPE_BYTES).is_err() {
            return 0;
        }
        // `rb_shape`: the last variable's id, how many there are, and the shape without it.
        let index = u64::from(fields.at(16) as u32).wrapping_sub(1);
        (id, method.next_variable) = (fields.at(8), fields.at(28));
        address = follow(process, method.class, 32).wrapping_add(index.wrapping_mul(8));
    }
    method.variables_left = method.variables_left.saturating_sub(1);

    let (names, text) = (follow(process, variables[SYMBOLS], 0), &mut workspace.report.scope);
    let (length, start) = match is_singleton {
        true => ("__attached__".len(), *b"__attach"),
        false => ("__classpath__".len(), *b"__classp"),
    };
    point_at_string(layout, objects::name_of(process, names, id), text, process);
    let is_wanted = text.fetch(process) && text.is(length as u32, u64::from_le_bytes(start));
    text.point_at(0, 0, 1);
    if is_wanted {
        return follow(process, address, 0);
    }
    if method.variables_left != 0 {
        cursor.phase = phase::FIND_CLASS_NAME;
    }
    0
}

/// The root has no variable and no parent.
#[inline(always)]
pub fn is_root_shape(process: &mut impl Heap, address: u64) -> bool {
    follow(process, address, 24) >> 32 == NO_SHAPE && follow(process, address, 8) == 0
}

impl Method {
    /// Leaves the flags 0 if there is no object at `address`.
    #[inline(always)]
    fn read_entry(&mut self, address: u64, process: &mut impl Heap) {
        if address == 0 || !process.read(address, bytemuck::bytes_of_mut(&mut self.entry)) {
            self.entry[0] = 0;
        }
    }
}
