//! Reads the names of a sub, its package and its file.

use super::{Instance, Layout, Value, kind, phase, skip, value};
use crate::mix;
use crate::reason::Reason;
use crate::runtimes::functions::NO_KEY;
use crate::runtimes::{Heap, Process, Text, Workspace, follow};
use crate::stack::Stack;

const CORRUPT: Option<Reason> = Some(Reason::CorruptScriptFrames);

/// A sub's flags. One that `IS_NAMED` has its name in place of a glob.
const IS_XS: u64 = 0x8;
const IS_ANONYMOUS: u64 = 0x80;
const IS_NAMED: u64 = 0x8000;
/// A hash that has this flag has the part with its names.
const HAS_NAMES: u32 = 0x200_0000;
/// `XPVHV::xhv_max`.
const HASH_LAST_BUCKET: u16 = 24;
/// A `HEK` has a hash and a length before its bytes.
pub const KEY_BYTES: u64 = 8;
/// Each string that is evaluated is a file with a new number, as in `(eval 12)`. Without the
/// number, a loop of them makes one function.
const EVAL_FILE: &[u8; 6] = b"(eval ";

#[inline(never)]
pub fn read_sub(
    workspace: &mut Workspace,
    stack: &mut Stack,
    process: &mut impl Process,
) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.perl);
    let (head, sub) = (Value::at(process, cursor.sub), &mut cursor.fields);
    let is_code = head.kind() == value::CODE
        && sub.read(process, head.body, u64::from(layout.sub_depth) + 4).is_ok();
    let is_running = match cursor.is_xs {
        0 => sub.at(layout.sub_depth) as u32 != 0,
        _ => sub.at(layout.sub_flags) & IS_XS != 0,
    };
    if !is_code || !is_running {
        cursor.go_on();
        // A context is on the stack before it is filled in, and after it is emptied.
        return if cursor.is_xs | cursor.is_innermost != 0 { skip(cursor, stack) } else { CORRUPT };
    }
    // An interpreter numbers each sub that it compiles, and a closure shares that and its code.
    let program = &workspace.report.program;
    let number = u64::from(program.tid) << 32 | u64::from(sub.at(layout.sub_sequence) as u32);
    let key = mix(mix(mix(program.key, number), sub.at(layout.sub_start)), sub.at(layout.sub_glob));
    (cursor.phase, cursor.last_sub) = (phase::PUSH, cursor.sub);
    if workspace.functions.recall(if cursor.is_xs == 0 { key } else { NO_KEY }, process) {
        return None;
    }
    point_at_names(workspace, process)
}

#[inline(never)]
fn point_at_names(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.perl);
    let (sub, report) = (&cursor.fields, &mut workspace.report);
    let (mut name, mut package) = (sub.at(layout.sub_glob), sub.at(layout.sub_package));
    if sub.at(layout.sub_flags) & IS_NAMED == 0 {
        let glob = Value::at(process, name);
        if glob.kind() != value::GLOB {
            return CORRUPT;
        }
        name = follow(process, glob.body, layout.glob_name);
        package = follow(process, glob.body, layout.glob_package);
    }
    point_at_key(name, &mut report.name, process);
    point_at_key(name_of_package(layout, package, process), &mut report.scope, process);
    (report.kind, report.first_line) = (kind::SUB, 0);
    if sub.at(layout.sub_flags) & (IS_ANONYMOUS | IS_XS) == IS_ANONYMOUS {
        let start = sub.at(layout.sub_start);
        if super::xs::type_of(process, start) == layout.op_statement.into() {
            report.first_line = follow(process, start, layout.statement_line) as u32;
        }
        report.kind = kind::ANONYMOUS_SUB;
    }
    report.file.point_at_terminated(sub.at(layout.sub_file), process);
    report.file.cut_if_it_starts_with(EVAL_FILE);
    cursor.phase = phase::IDENTIFY;
    if name == 0 { CORRUPT } else { None }
}

/// For a frame that is no sub's, and so has only the file of one of its statements.
#[inline(never)]
pub fn read_file(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    let (layout, cursor) = (&workspace.description.of::<Instance>().layout, &mut workspace.perl);
    let report = &mut workspace.report;
    report.first_line = 0;
    report.scope.point_at(0, 0, 1);
    report.name.point_at(0, 0, 1);
    let mut file = follow(process, cursor.file_from, layout.statement_file);
    if layout.is_threaded == 0 {
        // The glob is named `_<` and the path.
        let glob = follow(process, file, 0);
        file = follow(process, glob, layout.glob_name).wrapping_add(KEY_BYTES + 2);
    }
    report.file.point_at_terminated(file, process);
    report.file.cut_if_it_starts_with(EVAL_FILE);
    cursor.phase = phase::IDENTIFY;
    None
}

/// Points `text` at the bytes of a `HEK`, or at nothing if there is none.
#[inline(always)]
fn point_at_key(key: u64, text: &mut Text, process: &mut impl Heap) {
    text.point_at(key.wrapping_add(KEY_BYTES), follow(process, key, 0) >> 32, 1);
}

/// Returns a `HEK`, or 0 for a package that has been deleted.
#[inline(never)]
fn name_of_package(layout: &Layout, package: u64, process: &mut impl Heap) -> u64 {
    let hash = Value::at(process, package);
    if hash.kind() != value::HASH || hash.flags & HAS_NAMES == 0 {
        return 0;
    }
    let names = if layout.package_names != 0 {
        hash.body.wrapping_add(layout.package_names.into())
    } else {
        let buckets = follow(process, hash.body, HASH_LAST_BUCKET).wrapping_add(1);
        hash.contents.wrapping_add(buckets.wrapping_mul(8))
    };
    let first = follow(process, names, 0);
    // A package with several names has an array of them.
    if follow(process, names, layout.names_count) as u32 == 0 {
        first
    } else {
        follow(process, first, 0)
    }
}

/// The `HEK` of a sub's name, or something else if it is no sub.
#[inline(always)]
pub fn key_of_sub(layout: &Layout, sub: u64, process: &mut impl Heap) -> u64 {
    let body = follow(process, sub, 0);
    let name = follow(process, body, layout.sub_glob);
    if follow(process, body, layout.sub_flags) & IS_NAMED != 0 {
        return name;
    }
    let glob = follow(process, name, 0);
    follow(process, glob, layout.glob_name)
}
