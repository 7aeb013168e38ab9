//! Our side of the kernel's cache of mappings and rules.

use bytemuck::Zeroable;
use parking_lot::Mutex;
use profiler_common::cache::{Block, Cache, CodeSize, MAX_MAPPINGS, Tables, chunk_key};
use profiler_common::frame::Frame;
use profiler_common::runtimes::Description;

use super::writer::{self, Writer};
use crate::bpf::{CacheMemory, SharedArray};
use crate::processes::Span;

/// No process has this many pages of code, so any address outside its mappings is a miss.
pub const UNKNOWN_SIZE: CodeSize = 0;

pub struct KernelCache {
    memory: CacheMemory,
    programs: Mutex<Writer>,
    chunks: Mutex<Writer>,
}

impl KernelCache {
    pub fn new(memory: CacheMemory) -> Self {
        let writer = |range| Mutex::new(Writer::new(memory.blocks.clone(), range));
        let programs = writer(0..memory.mapping_blocks);
        let chunks = writer(memory.mapping_blocks..memory.blocks.len());
        Self { memory, programs, chunks }
    }

    pub fn read(&self) -> Cache<'_, &SharedArray<Block>> {
        Cache { tables: self.tables(), blocks: &*self.memory.blocks }
    }

    fn tables(&self) -> &Tables {
        &self.memory.shared.first().cache
    }

    pub fn write_mappings(&self, key: u64, size: CodeSize, runtime_key: u64, mut spans: Vec<Span>) {
        let mut words =
            vec![if spans.len() > MAX_MAPPINGS { UNKNOWN_SIZE } else { size }, runtime_key];
        if spans.len() > MAX_MAPPINGS {
            // The largest hold the most samples. The rest are walked from copies.
            spans.sort_by_key(|span| std::cmp::Reverse(span.end - span.start));
            spans.truncate(MAX_MAPPINGS);
            spans.sort_by_key(|span| span.start);
        }
        words.extend(spans.iter().flat_map(|span| [span.start, span.end, span.bias]));
        self.programs.lock().insert(&self.tables().programs, key, &words, spans.len());
    }

    pub fn write_runtime(&self, key: u64, description: &Description) {
        let mut known = Description::zeroed();
        if self.read().describe_runtime(key, &mut known)
            && bytemuck::bytes_of(&known) == bytemuck::bytes_of(description)
        {
            return;
        }
        let words: &[u64; 16] = bytemuck::cast_ref(description);
        self.programs.lock().insert(&self.tables().programs, key, words, 0);
    }

    /// Drops a program's mappings. This cannot wait, since a stale hit is never corrected.
    pub fn invalidate(&self, key: u64) {
        writer::remove(&self.tables().programs, key);
    }

    /// `rows` are those of the chunk that holds `frame`.
    pub fn write_rules(&self, frame: Frame, rows: &[u64]) {
        self.chunks.lock().insert(&self.tables().chunks, chunk_key(frame), rows, rows.len());
    }
}
