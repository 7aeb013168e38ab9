//! What each stack id stands for.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::reason::Reason;
use profiler_common::stack::{Stack, StackId};

use crate::batch::RawStack;

/// Each epoch, the kernel sends again the stacks that are still in use, and the rest are dropped.
const DRAINS_PER_EPOCH: u64 = 30;
/// An id sent before one drain may be counted just after it, and so be read by the next.
const DRAINS_IN_FLIGHT: u64 = 2;

/// Whether the drain with this number, counted from 0, must make the kernel send its stacks again.
pub fn starts_epoch(drain: u64) -> bool {
    drain > 0 && drain.is_multiple_of(DRAINS_PER_EPOCH)
}

struct Entry {
    stack: Arc<RawStack>,
    last_drain: u64,
}

#[derive(Default)]
pub struct StackTable {
    hashed: HashMap<StackId, Entry>,
    tokens: HashMap<StackId, Entry>,
    drain: u64,
}

impl StackTable {
    pub fn add(&mut self, stack: RawStack) -> Arc<RawStack> {
        let entry = self.hashed.entry(stack.id);
        let entry = entry.or_insert_with(|| Entry { stack: Arc::new(stack), last_drain: 0 });
        entry.last_drain = self.drain;
        entry.stack.clone()
    }

    /// For a walk that user space finished.
    pub fn add_as(&mut self, token: StackId, stack: &Stack) {
        let entry = Entry { stack: self.add(stack.into()), last_drain: self.drain };
        self.tokens.insert(token, entry);
    }

    /// This also keeps the stack from being forgotten.
    pub fn get(&mut self, id: StackId) -> Arc<RawStack> {
        let table = if id.is_token() { &mut self.tokens } else { &mut self.hashed };
        if let Some(entry) = table.get_mut(&id) {
            entry.last_drain = self.drain;
            return entry.stack.clone();
        }
        let reason = id.reason().unwrap_or(Reason::StackRingFull);
        let id = StackId::without_frames(reason);
        self.add(RawStack { id, frames: Box::default(), flaw: Some(reason) })
    }

    pub fn finish_drain(&mut self) {
        let oldest = self.drain.saturating_sub(DRAINS_IN_FLIGHT);
        self.tokens.retain(|_, entry| entry.last_drain > oldest || self.drain < DRAINS_IN_FLIGHT);
        if oldest.is_multiple_of(DRAINS_PER_EPOCH) {
            self.hashed.retain(|_, entry| entry.last_drain >= oldest);
        }
        self.drain += 1;
    }
}
