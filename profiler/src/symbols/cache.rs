//! Keeps the most recently used values, within limits on their number and total size.

use lru::LruCache;

use crate::binaries::CodeId;

/// Holds a value for each binary. A value is taken out for use, and put back with its new size.
pub struct BoundedCache<T> {
    entries: LruCache<CodeId, (usize, T)>,
    bytes: usize,
    most_entries: usize,
    most_bytes: usize,
}

impl<T> BoundedCache<T> {
    pub fn new(most_entries: usize, most_bytes: usize) -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0, most_entries, most_bytes }
    }

    pub fn take(&mut self, id: CodeId) -> Option<T> {
        let (bytes, value) = self.entries.pop(&id)?;
        self.bytes -= bytes;
        Some(value)
    }

    /// Adds `value`, and drops the oldest entries until it fits or is alone.
    pub fn put(&mut self, id: CodeId, bytes: usize, value: T) {
        self.take(id);
        while (self.entries.len() >= self.most_entries || self.bytes + bytes > self.most_bytes)
            && let Some((_, (freed, _))) = self.entries.pop_lru()
        {
            self.bytes -= freed;
        }
        self.bytes += bytes;
        self.entries.put(id, (bytes, value));
    }

    /// Calls `shrink` on each value, which returns its new size. The order of use stays the same.
    pub fn shrink_each(&mut self, mut shrink: impl FnMut(&mut T) -> usize) {
        self.bytes = 0;
        for (_, (bytes, value)) in &mut self.entries {
            *bytes = shrink(value);
            self.bytes += *bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_go_first() {
        let mut cache = BoundedCache::new(3, 100);
        for id in [0, 1, 2, 0, 3] {
            cache.put(CodeId(id), 10, id);
        }
        assert_eq!(cache.take(CodeId(1)), None);
        cache.put(CodeId(4), 90, 4);
        assert_eq!([0, 2, 3, 4].map(|id| cache.take(CodeId(id))), [None, None, Some(3), Some(4)]);
    }

    #[test]
    fn shrinking_makes_room() {
        let mut cache = BoundedCache::new(3, 100);
        (0..2).for_each(|id| cache.put(CodeId(id), 50, id));
        cache.shrink_each(|_| 10);
        cache.put(CodeId(2), 90, 2);
        assert_eq!([0, 1, 2].map(|id| cache.take(CodeId(id))), [None, Some(1), Some(2)]);
    }
}
