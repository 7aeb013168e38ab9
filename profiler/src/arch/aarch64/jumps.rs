//! Finds jumps in machine code.

use super::encoding::{placed, signed_field, words};
use super::instructions::flow;
use crate::arch::Flow;

/// Where each jump leads, in `code` that is loaded at `address`.
pub fn far_jump_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    placed(code, address).filter_map(|(word, address)| flow(word, address, None).target())
}

/// The same for each `bl` and `b`.
pub fn call_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let calls = placed(code, address).filter(|(word, _)| word >> 26 & 0x1f == 5);
    calls.map(|(word, address)| address.wrapping_add_signed(4 * signed_field(word, 0, 26)))
}

/// Where `code` leads, if it ends in a jump. `end` is the address after it.
pub fn final_jump_target(code: &[u8], end: u64) -> Option<u64> {
    let Flow::Jump(target) = flow(words(code).next_back()?, end.wrapping_sub(4), None) else {
        return None;
    };
    Some(target)
}
