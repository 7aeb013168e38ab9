//! Reads the copy of a stack that the kernel sent.

use profiler_common::stack::{COPIED_PAGE_BYTES as PAGE_BYTES, StackPage};
use profiler_common::walk::Memory;

use crate::binaries::LiveMemory;

/// Where a walk in user space reads its stack.
pub trait WalkedStack: Memory {
    /// Whether the thread has run since, so that its pointers into the heap may have gone stale.
    const IS_COPY: bool;
}

impl WalkedStack for LiveMemory {
    const IS_COPY: bool = false;
}

impl WalkedStack for StackCopy<'_> {
    const IS_COPY: bool = true;
}

/// The pages that came with a miss, in order of address.
#[derive(Clone, Copy)]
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
