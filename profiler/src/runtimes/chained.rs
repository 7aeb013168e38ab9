//! A runtime that keeps a chain of frames beside the native stack, and reports each function's
//! names at its first sighting.

use std::ops::Range;

use profiler_common::frame::ScriptId;
use profiler_common::runtimes::{self, Chain, FunctionReport, Heap, Process, Text, Workspace};
use profiler_common::stack::Stack;

use super::symbols::{Elf64, Symbols};
use super::{Role, ScriptFunction, Sources};
use crate::binaries::LiveMemory;

const CUT_TEXT_BYTES: usize = Text::MOST_BYTES as usize - 3;

pub trait Chained {
    /// Runs the runtime's chain to its end, as the kernel would.
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>);

    /// Returns `None` if the runtime's own tracebacks hide the function.
    fn function(&self, report: &FunctionReport, sources: &Sources<'_>) -> Option<ScriptFunction>;

    /// Unless a runtime says otherwise, a position is a line.
    fn line(&self, _table: &LineTable, position: u16) -> Option<u32> {
        (position != 0).then_some(position.into())
    }

    /// Whether it has stacks whose outermost frame looks corrupt, since it returns to nowhere.
    fn has_unmarked_roots(&self) -> bool {
        false
    }

    /// Whether markers apply to this interpreter's calls.
    fn has_markers(&self) -> bool {
        false
    }

    /// The frame to add when the interpreter's own code is in this function of the C library.
    fn marker_for(&self, _callee: &str) -> Option<&'static str> {
        None
    }
}

pub trait ChainedBuild: Send + Sync {
    fn role(&self, address: u64) -> Role;

    fn describe(&self, host: &Host<'_>) -> [u64; 15];
}

/// A process that has loaded an interpreter's file.
pub struct Host<'a> {
    /// What it has added to the file's addresses.
    pub bias: u64,
    /// If its executable is another file, the bytes and the bias of that.
    pub executable: Option<(&'a [u8], u64)>,
    /// Code that no file holds, in memory that it shares with its forks.
    pub shared_jit_code: Option<Range<u64>>,
    /// A process with a perf map keeps the names that the map gives.
    pub has_perf_map: &'a dyn Fn() -> bool,
    pub memory: &'a LiveMemory,
}

impl Host<'_> {
    /// The address of an exported variable that is at `own` in the interpreter's file. An executable
    /// that names a library's variable has a copy of it, and the library then uses that.
    pub(super) fn variable(&self, name: &str, own: u64) -> u64 {
        let copy = self.executable.and_then(|(bytes, bias)| {
            Some(
                Symbols::<Elf64>::parse(bytes, |_| false)?.exported(name)?.start.wrapping_add(bias),
            )
        });
        copy.unwrap_or(own.wrapping_add(self.bias))
    }

    /// Where some of the file's addresses start in the process, and how many there are.
    pub(super) fn span(&self, addresses: &Range<u64>) -> [u64; 2] {
        [addresses.start.wrapping_add(self.bias), addresses.end.saturating_sub(addresses.start)]
    }
}

/// The programs whose names start with `$name`.
macro_rules! programs {
    ($id:expr, $name:literal) => {
        RuntimePrograms {
            id: $id,
            on_tick: concat!($name, "_on_tick"),
            on_trace: concat!($name, "_on_trace"),
            on_probe: concat!($name, "_on_probe"),
        }
    };
}
pub(super) use programs;

/// The file that is shown for a function that is written in C.
pub(super) const BUILT_IN: &str = "<builtin>";

/// A report's scope, name and file. Each is UTF-8 if it can be, and otherwise Latin-1.
pub(super) fn texts(report: &FunctionReport) -> [String; 3] {
    [&report.scope, &report.name, &report.file].map(|text| match str::from_utf8(text.as_bytes()) {
        // A long one may have been cut inside a character.
        Err(error) if error.error_len().is_some() || error.valid_up_to() < CUT_TEXT_BYTES => {
            text.characters().collect()
        }
        _ => String::from_utf8_lossy(text.as_bytes()).into_owned(),
    })
}

/// It is as the runtime reported it.
pub struct LineTable {
    pub version: u32,
    pub first_line: u32,
    pub bytes: Box<[u8]>,
}

/// The process of a blocked thread, whose chain is run from user space.
pub struct LiveProcess<'a> {
    pub memory: LiveMemory,
    pub is_known: &'a dyn Fn(ScriptId) -> bool,
    /// The new functions that the walk has met, each with its line table.
    pub reports: Vec<(FunctionReport, Vec<u8>)>,
}

impl LiveProcess<'_> {
    pub(super) fn walk<C: Chain>(&mut self, workspace: &mut Workspace, stack: &mut Stack) {
        if runtimes::start::<C>(workspace, self) {
            stack.begin_scripts();
            while runtimes::advance::<C>(workspace, stack, self) {}
            stack.end_scripts();
        }
    }
}

impl Heap for LiveProcess<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        Heap::read(&mut self.memory, address, bytes)
    }
}

impl Process for LiveProcess<'_> {
    fn is_reported(&mut self, function: ScriptId) -> bool {
        (self.is_known)(function) || self.reports.iter().any(|(report, _)| report.id == function)
    }

    fn report(&mut self, function: &mut FunctionReport, line_table: &Range<u64>) -> bool {
        let mut table = vec![0; line_table.end.saturating_sub(line_table.start) as usize];
        if !self.read(line_table.start, &mut table) {
            table.clear();
        }
        self.reports.push((*function, table));
        true
    }
}
