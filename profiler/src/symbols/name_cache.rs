//! Remembers what one file's offsets are called, for as long as samples keep meeting them.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::{Named, NamedFrame};
use crate::profile::Binary;

pub struct NameCache {
    binary: Arc<Binary>,
    by_offset: HashMap<u64, CachedName>,
    bytes: usize,
    /// A copy of [`super::file::ParsedFile::retry_at`], since the parsed file may be dropped first.
    pub retry_at: Option<Instant>,
}

struct CachedName {
    named: Arc<Named>,
    /// Whether the name was asked for since the last sweep.
    was_used: bool,
}

impl NameCache {
    pub fn new(binary: Binary) -> Self {
        Self { binary: Arc::new(binary), by_offset: HashMap::default(), bytes: 0, retry_at: None }
    }

    pub fn contains(&self, offset: u64) -> bool {
        self.by_offset.contains_key(&offset)
    }

    /// Adds the name of `offset`, which must not have one yet.
    pub fn insert(&mut self, offset: u64, address: u64, frames: Vec<NamedFrame>) {
        let named = Arc::new(Named { binary: self.binary.clone(), address, frames });
        self.bytes += named.memory_bytes();
        self.by_offset.insert(offset, CachedName { named, was_used: false });
    }

    /// Returns the name of `offset`, and keeps it through the next sweep.
    pub fn get(&mut self, offset: u64) -> Option<Arc<Named>> {
        let cached = self.by_offset.get_mut(&offset)?;
        cached.was_used = true;
        Some(cached.named.clone())
    }

    /// Drops the names that were not used since the last sweep.
    pub fn sweep(&mut self) {
        self.by_offset.retain(|_, cached| std::mem::take(&mut cached.was_used));
        self.by_offset.shrink_to(2 * self.by_offset.len());
        self.bytes = self.by_offset.values().map(|cached| cached.named.memory_bytes()).sum();
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::FrameKind;

    #[test]
    fn endless_new_addresses_take_no_more_memory_and_the_hot_ones_are_looked_up_once() {
        const HOT: std::ops::Range<u64> = 0..10;
        let mut cache = NameCache::new(Binary { path: "a".into(), build_id: String::new() });
        let (mut hot_lookups, mut sizes) = (0, Vec::new());
        for round in 1..=50 {
            for offset in HOT.chain(round * 1000..(round + 1) * 1000) {
                if !cache.contains(offset) {
                    hot_lookups += u64::from(HOT.contains(&offset));
                    let frame = NamedFrame::new("f".into(), FrameKind::User);
                    cache.insert(offset, offset, vec![frame]);
                }
                assert_eq!(cache.get(offset).unwrap().address, offset);
            }
            cache.sweep();
            sizes.push(cache.memory_bytes());
        }
        assert_eq!(hot_lookups, HOT.end);
        assert!(sizes.iter().all(|&size| size == sizes[0]), "{sizes:?}");

        cache.sweep();
        assert_eq!(cache.memory_bytes(), size_of::<NameCache>());
        assert_eq!(cache.by_offset.capacity(), 0);
    }
}
