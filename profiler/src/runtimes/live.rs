//! Runs a runtime's chain from user space, on a thread that is blocked.

use std::ops::Range;

use profiler_common::frame::ScriptId;
use profiler_common::runtimes::{self, Chain, FunctionReport, MOST_STEPS, Process, Workspace};
use profiler_common::stack::Stack;

use crate::binaries::LiveMemory;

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

impl Process for LiveProcess<'_> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        self.memory.read(address, bytes).is_some()
    }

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
