//! Finishes the walks that missed the kernel's cache, and loads what they lacked.
//!
//! User space keeps no rules of its own: it fills the cache and reads the answer back.

mod cache;
mod memory;
pub mod rules;

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::cache::{CHUNK_BYTES, Cache, MAX_MAPPINGS, Mapped, chunk_key, row};
use profiler_common::control::Shared;
use profiler_common::reason::Reason;
use profiler_common::rule::{Kind, Rule};
use profiler_common::stack::{Frame, Miss};
use profiler_common::walk::{Code, Located, Memory, Progress};

use cache::Writer;
pub use memory::{LiveMemory, StackCopy};
use rules::{Elf, Landmarks, RuleMaker};

use crate::binaries::{CodeFile, CodeId, Source, watchdog};
use crate::bpf::SharedArray;
use crate::processes::View;

/// No process has this many pages of code, so any address outside its mappings is a miss.
const UNKNOWN_STAMP: u64 = 0;

pub struct Unwinder {
    shared: Rc<SharedArray<Shared>>,
    frame_pointers_only: bool,
    processes: Writer,
    rules: Rules,
}

#[derive(Default)]
struct Rules {
    writer: Writer,
    maker: Option<RuleMaker>,
    landmarks: HashMap<CodeId, Landmarks>,
    /// The files that have pages in our resident set.
    read: HashMap<CodeId, Arc<CodeFile>>,
}

impl Unwinder {
    pub fn new(shared: Rc<SharedArray<Shared>>, frame_pointers_only: bool) -> Self {
        Self { shared, frame_pointers_only, processes: Writer::default(), rules: Rules::default() }
    }

    /// Walks on until `miss.stack` is whole or marked. `unreadable` is the reason to give if the
    /// walk needs a word that `memory` lacks.
    pub fn finish(
        &mut self,
        miss: &mut Miss,
        memory: impl Memory,
        unreadable: Reason,
        view: &mut View<'_>,
    ) {
        let mut walked = Walked {
            cache: &self.shared.first().cache,
            rules: (!self.frame_pointers_only).then_some(&mut self.rules),
            view,
            time_ns: miss.time_ns,
            memory,
            code: LiveMemory::new(miss.process.tid),
        };
        while miss.cursor.advance(&mut miss.stack, &mut walked) == Progress::More {}
        if miss.stack.truncation() == Some(Reason::UnreadableStack) {
            miss.stack.truncate(unreadable);
        }
    }

    /// Gives the kernel a sampled program's mappings, unless it has what this miss needs.
    pub fn teach(&mut self, miss: &Miss, view: &mut View<'_>) {
        let (process, cache) = (&miss.process, &self.shared.first().cache);
        let stamp = if view.is_complete() { process.code_pages } else { UNKNOWN_STAMP };
        let is_current = match cache.frame(process.key, miss.cursor.pc) {
            None => false,
            Some(Mapped::At(_)) => true,
            Some(Mapped::Outside(known)) => {
                known == stamp && view.frame(miss.cursor.pc, miss.time_ns).is_none()
            }
        };
        if view.is_running() && !is_current {
            self.write_mappings(process.key, stamp, view);
        }
    }

    /// Drops the kernel's copy of a program's mappings at once: a stale hit is never corrected.
    pub fn invalidate(&mut self, key: u64) {
        cache::remove(&self.shared.first().cache.processes, key);
    }

    fn write_mappings(&mut self, key: u64, stamp: u64, view: &mut View<'_>) {
        let mut spans = view.spans();
        let mut words = vec![if spans.len() > MAX_MAPPINGS { UNKNOWN_STAMP } else { stamp }];
        if spans.len() > MAX_MAPPINGS {
            // The largest hold the most samples. The rest are walked from copies.
            spans.sort_by_key(|span| std::cmp::Reverse(span.end - span.start));
            spans.truncate(MAX_MAPPINGS);
            spans.sort_by_key(|span| span.start);
        }
        words.extend(spans.iter().flat_map(|span| [span.start, span.end, span.bias]));
        self.processes.insert(&self.shared.first().cache.processes, key, &words, spans.len());
    }

    /// Rules are made once, so what they were made from need not stay in memory.
    pub fn release_pages(&mut self) {
        self.rules.read.drain().for_each(|(_, file)| file.bytes().release_pages());
    }

    pub fn forget(&mut self, code: CodeId) {
        self.rules.landmarks.remove(&code);
    }
}

impl Rules {
    fn get(&mut self, cache: &Cache, frame: Frame, source: &Source) -> u64 {
        let load = || {
            self.load(cache, frame, source);
            cache.rule(frame)
        };
        cache.rule(frame).or_else(load).unwrap_or(Rule::of_kind(Kind::Unsupported).pack())
    }

    fn load(&mut self, cache: &Cache, frame: Frame, source: &Source) {
        let rows = match source {
            Source::File(file) => self.make(frame, file),
            _ => None,
        };
        let rows = rows
            .unwrap_or_else(|| vec![row(0, Rule::frame_pointer(Reason::FileOutOfReach).pack())]);
        self.writer.insert(&cache.chunks, chunk_key(frame), &rows, rows.len());
    }

    fn make(&mut self, frame: Frame, file: &Arc<CodeFile>) -> Option<Vec<u64>> {
        let code = CodeId(frame.code());
        self.read.insert(code, file.clone());
        let (maker, landmarks, to_read) =
            (self.maker.take(), self.landmarks.remove(&code), file.clone());
        let read = move || {
            let (bytes, layout, frames) = (to_read.bytes(), to_read.layout(), to_read.frames());
            let (mut maker, landmarks) =
                (maker.unwrap_or_default(), landmarks.unwrap_or_else(|| Landmarks::find(bytes)));
            let start = frame.offset() / CHUNK_BYTES * CHUNK_BYTES;
            (maker.rows(Elf { bytes, layout, frames }, &landmarks, start.into()), maker, landmarks)
        };
        let (rows, maker, landmarks) = watchdog::run_unless_disk(file.device(), file.path(), read)?;
        self.maker = Some(maker);
        self.landmarks.insert(code, landmarks);
        Some(rows)
    }
}

/// A process as it was at the time of a sample.
struct Walked<'a, 'table, M> {
    cache: &'a Cache,
    rules: Option<&'a mut Rules>,
    view: &'a mut View<'table>,
    time_ns: u64,
    memory: M,
    code: LiveMemory,
}

impl<M: Memory> Memory for Walked<'_, '_, M> {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.memory.word(address)
    }
}

impl<M> Code for Walked<'_, '_, M> {
    fn locate(&mut self, address: u64) -> Located {
        let Some((frame, known)) = self.view.frame(address, self.time_ns) else {
            return Located::NotCode;
        };
        let rule = match &mut self.rules {
            None => Rule::frame_pointer(Reason::NoFramePointer).pack(),
            Some(_) if frame.is_anonymous() => {
                Rule::for_anonymous_code(self.code.word(address.wrapping_add(1)).unwrap_or(0))
                    .pack()
            }
            Some(rules) => rules.get(self.cache, frame, &known.code.source),
        };
        Located::Code(frame, rule)
    }
}
