//! Decodes where one instruction leads.

use iced_x86::{Decoder, DecoderOptions, Register};

use crate::arch::Flow;

/// Also returns the address after it.
pub fn of(code: &[u8; 16], address: u64) -> (Flow, u64) {
    let decoded = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    (super::instructions::flow(&decoded, Register::None), decoded.next_ip())
}
