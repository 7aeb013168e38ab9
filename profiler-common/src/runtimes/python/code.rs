//! Gives a code object its id, and reports its names at the first sighting.
//!
//! The id comes from what the object says and not from where it is, so a new object at an old
//! address gets a new id, and the same function compiled again or in a fork keeps its own.

use super::Instance;
use crate::frame::ScriptId;
use crate::mix;
use crate::reason::Reason;
use crate::runtimes::{Fields, LineTablePiece, Process, RuntimeId, Text, Workspace, read_word};

/// What a string has in place of its hash, until something asks for that.
const NO_HASH: u64 = u64::MAX;
/// The flags that follow the three bits of a string's `kind`.
const COMPACT: u64 = 1 << 3;
const ASCII: u64 = 1 << 4;

/// Sets the cursor's `function` from its `code`. Returns the reason if it cannot.
#[inline(never)]
pub fn identify(workspace: &mut Workspace, process: &mut impl Process) -> Option<Reason> {
    const CORRUPT: Option<Reason> = Some(Reason::CorruptScriptFrames);
    let (instance, cursor) = (Instance::of(&workspace.description.words), &mut workspace.python);
    let (layout, report, code) = (&instance.layout, &mut workspace.report, &mut cursor.code_fields);
    if code.read(process, cursor.code, instance.code_bytes).is_err()
        || code.at(layout.object_type) != instance.code_type
    {
        return CORRUPT;
    }
    let file = code.at(layout.code_file);
    if file != cursor.file {
        if cursor.fields.read(process, file, instance.string_bytes).is_err() {
            return CORRUPT;
        }
        cursor.file = file;
        cursor.file_hash = hash_string(instance, file, &cursor.fields, &mut report.file, process);
    }
    let name = code.at(layout.code_name);
    if cursor.file_hash == NO_HASH
        || cursor.fields.read(process, name, instance.string_bytes).is_err()
    {
        return CORRUPT;
    }
    let name_hash = hash_string(instance, name, &cursor.fields, &mut report.name, process);
    if name_hash == NO_HASH {
        return CORRUPT;
    }
    (report.version, report.first_line) =
        (layout.minor.into(), code.at(layout.code_first_line) as u32);
    let place = u64::from(report.version) << 32 | u64::from(report.first_line);
    let mut hash = mix(mix(mix(0, place), name_hash), cursor.file_hash);

    cursor.line_table = [0, 0];
    if workspace.wants_lines != 0 {
        let table = code.at(layout.code_line_table);
        let length = read_word(process, table, layout.bytes_length).unwrap_or(0);
        let start = table.wrapping_add(layout.bytes_data.into());
        cursor.table_start.point_at(start, length, 1);
        if cursor.table_start.fetch(process) {
            hash = mix(mix(hash, length), cursor.table_start.hash());
            cursor.line_table =
                [start, start.wrapping_add(length.min(LineTablePiece::MOST_TABLE_BYTES))];
        }
    }

    cursor.function = ScriptId::from_hash(hash);
    if process.is_reported(cursor.function) {
        return None;
    }
    if !report.name.fetch(process) || !report.file.fetch(process) {
        return CORRUPT;
    }
    (report.runtime, report.id) = (RuntimeId::CPython as u32, cursor.function);
    // Before 3.11, only the source file says which class a method is in.
    report.is_urgent = (layout.minor < 11).into();
    (!process.report(report, &cursor.line_table())).then_some(Reason::CopyRingFull)
}

/// Points `text` at the characters of the string whose `header` was read from `address`. Returns a
/// hash of them, or [`NO_HASH`] if it is no string.
#[inline(never)]
fn hash_string(
    instance: &Instance,
    address: u64,
    header: &Fields,
    text: &mut Text,
    process: &mut impl Process,
) -> u64 {
    let layout = &instance.layout;
    let state = header.at(layout.string_state) >> (layout.string_kind_bit % 32);
    if header.at(layout.object_type) != instance.string_type || state & COMPACT == 0 {
        return NO_HASH;
    }
    let start =
        if state & ASCII != 0 { layout.ascii_characters } else { layout.compact_characters };
    text.point_at(address.wrapping_add(start.into()), header.at(layout.string_length), state & 7);
    match header.at(layout.string_hash) {
        NO_HASH if text.fetch(process) => text.hash(),
        hash => hash,
    }
}
