//! How the native walk gets through the code that a chained runtime's JIT has made.

use bytemuck::{Pod, Zeroable};

use super::{Description, RuntimeId};

/// Such code has no unwind rules and no frame pointer, but all its frames are alike.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct GeneratedCode {
    /// The anonymous code among these addresses is the JIT's.
    pub start: u64,
    pub bytes: u64,
    /// If the code runs in a frame of the interpreter's, an address that can stand for it; else 0.
    pub host: u64,
    /// Otherwise, the packed rule for its own frames.
    pub rule: u64,
}

impl GeneratedCode {
    /// A runtime that has any puts this first in its description.
    #[inline(always)]
    pub fn of(description: &Description) -> Self {
        let Description { runtime, words: [start, bytes, host, rule, ..] } = *description;
        let has_any = runtime == RuntimeId::Ruby as u64 || runtime == RuntimeId::Php as u64;
        Self { start, bytes: if has_any { bytes } else { 0 }, host, rule }
    }

    /// The address to look up in place of `address`.
    #[inline(always)]
    pub fn stand_in(&self, address: u64) -> u64 {
        if self.host != 0 && self.holds(address) { self.host } else { address }
    }

    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}
