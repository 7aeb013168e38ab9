//! Finishes the walks that the kernel could not, and finds the frames behind each count.
//!
//! This takes the targets' files, so it runs on a [`Worker`] that can be left behind.

mod cache;
mod copy;
mod queue;
pub mod rules;
mod stacks;
mod walker;
mod writer;

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use foldhash::HashSet;
use parking_lot::Mutex;
use profiler_common::frame::Payload;
use profiler_common::reason::Reason;
use profiler_common::stack::Miss;

use cache::KernelCache;
use copy::StackCopy;
use queue::Job;
pub use queue::{Drain, Queue};
use stacks::StackTable;
pub use stacks::starts_epoch;
use walker::Walker;

use crate::batch::Batch;
use crate::binaries::worker::Worker;
use crate::binaries::{CodeNews, Finder, LiveMemory};
use crate::bpf::{Changes, Kernel, Plan, Waits};
use crate::processes::{ProcessTable, View};
use crate::{clock, procfs};

/// Ticks this far apart catch most processes once at most.
const SELDOM_NS: u64 = 10_000_000;

/// What outlives any one thread of the worker. No lock here is held while a file is read.
pub struct Unwinder {
    pub queue: Queue,
    processes: Mutex<ProcessTable>,
    finder: Finder,
    stacks: Mutex<StackTable>,
    cache: Arc<KernelCache>,
    waits: Arc<Waits>,
    frame_pointers_only: bool,
    /// Most processes are then sampled once at most, so their files are not all opened at first.
    samples_seldom: bool,
}

impl Unwinder {
    pub fn new(kernel: &Kernel, plan: &Plan) -> Self {
        Self {
            queue: Queue::new(kernel.rings.copy_capacity()),
            processes: Mutex::default(),
            finder: Finder::default(),
            stacks: Mutex::default(),
            cache: Arc::new(KernelCache::new(kernel.shared())),
            waits: kernel.waits(),
            frame_pointers_only: plan.frame_pointers_only,
            samples_seldom: !plan.follows_waits && plan.tick_ns() >= Some(SELDOM_NS),
        }
    }

    /// Brings the process table and the kernel's cache up to date. This reads no file.
    pub fn apply(&self, changes: Changes) {
        let mut processes = self.processes.lock();
        processes.apply(changes).into_iter().for_each(|key| self.cache.invalidate(key));
    }

    /// Does the queue's jobs until it is closed, or until nothing takes the batches.
    pub fn serve(self: Arc<Self>, batches: &SyncSender<Batch>) {
        let (cache, frame_pointers_only) = (self.cache.clone(), self.frame_pointers_only);
        let mut worker =
            Worker::new("unwinder", move || Walker::new(cache.clone(), frame_pointers_only));
        loop {
            let (this, batches) = (self.clone(), batches.clone());
            let ended = worker.run(move |walker| this.do_jobs(walker, &batches));
            // A panic over one process's files costs only the job that read them.
            if ended.is_some() || !self.queue.finish_current() {
                return self.queue.close();
            }
        }
    }

    fn do_jobs(&self, walker: &mut Walker, batches: &SyncSender<Batch>) {
        let mut miss = bytemuck::zeroed_box::<Miss>();
        while let Some(job) = self.queue.current() {
            match &*job {
                Job::Miss { walk, is_copy_dropped } => {
                    walk.unpack_into(&mut miss);
                    if *is_copy_dropped {
                        miss.copy_end = Reason::CopyRingFull as u32;
                    }
                    self.finish_from_copy(walker, &mut miss, StackCopy(&walk.pages));
                    self.stacks.lock().add_as(miss.token, &miss.stack);
                }
                Job::Sleeper(walk) => {
                    walk.unpack_into(&mut miss);
                    if !self.finish_sleeper(walker, &mut miss) {
                        walk.unpack_into(&mut miss);
                        miss.stack.truncate(Reason::ThreadMovedOn);
                    }
                    self.stacks.lock().add_as(miss.token, &miss.stack);
                }
                Job::Drain(drain) => {
                    let drain = drain.lock().take().unwrap_or_default();
                    if batches.send(self.resolve(walker, drain)).is_err() {
                        return;
                    }
                }
                &Job::Tidy { settled_ns } => {
                    let now_ns = clock::now_ns();
                    self.processes.lock().tidy(settled_ns, now_ns);
                    self.finder.tidy(now_ns);
                    walker.release_pages();
                }
            }
            self.queue.finish_current();
        }
    }

    fn view(&self, miss: &Miss) -> View<'_> {
        View::new(&self.processes, &self.finder, miss.program, miss.cursor.pc, miss.time_ns)
    }

    fn finish_from_copy(&self, walker: &mut Walker, miss: &mut Miss, copy: StackCopy<'_>) {
        let mut view = self.view(miss);
        if !(self.samples_seldom && view.is_first_walk) {
            walker.publish_mappings(miss, &mut view);
        }
        let copy_end = Reason::from_code(miss.copy_end.into()).unwrap_or(Reason::BeyondCopy);
        walker.finish(miss, copy, copy_end, &view);
    }

    /// Returns false if the thread has run meanwhile, so that its memory no longer went with its
    /// registers.
    fn finish_sleeper(&self, walker: &mut Walker, miss: &mut Miss) -> bool {
        let has_user_stack = miss.program.key != 0;
        if has_user_stack {
            let (view, memory) = (self.view(miss), LiveMemory::new(&miss.program));
            walker.finish(miss, memory, Reason::UnreadableStack, &view);
        }
        !has_user_stack || self.waits.is_still_waiting(miss.global_tid, miss.token)
    }

    fn resolve(&self, walker: &mut Walker, drain: Drain) -> Batch {
        let Drain { mut drained, new_stacks, throttles, reply } = drain;
        for (index, pid) in drained.unnamed_holders {
            drained.counts[index].1.labels.leaf.detail = procfs::name(pid).unwrap_or_default();
        }
        let mut stacks = self.stacks.lock();
        new_stacks.into_iter().for_each(|stack| drop(stacks.add(stack)));
        let counts =
            drained.counts.into_iter().map(|(key, count)| (key, count, stacks.get(key.stack)));
        let counts = counts.collect();
        // A wait that is still open may outlast its process's place in the table.
        for id in HashSet::from_iter(drained.held_stacks) {
            self.finder.keep(stacks.get(id).frames.iter().filter_map(
                |frame| match frame.payload() {
                    Payload::Native { code, .. } => Some(code),
                    _ => None,
                },
            ));
        }
        stacks.finish_drain();

        let code_news = self.finder.take_news();
        for news in &code_news {
            if let CodeNews::Gone(code) = news {
                walker.forget(*code);
            }
        }
        Batch {
            end_ns: drained.time_ns,
            code_news,
            counts,
            missed_ticks: drained.missed_ticks,
            throttles,
            admitted: drained.admitted,
            reply,
        }
    }
}
