//! Reads the copy of a stack that the kernel sent.

use profiler_common::stack::{COPIED_PAGE_BYTES as PAGE_BYTES, StackPage};
use profiler_common::walk::Memory;

/// The pages that came with a miss, in order of address.
pub struct StackCopy<'a>(pub &'a [StackPage]);

impl Memory for StackCopy<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let index = self
            .0
            .binary_search_by_key(&(address & !(PAGE_BYTES - 1)), |page| page.address)
            .ok()?;
        Some(u64::from_ne_bytes(
            *self.0[index].bytes[(address % PAGE_BYTES) as usize..].first_chunk()?,
        ))
    }
}
