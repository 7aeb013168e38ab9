//! Finds positions in the code of Maglev, V8's middle compiler, which in Node 24 has no table of them.
//!
//! Each place where that code can deoptimise has a position, though: every call, and every check.
//! Other code takes the position of the next such place.

use super::objects::Objects;
use super::positions::Position;
use crate::arch::path::likely_path;

/// In an `InstructionStream`, the pointer to its relocations.
const RELOCATIONS: u64 = 16;
/// After the inlinings, the deoptimisation data has three counts and then three slots for each exit.
const FIRST_EXIT: u64 = 4;
const SLOTS_PER_EXIT: u64 = 3;
const EXIT_OFFSET: u64 = 2;
const MOST_PLACES: u32 = 1 << 16;

/// Where the parts of a piece of compiled code are.
#[derive(Clone, Copy)]
pub struct Parts {
    pub stream: u64,
    pub data: u64,
    pub start: u64,
    pub bytes: u32,
}

pub fn position(code: Parts, offset: u32, objects: &mut Objects<'_, '_>) -> Option<Position> {
    let calls = calls(code, objects)?;
    let exit_of_call = |end| calls.iter().find(|call| call.0 == end).map(|call| call.1);
    let exit = exit_of_call(offset.into()).or_else(|| {
        let exits = exits(code, objects)?;
        let pc = code.start + u64::from(offset);
        likely_path(pc, |address| objects.memory.get(address, 0)).find_map(|step| {
            let target = step.target.map(|target| target.wrapping_sub(code.start));
            let check = target.and_then(|target| exits.iter().position(|&exit| exit == target));
            check.map(|exit| exit as u64).or(exit_of_call(step.end.wrapping_sub(code.start)))
        })
    })?;
    let relocations = objects.field(code.stream, RELOCATIONS)?;
    position_of_exit(objects.byte_array(relocations)?, exit)
}

/// The offset of each exit in the code.
fn exits(code: Parts, objects: &mut Objects<'_, '_>) -> Option<Vec<u64>> {
    let first = objects.constants.code.inlinings + FIRST_EXIT + EXIT_OFFSET;
    let slots = (0..MOST_PLACES.into()).map(|exit: u64| first + SLOTS_PER_EXIT * exit);
    Some(slots.map_while(|slot| objects.item(code.data, slot)).map(|number| number >> 32).collect())
}

/// The return offset of each call that has an exit, and that exit. They are in the table of
/// safepoints that follows the code, whose header states the width of each column.
fn calls(code: Parts, objects: &mut Objects<'_, '_>) -> Option<Vec<(u64, u64)>> {
    let table = code.start + u64::from(code.bytes);
    let header: [u32; 4] = objects.memory.get(table, 0)?;
    let [_stack_slots, count, widths, _tagged_slots] = header;
    let [registers, offset, exit] = [1, 4, 7].map(|shift| (widths >> shift & 7) as usize);
    let has_exits = widths & 1 != 0;
    if !has_exits || count > MOST_PLACES {
        return Some(Vec::new());
    }
    // The offset, the exit plus one, the exit's own offset, a count of spills, and the registers.
    let row_bytes = offset + exit + offset + 1 + registers;
    let rows =
        objects.memory.bytes(table + size_of_val(&header) as u64, row_bytes * count as usize)?;
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let call =
        |row: &[u8]| Some((number(&row[..offset]), number(&row[offset..][..exit]).checked_sub(1)?));
    Some(rows.chunks(row_bytes).filter_map(call).collect())
}

/// Relocations are written backwards. An exit has four in a row, of consecutive kinds: its script
/// offset, its inlining, a one-byte reason and its index. Each starts with its kind and a distance.
fn position_of_exit(mut relocations: Vec<u8>, exit: u64) -> Option<Position> {
    const STARTS: [usize; 4] = [0, 6, 12, 15];
    relocations.reverse();
    relocations.windows(21).find_map(|records| {
        let follows = |(index, &start): (usize, &usize)| {
            records[start] == records[0].wrapping_add(4 * index as u8) && records[start + 1] == 0
        };
        STARTS.iter().enumerate().skip(1).all(follows).then_some(())?;
        let value =
            |index: usize| Some(i32::from_le_bytes(*records[STARTS[index] + 2..].first_chunk()?));
        (value(3)? as u64 == exit).then_some(Position::new(value(0)?, value(1)?))
    })
}
