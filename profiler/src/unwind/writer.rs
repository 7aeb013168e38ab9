//! Writes one table of the kernel's cache. See [`profiler_common::cache`] for its layout and its protocol.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use profiler_common::cache::{BLOCK_WORDS, Block, Entry, Run, RunTable};

use crate::bpf::SharedArray;

/// Lays runs down in a circle, so the oldest make way for the newest.
pub struct Writer {
    blocks: Arc<SharedArray<Block>>,
    /// The words that this table has, of all those in the blocks.
    circle: Range<usize>,
    next_word: usize,
    serial: u64,
    /// Oldest first. An entry may have been replaced since.
    written: VecDeque<(u64, Run)>,
}

impl Writer {
    pub fn new(blocks: Arc<SharedArray<Block>>, own_blocks: Range<usize>) -> Self {
        let circle = own_blocks.start * BLOCK_WORDS..own_blocks.end * BLOCK_WORDS;
        Self { blocks, next_word: circle.start, circle, serial: 0, written: VecDeque::new() }
    }

    /// `words` is not empty, and fits in a block.
    pub fn insert(&mut self, table: &RunTable, key: u64, words: &[u64], items: usize) {
        let block_end = self.next_word.next_multiple_of(BLOCK_WORDS);
        if self.next_word + words.len() > block_end {
            self.evict_until(table, block_end);
            self.next_word =
                if block_end == self.circle.end { self.circle.start } else { block_end };
        }
        let (first, end) = (self.next_word, self.next_word + words.len());
        self.evict_until(table, end);
        // No reader may see the new words while it still sees an entry for the old.
        std::sync::atomic::fence(SeqCst);
        let Block(block) =
            self.blocks.get(first / BLOCK_WORDS).expect("the circle is in the blocks");
        let slots = &block[first % BLOCK_WORDS..];
        slots.iter().zip(words).for_each(|(slot, &word)| slot.store(word, Relaxed));
        (self.next_word, self.serial) = (end, self.serial + 1);
        let run = Run::new(first as u32, items as u32, self.serial);
        self.written.push_back((key, run));

        if let Some((entry, _)) = table.find(key) {
            return entry.run.store(run.0, SeqCst);
        }
        let age = |entry: &&Entry| {
            (entry.key.load(Relaxed) == 0, run.0.wrapping_sub(entry.run.load(Relaxed)))
        };
        if let Some(entry) = table.set(key).iter().max_by_key(age) {
            entry.key.store(0, SeqCst);
            entry.run.store(run.0, SeqCst);
            entry.key.store(key, SeqCst);
        }
    }

    /// Clears the entries of the runs that start between the write position and `end`.
    fn evict_until(&mut self, table: &RunTable, end: usize) {
        let is_in_the_way =
            |(_, run): &mut (u64, Run)| (self.next_word..end).contains(&(run.first() as usize));
        while let Some((key, run)) = self.written.pop_front_if(is_in_the_way) {
            if table.find(key).is_some_and(|(_, current)| current == run) {
                remove(table, key);
            }
        }
    }
}

pub fn remove(table: &RunTable, key: u64) {
    if let Some((entry, _)) = table.find(key) {
        entry.key.store(0, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::cache::{CHUNK_BYTES, Cache, chunk_key, row};
    use profiler_common::control::Shared;
    use profiler_common::frame::{CodeId, Frame};

    use super::*;

    #[test]
    fn many_times_its_capacity_gives_right_answers_or_none() {
        let shared = SharedArray::<Shared>::anonymous(1);
        let blocks = Arc::new(SharedArray::anonymous(40));
        let cache = Cache { tables: &shared.first().cache, blocks: &*blocks };
        let mut writer = Writer::new(blocks.clone(), 8..40);
        let mut random = fastrand::Rng::with_seed(1);
        // In file `code`, a rule starts every `code % 61 + 1` bytes, and says where it is.
        let rule_at = |code: u32, offset: u32| {
            u64::from(code) << 16 | u64::from(offset - offset % (code % 61 + 1))
        };
        let (mut hits, mut misses) = (0, 0);
        for code in 1..3000 {
            let offsets = (0..CHUNK_BYTES).step_by(code as usize % 61 + 1);
            let rows: Vec<_> = offsets.map(|offset| row(offset, rule_at(code, offset))).collect();
            writer.insert(
                &cache.tables.chunks,
                chunk_key(Frame::native(CodeId(code), 0)),
                &rows,
                rows.len(),
            );
            for asked in [code, random.u32(1..=code), random.u32(1..=code)] {
                let offset = random.u32(..CHUNK_BYTES);
                match cache.rule(Frame::native(CodeId(asked), offset)) {
                    Some(rule) => (hits += 1, assert_eq!(rule, rule_at(asked, offset))),
                    None => (misses += 1, assert!(code - asked > 100, "{asked} went too soon")),
                };
            }
        }
        assert!(hits > 4000 && misses > 2000, "{hits} hits, {misses} misses");
        let others = blocks.iter().take(8).flat_map(|block| &block.0);
        assert!(others.map(|word| word.get()).all(|word| word == 0), "it left its own blocks");
    }
}
