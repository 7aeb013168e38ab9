//! Gives each distinct piece of code one id, for as long as anything uses it.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use profiler_common::stack::Frame;

use crate::binaries::{Code, CodeId, Source};

/// A file that nothing maps stays this long, since the same programs tend to run again.
const IDLE_FILE_NS: u64 = 120_000_000_000;
/// Above this many, idle files go sooner. Each is a mapping of ours, and those are limited.
const MANY_CODES: usize = 2048;
/// Long enough for the last samples of a process to have been drained.
const IDLE_NS: u64 = 3_000_000_000;

pub struct KnownCode {
    pub code: Code,
    idle_since_ns: Cell<Option<u64>>,
}

/// What the naming side must hear, in order.
pub enum CodeNews {
    /// `base` plus a frame's offset is its position in the code.
    Found {
        code: Code,
        base: u64,
    },
    Gone(CodeId),
}

#[derive(Default)]
pub struct Codes {
    known: HashMap<CodeId, Rc<KnownCode>>,
    last_serial: u32,
    news: Vec<CodeNews>,
}

impl Codes {
    pub fn add(&mut self, source: Source, base: u64) -> Rc<KnownCode> {
        self.last_serial = self.last_serial % (Frame::ANONYMOUS_CODE - 1) + 1;
        let anonymous = if matches!(source, Source::Jit(_)) { Frame::ANONYMOUS_CODE } else { 0 };
        let code = Code { id: CodeId(self.last_serial | anonymous), source };
        self.news.push(CodeNews::Found { code: code.clone(), base });
        let known = Rc::new(KnownCode { code, idle_since_ns: Cell::new(None) });
        self.known.insert(known.code.id, known.clone());
        known
    }

    /// Restarts its idle time.
    pub fn keep(&self, id: CodeId) {
        self.known.get(&id).inspect(|known| known.idle_since_ns.set(None));
    }

    pub fn take_news(&mut self) -> Vec<CodeNews> {
        std::mem::take(&mut self.news)
    }

    /// Lets go of code that no process has mapped for a while.
    pub fn tidy(&mut self, now_ns: u64) {
        let is_crowded = self.known.len() > MANY_CODES;
        self.known.retain(|&id, known| {
            let source = &known.code.source;
            if Rc::strong_count(known) > 1 {
                known.idle_since_ns.set(None);
                if let Source::Jit(process) = source {
                    process.keep_map_in_reach();
                }
                return true;
            }
            let idle_since = known.idle_since_ns.get().unwrap_or(now_ns);
            known.idle_since_ns.set(Some(idle_since));
            let stays = if matches!(source, Source::File(_)) && !is_crowded {
                IDLE_FILE_NS
            } else {
                IDLE_NS
            };
            let is_kept = now_ns - idle_since < stays;
            if !is_kept {
                self.news.push(CodeNews::Gone(id));
            }
            is_kept
        });
    }
}
