//! A set of address ranges that a signal handler can search.

#![deny(unsafe_code)]

use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Ranges are counted in units of the smallest page size that Linux has.
const UNIT_BYTES: usize = 4096;
/// A slot's low bits hold a length of under 32 GiB. The rest hold a start address of 53 bits.
const LENGTH_BITS: u32 = 23;
const FREE: u64 = 0;
const SLOTS_PER_BLOCK: usize = 512;

/// A list of blocks of slots, which grows and never shrinks, so that a search needs no lock.
///
/// Each range is packed into one word. A search therefore never pairs the start of one range with
/// the length of the next to use the slot.
pub struct Registry {
    slots: [AtomicU64; SLOTS_PER_BLOCK],
    next: OnceLock<Box<Registry>>,
}

/// Keeps a range in its registry until it is dropped.
#[derive(Debug)]
pub struct Registration<'a>(&'a AtomicU64);

impl Registry {
    pub const fn new() -> Self {
        Self { slots: [const { AtomicU64::new(FREE) }; SLOTS_PER_BLOCK], next: OnceLock::new() }
    }

    /// Adds the mapping at `start`, a page boundary. Returns `None` if no slot can express it.
    pub fn add(&self, start: usize, bytes: usize) -> Option<Registration<'_>> {
        let length = Some(bytes.div_ceil(UNIT_BYTES) as u64).filter(|it| it >> LENGTH_BITS == 0)?;
        let range = ((start / UNIT_BYTES) as u64).checked_mul(1 << LENGTH_BITS)? | length;
        let mut block = self;
        loop {
            let mut free = block.slots.iter().filter(|slot| slot.load(SeqCst) == FREE);
            match free.find(|slot| slot.compare_exchange(FREE, range, SeqCst, SeqCst).is_ok()) {
                Some(slot) => return Some(Registration(slot)),
                None => block = block.next.get_or_init(|| Box::new(Self::new())),
            }
        }
    }

    /// This search neither blocks nor allocates.
    pub fn contains(&self, address: usize) -> bool {
        let blocks = iter::successors(Some(self), |block| block.next.get().map(Box::as_ref));
        blocks.flat_map(|block| &block.slots).any(|slot| {
            let range = slot.load(SeqCst);
            let (start, length) = (range >> LENGTH_BITS, range % (1 << LENGTH_BITS));
            (start..start + length).contains(&((address / UNIT_BYTES) as u64))
        })
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.store(FREE, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_found_to_the_end_of_its_last_page_until_it_is_dropped() {
        let (registry, start, bytes) = (Registry::new(), 0xfff0_0000_0000, 16 << 30);
        let registration = registry.add(start, bytes - 1).unwrap();
        let probes = [0, start - 1, start, start + bytes - 1, start + bytes];
        assert_eq!(probes.map(|at| registry.contains(at)), [false, false, true, true, false]);
        drop(registration);
        assert_eq!(probes.map(|at| registry.contains(at)), [false; 5]);
    }

    #[test]
    fn slots_are_used_again() {
        let registry = Registry::new();
        (0..2 * SLOTS_PER_BLOCK).for_each(|_| drop(registry.add(UNIT_BYTES, 1).unwrap()));
        assert!(registry.next.get().is_none());
    }
}
