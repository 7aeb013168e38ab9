//! Keeps a hostile file from costing more than its own names.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::binaries::worker;
use crate::text::printable_path;

/// How long one table of one file may take for one batch of addresses.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const HURRIED_LIMIT: Duration = Duration::from_secs(1);

thread_local! {
    static CONTAINING: Cell<bool> = const { Cell::new(false) };
}

/// Runs parsers that may panic on what is in the file at `path`.
pub fn contain_panic<T>(path: &Path, parse: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if CONTAINING.get() { log::debug!("{info}") } else { previous(info) }
        }));
    });
    let outer = CONTAINING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(parse));
    CONTAINING.set(outer);
    match result {
        Err(payload) if worker::is_left_behind(&*payload) => panic::resume_unwind(payload),
        _ => result.inspect_err(|_| log::debug!("{} is corrupt", printable_path(path))).ok(),
    }
}

pub struct Deadline<'a> {
    started: Instant,
    hurry: &'a AtomicBool,
}

impl<'a> Deadline<'a> {
    pub fn start(hurry: &'a AtomicBool) -> Self {
        Self { started: Instant::now(), hurry }
    }

    pub fn has_passed(&self) -> bool {
        self.started.elapsed() > if self.hurry.load(Relaxed) { HURRIED_LIMIT } else { TIME_LIMIT }
    }
}
