//! Remembers what one file's offsets are called, for as long as samples keep meeting them.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::{Named, NamedFrame};
use crate::profile::Binary;

pub struct Answers {
    binary: Arc<Binary>,
    by_offset: HashMap<u64, Answer>,
    bytes: usize,
    /// As [`super::file::ParsedFile::retry_at`], which may leave its cache sooner.
    pub retry_at: Option<Instant>,
}

struct Answer {
    named: Arc<Named>,
    /// Since the last sweep.
    was_used: bool,
}

impl Answers {
    pub fn new(binary: Binary) -> Self {
        Self { binary: Arc::new(binary), by_offset: HashMap::default(), bytes: 0, retry_at: None }
    }

    pub fn contains(&self, offset: u64) -> bool {
        self.by_offset.contains_key(&offset)
    }

    /// `offset` has no answer yet.
    pub fn insert(&mut self, offset: u64, address: u64, frames: Vec<NamedFrame>) {
        let named = Arc::new(Named { binary: self.binary.clone(), address, frames });
        self.bytes += named.memory_bytes();
        self.by_offset.insert(offset, Answer { named, was_used: false });
    }

    /// Also keeps it through the next sweep.
    pub fn get(&mut self, offset: u64) -> Option<Arc<Named>> {
        let answer = self.by_offset.get_mut(&offset)?;
        answer.was_used = true;
        Some(answer.named.clone())
    }

    /// Drops what was not used since the last sweep.
    pub fn sweep(&mut self) {
        self.by_offset.retain(|_, answer| std::mem::take(&mut answer.was_used));
        self.by_offset.shrink_to(2 * self.by_offset.len());
        self.bytes = self.by_offset.values().map(|answer| answer.named.memory_bytes()).sum();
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
        let mut answers = Answers::new(Binary { path: "a".into(), build_id: String::new() });
        let (mut hot_lookups, mut sizes) = (0, Vec::new());
        for round in 1..=50 {
            for offset in HOT.chain(round * 1000..(round + 1) * 1000) {
                if !answers.contains(offset) {
                    hot_lookups += u64::from(HOT.contains(&offset));
                    let frame = NamedFrame::new("f".into(), FrameKind::User);
                    answers.insert(offset, offset, vec![frame]);
                }
                assert_eq!(answers.get(offset).unwrap().address, offset);
            }
            answers.sweep();
            sizes.push(answers.memory_bytes());
        }
        assert_eq!(hot_lookups, HOT.end);
        assert!(sizes.iter().all(|&size| size == sizes[0]), "{sizes:?}");

        answers.sweep();
        assert_eq!(answers.memory_bytes(), size_of::<Answers>());
        assert_eq!(answers.by_offset.capacity(), 0);
    }
}
