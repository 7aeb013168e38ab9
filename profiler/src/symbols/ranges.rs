//! Finds the ranges that hold an address.

use std::ops::Range;

/// A search looks at this many ranges. Real tables overlap only in aliases and the odd nested
/// function.
const MOST_OVERLAPS: usize = 16;

pub struct RangeIndex<T>(Vec<(Range<u64>, T)>);

impl<T> Default for RangeIndex<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> RangeIndex<T> {
    /// Of ranges that start together, the first given is found first.
    pub fn new(mut entries: Vec<(Range<u64>, T)>) -> Self {
        entries.reverse();
        entries.sort_by_key(|(range, _)| range.start);
        entries.shrink_to_fit();
        Self(entries)
    }

    /// Returns the entries that hold `address`, innermost first.
    pub fn covering(&self, address: u64) -> impl Iterator<Item = &(Range<u64>, T)> {
        let started = &self.0[..self.0.partition_point(|(range, _)| range.start <= address)];
        started.iter().rev().take(MOST_OVERLAPS).filter(move |(range, _)| address < range.end)
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        self.covering(address).next().map(|(_, value)| value)
    }

    pub fn ranges(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.iter().map(|(range, _)| range)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_belong_to_nothing_and_the_innermost_wins() {
        let index =
            RangeIndex::new(vec![(40..50, 'c'), (10..30, 'a'), (15..20, 'b'), (40..50, 'd')]);
        let found = [9, 10, 15, 20, 30, 49, 50].map(|address| *index.get(address).unwrap_or(&'-'));
        assert_eq!(String::from_iter(found), "-aba-c-");
    }
}
