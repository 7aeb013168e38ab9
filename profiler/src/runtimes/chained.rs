//! A runtime that keeps a chain of frames beside the native stack, and reports each function's
//! names at its first sighting.

use std::ops::Range;

use profiler_common::frame::ScriptId;
use profiler_common::runtimes::{
    self, Chain, FunctionReport, Heap, MOST_STEPS, Process, Workspace,
};
use profiler_common::stack::Stack;

use super::{Role, ScriptFunction, Sources};
use crate::binaries::LiveMemory;

pub trait Chained {
    /// Runs the runtime's chain to its end, as the kernel would.
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>);

    /// Returns `None` if the runtime's own tracebacks hide the function.
    fn function(&self, report: &FunctionReport, sources: &Sources<'_>) -> Option<ScriptFunction>;

    fn line(&self, table: &LineTable, position: u16) -> Option<u32>;

    /// The frame to add when the interpreter's own code is in this function of the C library.
    fn marker_for(&self, callee: &str) -> Option<&'static str>;
}

pub trait ChainedBuild: Send + Sync {
    fn role(&self, address: u64) -> Role;

    /// `bias` is what a process has added to the file's addresses. If the process's executable is
    /// another file, its bytes and its bias are given too.
    fn describe(&self, bias: u64, executable: Option<(&[u8], u64)>) -> [u64; 15];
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
        if C::start(workspace, self) {
            stack.begin_scripts();
            let mut steps = 0..MOST_STEPS;
            while steps.next().is_some() && runtimes::advance::<C>(workspace, stack, self) {}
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
