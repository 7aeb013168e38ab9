//! Reads frames that lie side by side, several at a time.

use bytemuck::{Pod, Zeroable};

use super::{Fields, Heap};
use crate::reason::Reason;

/// A block never crosses a page. A frame that starts in it may.
const BLOCK_BYTES: u64 = 1024;
const WORDS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Window {
    /// The addresses that are held.
    start: u64,
    end: u64,
    /// Where the current frame is among them.
    offset: u64,
    fields: Fields<WORDS>,
}

impl Window {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.end = 0;
    }

    /// Makes the `bytes` at `address` the current frame.
    #[inline(always)]
    pub fn read(
        &mut self,
        process: &mut impl Heap,
        address: u64,
        bytes: u64,
    ) -> Result<(), Reason> {
        let end = address.saturating_add(bytes);
        if (address < self.start) | (end > self.end) && !self.fetch(process, address, end) {
            return Err(Reason::CorruptScriptFrames);
        }
        self.offset = address.wrapping_sub(self.start);
        Ok(())
    }

    #[inline(never)]
    fn fetch(&mut self, process: &mut impl Heap, address: u64, end: u64) -> bool {
        (self.start, self.end) = (address / BLOCK_BYTES * BLOCK_BYTES, 0);
        let bytes = end.wrapping_sub(self.start).max(BLOCK_BYTES);
        let is_read = self.fields.read(process, self.start, bytes).is_ok();
        if is_read {
            self.end = self.start.wrapping_add(bytes);
        }
        is_read
    }

    /// As [`Fields::at`], in the current frame.
    #[inline(always)]
    pub fn at(&self, offset: u16) -> u64 {
        self.fields.at(offset.wrapping_add(self.offset as u16))
    }
}
