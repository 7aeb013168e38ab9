//! Reads objects in V8's heap. Every address here is tagged, and every type is checked.

use std::ops::Range;

use bytemuck::Pod;
use profiler_common::runtimes::v8::TAG;

use super::constants::{ARRAY_DATA, ARRAY_LENGTH, Constants, SHARED_DATA};
use crate::runtimes::{LONGEST_NAME, Reader};

/// The bit that marks a weak reference.
const WEAK: u64 = 2;
const LARGEST_TABLE_BYTES: u32 = 4 << 20;
/// No process has an object at or beyond this address.
pub const HIGHEST_ADDRESS: u64 = 1 << 56;

/// A string's instance type says how it is stored.
const REPRESENTATION: u16 = 7;
const SEQUENTIAL: u16 = 0;
const CONCATENATED: u16 = 1;
const EXTERNAL: u16 = 2;
const SLICED: u16 = 3;
const THIN: u16 = 5;
const IS_ONE_BYTE: u16 = 8;
const LACKS_DATA_POINTER: u16 = 16;
const STRING_LENGTH: u64 = 12;
/// Its characters, or the two fields that lead to them.
const STRING_FIELDS: [u64; 2] = [16, 24];
const MOST_STRING_PARTS: usize = 4096;
const CHUNK_UNITS: u64 = 32 << 10;

pub struct Objects<'a, 'b> {
    pub memory: &'a mut Reader<'b>,
    pub constants: &'a Constants,
    /// A pointer has led to no object, as happens while the collector moves things.
    pub has_dangled: bool,
}

/// A run of a string's UTF-16 units, each in `width` bytes.
struct Run {
    address: u64,
    units: u64,
    width: u64,
}

impl Objects<'_, '_> {
    pub fn get<T: Pod>(&mut self, object: u64, offset: u64) -> Option<T> {
        (object & TAG != 0).then_some(())?;
        self.memory.get(object & !(TAG | WEAK), offset)
    }

    pub fn field(&mut self, object: u64, offset: u64) -> Option<u64> {
        self.get(object, offset).map(|word: u64| if word & TAG == 0 { word } else { word & !WEAK })
    }

    /// A field that holds a small integer.
    pub fn number(&mut self, object: u64, offset: u64) -> Option<u32> {
        self.field(object, offset).filter(|&word| word as u32 == 0).map(|word| (word >> 32) as u32)
    }

    pub fn type_of(&mut self, object: u64) -> Option<u16> {
        let map = self.field(object, 0);
        let found = map.and_then(|map| self.get(map, self.constants.map_instance_type));
        self.has_dangled |= found.is_none() && object & TAG != 0 && object < HIGHEST_ADDRESS;
        found
    }

    pub fn of_type(&mut self, object: u64, wanted: u16) -> Option<u64> {
        (self.type_of(object)? == wanted).then_some(object)
    }

    /// The object itself if it has that type, or the first such among its first fields. V8 puts
    /// small wrappers around objects, for a debugger's data or for its sandbox.
    pub fn unwrapped(&mut self, object: u64, wanted: u16) -> Option<u64> {
        let mut inner = (1..=3).map(|slot| 8 * slot);
        self.of_type(object, wanted).or_else(|| {
            inner.find_map(|offset| {
                self.field(object, offset).and_then(|it| self.of_type(it, wanted))
            })
        })
    }

    pub fn item(&mut self, array: u64, index: u64) -> Option<u64> {
        (index < self.number(array, ARRAY_LENGTH)?.into()).then_some(())?;
        self.field(array, ARRAY_DATA + 8 * index)
    }

    pub fn byte_array(&mut self, array: u64) -> Option<Vec<u8>> {
        self.constants.types.byte_arrays.contains(&self.type_of(array)?).then_some(())?;
        let length = self.number(array, ARRAY_LENGTH).filter(|&it| it <= LARGEST_TABLE_BYTES)?;
        self.memory.bytes((array - TAG).wrapping_add(ARRAY_DATA), length as usize)
    }

    /// The bytecode of a `SharedFunctionInfo`.
    pub fn bytecode_of(&mut self, shared: u64) -> Option<u64> {
        let mut data = self.field(shared, SHARED_DATA)?;
        if self.type_of(data)? == self.constants.types.code {
            data = self.field(data, self.constants.code.data)?;
        }
        self.bytecode_in(data)
    }

    pub fn bytecode_in(&mut self, data: u64) -> Option<u64> {
        let types = &self.constants.types;
        [types.bytecode, types.interpreter_data].contains(&self.type_of(data)?).then_some(())?;
        self.unwrapped(data, types.bytecode)
    }

    pub fn string_length(&mut self, string: u64) -> Option<u32> {
        (self.type_of(string)? < self.constants.types.first_non_string).then_some(())?;
        self.get(string, STRING_LENGTH)
    }

    /// The start of a string.
    pub fn name(&mut self, string: u64) -> Option<String> {
        let length = self.string_length(string)?.min(LONGEST_NAME as u32);
        let units = Vec::from_iter(self.units(string, length)?);
        (units.len() == length as usize).then(|| String::from_utf16_lossy(&units))
    }

    /// The first `length` units of a string. They end early if its memory cannot be read.
    pub fn units(&mut self, string: u64, length: u32) -> Option<impl Iterator<Item = u16>> {
        let chunks = self.runs(string, length)?.into_iter().flat_map(|run| {
            (0..run.units).step_by(CHUNK_UNITS as usize).map(move |start| Run {
                address: run.address.wrapping_add(start * run.width),
                units: CHUNK_UNITS.min(run.units - start),
                width: run.width,
            })
        });
        let read = |Run { address, units, width }| {
            let bytes = self.memory.bytes(address, (units * width) as usize)?;
            Some(match width {
                1 => Vec::from_iter(bytes.into_iter().map(u16::from)),
                _ => bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect(),
            })
        };
        Some(chunks.map_while(read).flatten())
    }

    fn runs(&mut self, string: u64, length: u32) -> Option<Vec<Run>> {
        let [first, second] = STRING_FIELDS;
        let (mut runs, mut parts) = (Vec::new(), vec![(string, 0..u64::from(length))]);
        for _ in 0..MOST_STRING_PARTS {
            let Some((string, Range { start, end })) = parts.pop() else { return Some(runs) };
            if start >= end {
                continue;
            }
            (end <= self.string_length(string)?.into()).then_some(())?;
            let kind = self.type_of(string)?;
            let width = if kind & IS_ONE_BYTE != 0 { 1 } else { 2 };
            let run = |data: u64| Run {
                address: data.wrapping_add(start * width),
                units: end - start,
                width,
            };
            match kind & REPRESENTATION {
                SEQUENTIAL => runs.push(run((string - TAG).wrapping_add(first))),
                EXTERNAL if kind & LACKS_DATA_POINTER == 0 => {
                    runs.push(run(self.get(string, second)?))
                }
                THIN => parts.push((self.field(string, first)?, start..end)),
                SLICED => {
                    let offset = u64::from(self.number(string, second)?);
                    parts.push((self.field(string, first)?, start + offset..end + offset));
                }
                CONCATENATED => {
                    let (left, right) = (self.field(string, first)?, self.field(string, second)?);
                    let middle = u64::from(self.string_length(left)?);
                    parts.push((right, start.saturating_sub(middle)..end.saturating_sub(middle)));
                    parts.push((left, start..end.min(middle)));
                }
                _ => return None,
            }
        }
        None
    }
}
