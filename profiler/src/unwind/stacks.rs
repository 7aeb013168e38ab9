//! What each stack id stands for.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::reason::Reason;
use profiler_common::stack::{Stack, StackId};

use crate::batch::RawStack;

/// Each epoch, the kernel sends again what is still in use, and the rest is dropped.
const DRAINS_PER_EPOCH: u64 = 30;
/// An id sent before one drain may be counted just after it, and so be read by the next.
const DRAINS_IN_FLIGHT: u64 = 2;

/// Whether the drain with this number, counted from 0, must make the kernel send everything again.
pub fn starts_epoch(drain: u64) -> bool {
    drain > 0 && drain.is_multiple_of(DRAINS_PER_EPOCH)
}

/// A map that keeps what has been used since the current epoch began.
pub struct Recent<K, V> {
    /// Each value comes with the last drain that used it.
    entries: HashMap<K, (V, u64)>,
    drain: u64,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::default(), drain: 0 }
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn get(&mut self, key: &K) -> Option<&V> {
        let (value, last_drain) = self.entries.get_mut(key)?;
        *last_drain = self.drain;
        Some(value)
    }

    pub fn get_or_add(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let (value, last_drain) = self.entries.entry(key).or_insert_with(|| (make(), 0));
        *last_drain = self.drain;
        value
    }

    pub fn finish_drain(&mut self) {
        let oldest = self.drain.saturating_sub(DRAINS_IN_FLIGHT);
        if starts_epoch(oldest) {
            self.entries.retain(|_, (_, last_drain)| *last_drain >= oldest);
        }
        self.drain += 1;
    }
}

struct Entry {
    stack: Arc<RawStack>,
    /// Merging waits for the first count, since only then are all its functions sure to be known.
    is_merged: bool,
}

#[derive(Default)]
pub struct StackTable {
    hashed: Recent<StackId, Entry>,
    /// The hashed id behind each token, and the last drain that used it.
    tokens: HashMap<StackId, (StackId, u64)>,
}

impl StackTable {
    pub fn add(&mut self, stack: RawStack) {
        self.hashed.get_or_add(stack.id, || Entry { stack: Arc::new(stack), is_merged: false });
    }

    /// For a walk that user space finished.
    pub fn add_as(&mut self, token: StackId, stack: &Stack) {
        self.add(stack.into());
        self.tokens.insert(token, (stack.id(), self.hashed.drain));
    }

    /// `merge` puts script frames in their places. This also keeps the stack from being forgotten.
    pub fn get(
        &mut self,
        mut id: StackId,
        merge: impl FnOnce(&RawStack) -> Option<RawStack>,
    ) -> Arc<RawStack> {
        if let Some((hashed, last_drain)) = self.tokens.get_mut(&id) {
            (id, *last_drain) = (*hashed, self.hashed.drain);
        }
        if self.hashed.get(&id).is_none() {
            id = StackId::without_frames(id.reason().unwrap_or(Reason::StackRingFull));
        }
        let bare = || Entry { stack: Arc::new(RawStack::bare(id, id.reason())), is_merged: true };
        let entry = self.hashed.get_or_add(id, bare);
        if !std::mem::replace(&mut entry.is_merged, true)
            && let Some(merged) = merge(&entry.stack)
        {
            entry.stack = Arc::new(merged);
        }
        entry.stack.clone()
    }

    pub fn finish_drain(&mut self) {
        let drain = self.hashed.drain;
        self.tokens.retain(|_, (_, last_drain)| *last_drain + DRAINS_IN_FLIGHT > drain);
        for (id, _) in self.tokens.values() {
            self.hashed.get(id);
        }
        self.hashed.finish_drain();
    }
}
