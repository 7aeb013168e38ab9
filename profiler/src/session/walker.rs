//! Keeps the process table and the kernel's cache in step with perf's records, and finishes walks.

use profiler_common::reason::Reason;
use profiler_common::stack::{Miss, StackPage};

use crate::bpf::records::Change;
use crate::bpf::{Counts, Events};
use crate::processes::{CodeNews, ProcessTable};
use crate::unwind::{LiveMemory, StackCopy, Unwinder};

pub struct Walker {
    pub table: ProcessTable,
    /// Both are since the collector last took them.
    pub exited_tids: Vec<u32>,
    pub throttles: u64,
    unwinder: Unwinder,
    /// Most processes are then sampled once at most, so their files are not all opened at first.
    samples_seldom: bool,
}

impl Walker {
    pub fn new(unwinder: Unwinder, samples_seldom: bool) -> Self {
        Self {
            table: ProcessTable::default(),
            exited_tids: Vec::new(),
            throttles: 0,
            unwinder,
            samples_seldom,
        }
    }

    /// Returns whether there were any.
    pub fn apply_records(&mut self, events: &mut Events) -> bool {
        let changes = events.read();
        let had_records = !changes.records.is_empty();
        for record in &changes.records {
            match record.change {
                Change::Throttle => self.throttles += 1,
                Change::Exit { tid, .. } => self.exited_tids.push(tid),
                _ => {}
            }
        }
        self.table.apply(changes).into_iter().for_each(|key| self.unwinder.invalidate(key));
        had_records
    }

    fn catch_up(&mut self, events: &mut Events, time_ns: u64) {
        if events.read_until_ns() < time_ns {
            self.apply_records(events);
        }
    }

    /// For a walk that missed the kernel's cache.
    pub fn finish_from_copy(&mut self, miss: &mut Miss, pages: &[StackPage], events: &mut Events) {
        self.catch_up(events, miss.time_ns);
        let mut view = self.table.view(&miss.process, miss.cursor.pc, miss.time_ns);
        if !(self.samples_seldom && view.is_first_walk()) {
            self.unwinder.teach(miss, &mut view);
        }
        let copy_end = Reason::from_code(miss.copy_end.into()).unwrap_or(Reason::BeyondCopy);
        self.unwinder.finish(miss, StackCopy(pages), copy_end, &mut view);
    }

    /// For a thread that an iterator found off the CPU.
    pub fn finish_sleeper(&mut self, miss: &mut Miss, events: &mut Events, counts: &Counts) {
        // It has no user stack.
        if miss.process.key == 0 {
            return;
        }
        self.catch_up(events, miss.time_ns);
        let kernel_part = miss.stack;
        let mut view = self.table.view(&miss.process, miss.cursor.pc, miss.time_ns);
        let memory = LiveMemory::new(miss.process.tid);
        self.unwinder.finish(miss, memory, Reason::UnreadableStack, &mut view);
        // Once a thread has run, its memory no longer goes with its registers.
        if !counts.is_still_waiting(miss.global_tid, miss.token) {
            miss.stack = kernel_part;
            miss.stack.truncate(Reason::ThreadMovedOn);
        }
    }

    pub fn take_code_news(&mut self) -> Vec<CodeNews> {
        let code_news = self.table.take_code_news();
        for news in &code_news {
            if let CodeNews::Gone(code) = news {
                self.unwinder.forget(*code);
            }
        }
        code_news
    }

    /// Every sample from before `settled_ns` has been walked.
    pub fn tidy(&mut self, settled_ns: u64, now_ns: u64) {
        self.table.tidy(settled_ns, now_ns);
        self.unwinder.release_pages();
    }
}
