//! Decodes where one instruction leads.

use crate::arch::Flow;

/// Also returns the address after it.
pub fn of(code: &[u8; 16], address: u64) -> (Flow, u64) {
    let word = super::encoding::words(code).next().unwrap_or(0);
    (super::instructions::flow(word, address, None), address.wrapping_add(4))
}
