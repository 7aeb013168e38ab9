//! Keeps a panic in a parser from costing more than the file that caused it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use super::worker;
use crate::text::printable_path;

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
