//! Finds jumps in machine code.

use super::encoding::{opcode, placed, signed_field};
use super::instructions::flow;
use crate::arch::Flow;

/// A function that uses a table of contents starts with this much that its own file's calls skip.
const GLOBAL_ENTRY_BYTES: u64 = 8;

/// Where each jump leads, in `code` that is loaded at `address`.
pub fn far_jump_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    placed(code, address).filter_map(|(word, address)| flow(word, address, 0).target())
}

/// Where each function that a `bl` or a `b` leads to may start: there, or at a global entry point
/// just before.
pub fn call_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let calls = placed(code, address).filter(|(word, _)| word >> 26 == opcode::BRANCH);
    let targets = calls.map(|(word, at)| at.wrapping_add_signed(4 * signed_field(word, 2, 24)));
    targets.flat_map(|target| [target, target.wrapping_sub(GLOBAL_ENTRY_BYTES)])
}

/// Where `code` leads, if it ends in a jump. `end` is the address after it.
pub fn final_jump_target(code: &[u8], end: u64) -> Option<u64> {
    match flow(u32::from_le_bytes(*code.last_chunk()?), end.wrapping_sub(4), 0) {
        Flow::Jump(target) => Some(target),
        _ => None,
    }
}
