//! Finds the compiled code at an address, and the functions and positions that it stands for.

use profiler_common::runtimes::steps::Site;
use profiler_common::runtimes::v8::TAG;

use super::maglev::{self, Parts};
use super::objects::{HIGHEST_ADDRESS, Objects};
use super::positions::{self, Position};

const SCANNED_BYTES: u64 = 4096;
const LARGEST_CODE_BYTES: u64 = 1 << 20;
/// In an `InstructionStream`, the pointer to its `Code`.
const STREAM_CODE: u64 = 8;
const KIND: u32 = 15;
const REGULAR_EXPRESSION_KIND: u32 = 3;
/// The opcodes that make the operands of the next one wider.
const WIDE: u8 = 0;
const EXTRA_WIDE: u8 = 1;
const MAGLEV_WITHOUT_POSITIONS: u16 = 24;
const MOST_INLINED: usize = 64;
/// An inlining is its caller's position, and then the callee's index among the literals.
const INLINING_BYTES: usize = 16;

pub enum Code {
    Optimised(Optimised),
    Baseline(Baseline),
    RegularExpression,
}

pub struct Optimised {
    /// The outermost function.
    pub shared: u64,
    parts: Parts,
    positions: u64,
    offset: u32,
}

pub struct Baseline {
    pub bytecode: u64,
    offsets: u64,
    offset: u32,
}

/// Nothing leads from an address to its code but a search for the object's header.
#[derive(Default)]
pub struct CodeFinder {
    /// The first word of every such header, once one has been found.
    map: Option<u64>,
}

impl CodeFinder {
    pub fn find(&mut self, site: &Site, objects: &mut Objects<'_, '_>) -> Option<Code> {
        let (types, layout) = (&objects.constants.types, &objects.constants.code);
        let holder = self.holder(site.pc, objects)?;
        let code = match types.instructions == types.code {
            true => holder,
            false => objects.field(holder, STREAM_CODE)?,
        };
        objects.of_type(code, types.code)?;
        let start = holder - TAG + layout.instructions;
        let offset = u32::try_from(site.pc.checked_sub(start)?).ok()?;
        let bytes = objects.get(code, layout.instruction_bytes)?;
        let is_unchanged = objects.memory.word(site.pc, 0)? == site.detail;
        (is_unchanged && offset <= bytes).then_some(())?;

        let flags = layout.flags.and_then(|flags| objects.get::<u32>(code, flags));
        if flags.is_some_and(|flags| flags & KIND == REGULAR_EXPRESSION_KIND) {
            return Some(Code::RegularExpression);
        }
        let (data, positions) =
            (objects.field(code, layout.data)?, objects.field(code, layout.positions)?);
        if let Some(bytecode) = objects.bytecode_in(data) {
            return Some(Code::Baseline(Baseline { bytecode, offsets: positions, offset }));
        }
        let shared = objects.item(data, layout.shared)?;
        let shared = objects.unwrapped(shared, types.shared)?;
        let parts = Parts { stream: holder, data, start, bytes };
        Some(Code::Optimised(Optimised { shared, parts, positions, offset }))
    }

    fn holder(&mut self, pc: u64, objects: &mut Objects<'_, '_>) -> Option<u64> {
        let mut end = pc & !7;
        while pc - end < LARGEST_CODE_BYTES {
            let start = end.checked_sub(8)? / SCANNED_BYTES * SCANNED_BYTES;
            let bytes = objects.memory.bytes(start, (end - start) as usize)?;
            let mut words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            if let Some(index) = words.rposition(|word| self.is_map(word, objects)) {
                return Some(start + 8 * index as u64 + TAG);
            }
            end = start;
        }
        None
    }

    fn is_map(&mut self, word: u64, objects: &mut Objects<'_, '_>) -> bool {
        if self.map.is_none() && word & 7 == TAG && word < HIGHEST_ADDRESS {
            let describes = objects.get(word, objects.constants.map_instance_type);
            // The map of a map is its own map.
            let mut is_map = || {
                let meta = objects.field(word, 0)?;
                Some(objects.field(meta, 0)? == meta)
            };
            let is_it =
                is_map() == Some(true) && describes == Some(objects.constants.types.instructions);
            self.map = is_it.then_some(word);
        }
        self.map == Some(word)
    }
}

impl Optimised {
    /// Each function at the address and its position in its script, innermost first.
    pub fn places(&self, objects: &mut Objects<'_, '_>) -> Option<Vec<(u64, Option<u32>)>> {
        let (layout, major) = (&objects.constants.code, objects.constants.major);
        let table = objects.byte_array(self.positions).unwrap_or_default();
        let mut position = match table.is_empty() && major == MAGLEV_WITHOUT_POSITIONS {
            true => maglev::position(self.parts, self.offset, objects)?,
            // The address is that of the next instruction to run.
            false => positions::at(&table, major, self.offset.checked_sub(1)?)?,
        };
        let (mut places, mut inlinings) = (Vec::new(), None);
        while let Some(id) = position.inlining() {
            (places.len() < MOST_INLINED).then_some(())?;
            if inlinings.is_none() {
                inlinings = objects
                    .item(self.parts.data, layout.inlinings)
                    .and_then(|it| objects.byte_array(it));
            }
            let entry = *inlinings.as_ref()?.as_chunks::<INLINING_BYTES>().0.get(id)?;
            let [caller, literal] = bytemuck::cast::<_, [u64; 2]>(entry);
            // A function that is inlined into itself has no literal.
            let shared = match u64::try_from(literal as i32) {
                Ok(index) => objects
                    .item(self.parts.data, layout.literals)
                    .and_then(|it| objects.item(it, index))?,
                Err(_) => self.shared,
            };
            places.push((shared, position.script_offset()));
            position = Position(caller);
        }
        places.push((self.shared, position.script_offset()));
        Some(places)
    }
}

impl Baseline {
    /// The instruction that is running, as the interpreter would count its offset. The table has the
    /// size of the prologue, and then that of each instruction's code.
    pub fn bytecode_offset(&self, objects: &mut Objects<'_, '_>) -> Option<u64> {
        let constants = objects.constants;
        let mut table = objects.byte_array(self.offsets)?.into_iter();
        let (mut code_end, mut offset) = (positions::number(&mut table)?, constants.bytecode_data);
        let [plain, wide, extra_wide] = constants.instruction_sizes.as_ref()?;
        loop {
            code_end = code_end.checked_add(positions::number(&mut table)?)?;
            if code_end >= self.offset.into() {
                return offset.checked_sub(TAG);
            }
            offset += u64::from(match objects.get::<[u8; 2]>(self.bytecode, offset)? {
                [WIDE, opcode] => wide.get(usize::from(opcode))?.checked_add(1)?,
                [EXTRA_WIDE, opcode] => extra_wide.get(usize::from(opcode))?.checked_add(1)?,
                [opcode, _] => *plain.get(usize::from(opcode))?,
            });
        }
    }
}

/// The position in its script of an instruction. `offset` counts from the bytecode's tagged address,
/// as the interpreter's does.
pub fn source_position(bytecode: u64, offset: u64, objects: &mut Objects<'_, '_>) -> Option<u32> {
    let constants = objects.constants;
    let offset = offset.checked_add(TAG)?.checked_sub(constants.bytecode_data)?.try_into().ok()?;
    let table = objects.field(bytecode, constants.bytecode_positions)?;
    positions::at(&objects.byte_array(table)?, constants.major, offset)?.script_offset()
}
