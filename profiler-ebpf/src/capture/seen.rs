//! The stacks and script functions that user space has been sent in this epoch.
//!
//! An id has two places, and pushes out the older of those there. That costs only a second send.

use profiler_common::word::Word;

use crate::sys::{maps, setting};

#[inline(always)]
fn places(id: u64) -> Option<&'static [Word; 2]> {
    maps::seen(id as u32 & setting!(seen_mask))
}

#[inline(always)]
pub fn contains(id: u64, epoch: u64) -> bool {
    let stamped = id.wrapping_add(epoch);
    places(id).is_some_and(|[newer, older]| newer.get() == stamped || older.get() == stamped)
}

#[inline(always)]
pub fn insert(id: u64, epoch: u64) {
    if let Some([newer, older]) = places(id) {
        older.set(newer.get());
        newer.set(id.wrapping_add(epoch));
    }
}
