//! Gives each distinct piece of code one id, for as long as anything uses it.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Code, CodeId, Contents, JitProcess};

/// A file that nothing maps stays this long, since the same programs tend to run again.
const IDLE_FILE_NS: u64 = 120_000_000_000;
/// Above this many, idle files go sooner. Each is a mapping of ours, and those are limited.
const MANY_CODES: usize = 2048;
/// Long enough for the last samples of a process to have been drained.
const IDLE_NS: u64 = 3_000_000_000;

/// Holding one of these keeps its id in use.
pub type KnownCode = Arc<Code>;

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
    /// Each comes with the time since which nothing has held it.
    known: HashMap<CodeId, (KnownCode, Option<u64>)>,
    last_serial: u32,
    news: Vec<CodeNews>,
}

impl Codes {
    pub fn add(&mut self, contents: Contents, base: u64) -> KnownCode {
        self.last_serial = self.last_serial % CodeId::MAX_SERIAL + 1;
        let id = CodeId::new(self.last_serial, matches!(contents, Contents::Jit(_)));
        let known = Arc::new(Code { id, contents });
        self.news.push(CodeNews::Found { code: Code::clone(&known), base });
        self.known.insert(id, (known.clone(), None));
        known
    }

    /// Restarts the code's idle time.
    pub fn keep(&mut self, id: CodeId) {
        self.known.entry(id).and_modify(|(_, idle_since_ns)| *idle_since_ns = None);
    }

    pub fn take_news(&mut self) -> Vec<CodeNews> {
        std::mem::take(&mut self.news)
    }

    /// Lets go of code that no process has mapped for a while. Returns the JITs still in use.
    pub fn tidy(&mut self, now_ns: u64) -> Vec<Arc<JitProcess>> {
        let mut jits = Vec::new();
        let is_crowded = self.known.len() > MANY_CODES;
        self.known.retain(|&id, (known, idle_since_ns)| {
            let contents = &known.contents;
            if Arc::strong_count(known) > 1 {
                *idle_since_ns = None;
                if let Contents::Jit(process) = contents {
                    jits.push(process.clone());
                }
                return true;
            }
            let idle_since = *idle_since_ns.get_or_insert(now_ns);
            let stays = if matches!(contents, Contents::File(_)) && !is_crowded {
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
        jits
    }
}
