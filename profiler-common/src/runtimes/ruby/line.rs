//! The line that a frame is on.

use super::{Cursor, Layout};
use crate::runtimes::{Heap, follow};

/// The size of `iseq_insn_info_entry`, which starts with the line.
const ENTRY_BYTES: u64 = 12;
/// An index gives the ranks of this many positions outright, nine to a word. Blocks follow.
const DIRECT_POSITIONS: u64 = 54;
const BLOCK_POSITIONS: u64 = 512;
const BLOCK_BYTES: u64 = 80;

/// Returns 0 if it is unknown, as it is in a frame for which the JIT has not yet stored a `pc`.
#[inline(never)]
pub fn of_frame(layout: &Layout, cursor: &mut Cursor, process: &mut impl Heap) -> u32 {
    let (body, lines) = (&mut cursor.fields, layout.body_lines);
    if body.read(process, cursor.body, u64::from(lines) + 32).is_err() {
        return 0;
    }
    let (size, instructions) = (body.at(4), body.at(8));
    // The `pc` is past the instruction that is running.
    let position = (cursor.pc.wrapping_sub(instructions) / 8).saturating_sub(1);
    if position >= size {
        return 0;
    }
    let (entries, count) = (body.at(lines), u64::from(body.at(lines.wrapping_add(16)) as u32));
    let index = body.at(lines.wrapping_add(24));
    let entry = if count == 1 { 0 } else { rank(process, index, position).wrapping_sub(1) };
    if entry >= count {
        return 0;
    }
    follow(process, entries.wrapping_add(entry * ENTRY_BYTES), 0) as u32
}

/// How many entries start at or before `position`, by the `succ_index_table` at `index`.
#[inline(never)]
fn rank(process: &mut impl Heap, index: u64, position: u64) -> u64 {
    let Some(rest) = position.checked_sub(DIRECT_POSITIONS) else {
        return follow(process, index.wrapping_add(position / 9 * 8), 0) >> (position % 9 * 7)
            & 0x7f;
    };
    // A block has the rank before it, the ranks of its later words within it, and a bit for each
    // position.
    let block = index.wrapping_add(DIRECT_POSITIONS / 9 * 8 + rest / BLOCK_POSITIONS * BLOCK_BYTES);
    let word = rest % BLOCK_POSITIONS / 64;
    let before_block = u64::from(follow(process, block, 0) as u32);
    let before_word = match word {
        0 => 0,
        _ => follow(process, block, 8) >> ((word - 1) * 9) & 0x1ff,
    };
    let bits = follow(process, block.wrapping_add(word * 8), 16) << (63 - rest % 64);
    before_block + before_word + u64::from(bits.count_ones())
}
