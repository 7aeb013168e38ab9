//! Our side of the kernel's cache of mappings and rules.

use std::sync::Arc;

use parking_lot::Mutex;
use profiler_common::cache::{Cache, CodeSize, MAX_MAPPINGS, chunk_key};
use profiler_common::control::Shared;
use profiler_common::frame::Frame;

use super::writer::{self, Writer};
use crate::bpf::SharedArray;
use crate::processes::Span;

/// No process has this many pages of code, so any address outside its mappings is a miss.
pub const UNKNOWN_SIZE: CodeSize = 0;

pub struct KernelCache {
    shared: Arc<SharedArray<Shared>>,
    programs: Mutex<Writer>,
    chunks: Mutex<Writer>,
}

impl std::ops::Deref for KernelCache {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        &self.shared.first().cache
    }
}

impl KernelCache {
    pub fn new(shared: Arc<SharedArray<Shared>>) -> Self {
        Self { shared, programs: Mutex::default(), chunks: Mutex::default() }
    }

    pub fn write_mappings(&self, key: u64, size: CodeSize, mut spans: Vec<Span>) {
        let mut words = vec![if spans.len() > MAX_MAPPINGS { UNKNOWN_SIZE } else { size }];
        if spans.len() > MAX_MAPPINGS {
            // The largest hold the most samples. The rest are walked from copies.
            spans.sort_by_key(|span| std::cmp::Reverse(span.end - span.start));
            spans.truncate(MAX_MAPPINGS);
            spans.sort_by_key(|span| span.start);
        }
        words.extend(spans.iter().flat_map(|span| [span.start, span.end, span.bias]));
        self.programs.lock().insert(&(**self).programs, key, &words, spans.len());
    }

    /// Drops a program's mappings. This cannot wait, since a stale hit is never corrected.
    pub fn invalidate(&self, key: u64) {
        writer::remove(&(**self).programs, key);
    }

    /// `rows` are those of the chunk that holds `frame`.
    pub fn write_rules(&self, frame: Frame, rows: &[u64]) {
        self.chunks.lock().insert(&(**self).chunks, chunk_key(frame), rows, rows.len());
    }
}
