//! Ruby's strings, arrays and interned names.

use super::Layout;
use crate::runtimes::{Heap, Text, follow};

/// The low bits of an object's flags are its type.
pub const TYPE: u64 = 0x1f;
pub const CLASS: u64 = 0x02;
pub const MODULE: u64 = 0x03;
const STRING: u64 = 0x05;
const ARRAY: u64 = 0x07;
/// An array that has it holds its elements itself, and a string that has it does not.
const STORAGE: u64 = 1 << 13;
/// An operator's id is its serial number. Any other has that above four bits of flags.
const OPERATOR_IDS: u64 = 256;
const NAMES_PER_ARRAY: u64 = 512;

/// Returns false, with `text` empty, if it is no string.
#[inline(never)]
pub fn point_at_string(
    layout: &Layout,
    string: u64,
    text: &mut Text,
    process: &mut impl Heap,
) -> bool {
    text.point_at(0, 0, 1);
    let mut words = [0u64; 4];
    if !process.read(string, bytemuck::bytes_of_mut(&mut words)) || words[0] & TYPE != STRING {
        return false;
    }
    let [flags, _, length, characters] = words;
    if flags & STORAGE != 0 {
        text.point_at(characters, length, 1);
    } else if layout.version == 31 {
        text.point_at(string.wrapping_add(16), flags >> 14 & 0x1f, 1);
    } else {
        text.point_at(string.wrapping_add(24), length, 1);
    }
    true
}

/// An element of an array, or 0 if it is no array. The caller checks what it gets.
#[inline(never)]
pub fn element(process: &mut impl Heap, array: u64, index: u64) -> u64 {
    let mut words = [0u64; 5];
    if !process.read(array, bytemuck::bytes_of_mut(&mut words)) || words[0] & TYPE != ARRAY {
        return 0;
    }
    let elements = if words[0] & STORAGE != 0 { array.wrapping_add(16) } else { words[4] };
    follow(process, elements.wrapping_add(index.wrapping_mul(8)), 0)
}

/// The string for an `ID`. `names` is an array of arrays, which hold a string and a symbol for each.
#[inline(always)]
pub fn name_of(process: &mut impl Heap, names: u64, id: u64) -> u64 {
    let serial = if id < OPERATOR_IDS { id } else { id >> 4 };
    let some = element(process, names, serial / NAMES_PER_ARRAY);
    element(process, some, serial % NAMES_PER_ARRAY * 2)
}
