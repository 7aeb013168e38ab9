//! Decodes where one instruction leads.

use super::instructions::decode;
use crate::arch::Flow;

/// Also returns the address after it.
pub fn of(code: &[u8; 16], address: u64) -> (Flow, u64) {
    let (flow, bytes) =
        decode(code, address).next().map_or((Flow::Stop, 4), |it| (it.flow, it.length));
    (flow, address.wrapping_add(bytes.into()))
}
