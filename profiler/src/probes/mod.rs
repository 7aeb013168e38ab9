//! Turns the names that `-e` and `--call` take into places to attach to. It attaches nothing.

mod allocators;
mod binary;
mod calls;
mod command;
mod counters;
mod events;
mod exits;
mod functions;
mod kprobes;
mod libraries;
pub mod listing;
mod names;
mod nearest;
mod running;
mod scope;
pub mod sweep;
#[cfg(test)]
mod tests;
mod tracepoints;
pub mod usdt;
mod variables;

use std::fs::File;
use std::sync::Arc;

pub use allocators::{Allocator, Allocators, Code as AllocatorCode};
pub use calls::resolve_calls;
pub use counters::USUAL_EVENTS;
pub use events::{canonical_event, resolve_event};
pub use nearest::nearest;
pub use running::{matches_now, running_targets};
pub use variables::variable_at;

/// An instruction to put a uprobe on.
#[derive(Clone, Debug)]
pub struct Site {
    /// It is held open, so that it stays the same file. The sites of one name share it.
    pub file: Arc<File>,
    /// The instruction's offset in the file.
    pub offset: u64,
    /// The offset in the file of a USDT probe's semaphore, or 0 if there is none.
    pub semaphore_offset: u64,
    /// Whether the kernel can do without single-stepping the instruction.
    pub is_emulated: bool,
}

#[derive(Clone, Debug)]
pub enum EventSource {
    /// `kind` and `config` are perf's. With no usual period, the event is sampled by frequency.
    Perf {
        kind: u32,
        config: u64,
        usual_period: Option<u64>,
    },
    /// The name has no subsystem.
    Tracepoint(String),
    SystemCallEntry(u32),
    SystemCallExit(u32),
    Uprobes(Vec<Site>),
    Kprobe(String),
}

/// A place that every call of a function passes, before it does anything slow.
#[derive(Clone, Debug)]
pub struct Entry {
    pub site: Site,
    /// The distance from the stack pointer at the site up to the return address.
    pub pushed_bytes: u16,
}

#[derive(Clone, Debug)]
pub enum CallTarget {
    SystemCall(u32),
    /// `returns` are return instructions, which other functions may run too.
    Function {
        entries: Vec<Entry>,
        returns: Vec<Site>,
    },
}
