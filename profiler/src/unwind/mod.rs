//! Finishes the walks that the kernel could not, and finds the frames behind each count.
//!
//! This takes the targets' files, so it runs on a [`Worker`] that can be left behind.

mod cache;
mod copy;
mod inspectors;
mod queue;
pub mod rules;
mod scripts;
mod stacks;
mod walker;
mod writer;

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use foldhash::HashSet;
use parking_lot::Mutex;
use profiler_common::frame::Payload;
use profiler_common::reason::Reason;
use profiler_common::runtimes::steps::Site;
use profiler_common::stack::{Miss, StackId};

use cache::KernelCache;
use copy::StackCopy;
use queue::Job;
pub use queue::{Drain, Queue};
use scripts::Scripts;
use stacks::StackTable;
pub use stacks::starts_epoch;
use walker::Walker;

use crate::batch::Batch;
use crate::binaries::worker::Worker;
use crate::binaries::{CodeNews, Finder, LiveMemory};
use crate::bpf::{Changes, Kernel, Plan, UnfinishedWalk, Waits};
use crate::processes::{self, ProcessTable, View};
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
    scripts: Arc<Scripts>,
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
            cache: Arc::new(KernelCache::new(kernel.cache.clone())),
            scripts: Arc::new(Scripts::new(kernel.runtime_loader(plan), plan)),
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
        let this = self.clone();
        let make_walker =
            move || Walker::new(this.cache.clone(), this.scripts.clone(), this.frame_pointers_only);
        let mut worker = Worker::new("unwinder", make_walker);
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
                &Job::Introduce(id) => self.introduce(walker, id),
                Job::Miss { walk, is_copy_dropped } => {
                    self.finish_from_copy(walker, walk, *is_copy_dropped, &mut miss);
                    self.stacks.lock().add_as(miss.token, &miss.stack);
                }
                Job::Sleeper(walk) => {
                    self.finish_sleeper(walker, walk, &mut miss);
                    self.stacks.lock().add_as(miss.token, &miss.stack);
                }
                Job::Function(report, line_table) => {
                    self.scripts.add_function(report, line_table, &|| {
                        let ancestors = self.processes.lock().ancestors(report.program.pid);
                        processes::whereabouts(&self.finder, &report.program, ancestors)
                    });
                }
                Job::Site(site) => self.name_site(walker, site),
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
                    walker.inspectors.tidy();
                }
            }
            self.queue.finish_current();
        }
    }

    fn view(&self, miss: &Miss) -> View<'_> {
        View::new(&self.processes, &self.finder, miss.program, miss.cursor.pc, miss.time_ns)
    }

    /// A stack copy does not hold an interpreter's frames, so the kernel must know of it beforehand.
    fn introduce(&self, walker: &mut Walker, id: u32) {
        let Some(program) = procfs::current_program(id) else { return };
        // Only a sample gives a program its key, so this one stays out of the real table.
        let (table, in_code) = (Mutex::default(), program.end_code.wrapping_sub(1));
        let view = View::new(&table, &self.finder, program, in_code, clock::now_ns());
        let sighting = self.scripts.sight_among(&view.file_spans());
        if let Some(sighting) = sighting.filter(|it| !it.is_stepped()) {
            walker.publish_runtime(&sighting, &program, &view);
        }
    }

    fn name_site(&self, walker: &mut Walker, site: &Site) {
        let program = &site.program;
        if !walker.inspectors.has(program) {
            let in_code = program.end_code.wrapping_sub(1);
            let view = View::new(&self.processes, &self.finder, *program, in_code, site.time_ns);
            if let Some(sighting) = self.scripts.sight_among(&view.spans()) {
                walker.publish_runtime(&sighting, program, &view);
            }
        }
        walker.inspectors.name(site);
    }

    fn is_still_waiting(&self, miss: &Miss) -> bool {
        self.waits.is_still_waiting(miss.global_tid, miss.token) && !self.queue.is_out_of_time()
    }

    fn finish_from_copy(
        &self,
        walker: &mut Walker,
        walk: &UnfinishedWalk,
        is_copy_dropped: bool,
        miss: &mut Miss,
    ) {
        walk.unpack_into(miss);
        let mut view = self.view(miss);
        let may_be_last = self.samples_seldom && view.is_first_walk;
        if !may_be_last {
            walker.publish_mappings(miss, &mut view);
        }
        let copy_end = if is_copy_dropped {
            Some(Reason::CopyRingFull)
        } else {
            Reason::from_code(miss.copy_end.into())
        };
        let (copy, copy_end) = (StackCopy(&walk.pages), copy_end.unwrap_or(Reason::BeyondCopy));
        let Some(sighting) = walker.finish(miss, copy, copy_end, &view) else { return };
        if miss.stack.has_read_scripts() && !sighting.is_stepped() {
            return;
        }
        // The kernel did not know of the runtime. A thread that is blocked still has its frames.
        let is_blocked = self.is_still_waiting(miss);
        walk.unpack_into(miss);
        if may_be_last {
            walker.publish_mappings(miss, &mut view);
        }
        if sighting.is_stepped() {
            walker.publish_runtime(&sighting, &miss.program, &view);
        } else if is_blocked {
            self.scripts.read_blocked(miss, &sighting, &view);
            if !self.is_still_waiting(miss) {
                walk.unpack_into(miss);
            }
        }
        walker.finish(miss, copy, copy_end, &view);
    }

    fn finish_sleeper(&self, walker: &mut Walker, walk: &UnfinishedWalk, miss: &mut Miss) {
        walk.unpack_into(miss);
        // It has no user stack.
        if miss.program.key == 0 {
            return;
        }
        if self.queue.is_out_of_time() {
            return miss.stack.truncate(Reason::RecordingEnded);
        }
        let view = self.view(miss);
        let finish = |walker: &mut Walker, miss: &mut Miss| {
            walker.finish(miss, LiveMemory::new(&miss.program), Reason::UnreadableStack, &view)
        };
        if let Some(sighting) = finish(walker, miss) {
            // Script frames go before native ones, so the walk starts again.
            walk.unpack_into(miss);
            walker.publish_runtime(&sighting, &miss.program, &view);
            self.scripts.read_blocked(miss, &sighting, &view);
            finish(walker, miss);
        }
        // Once a thread has run, its memory no longer goes with its registers.
        let is_late = self.queue.is_out_of_time();
        if is_late || !self.is_still_waiting(miss) {
            walk.unpack_into(miss);
            miss.stack.truncate(if is_late {
                Reason::RecordingEnded
            } else {
                Reason::ThreadMovedOn
            });
        }
    }

    fn resolve(&self, walker: &mut Walker, drain: Drain) -> Batch {
        let Drain { mut drained, new_stacks, throttles, reply } = drain;
        for (index, pid) in drained.unnamed_holders {
            drained.counts[index].1.labels.leaf.detail = procfs::name(pid).unwrap_or_default();
        }
        let mut stacks = self.stacks.lock();
        new_stacks.into_iter().for_each(|stack| stacks.add(stack));
        let interpreters = self.scripts.interpreters();
        let mut stack_of = |id| stacks.get(id, |stack| self.scripts.merge(stack, &interpreters));
        let circumstances =
            || drained.counts.iter().map(|(key, count)| (key.pid, count.labels.circumstances));
        let wakers = circumstances().map(|(_, it)| StackId(it.waker)).filter(|id| id.0 != 0);
        let wakers = wakers.map(|id| (id, stack_of(id))).collect();
        let locks = circumstances().map(|(pid, it)| (pid, it.lock)).filter(|&(_, lock)| lock != 0);
        let in_file =
            |(pid, lock)| Some(((pid, lock), self.processes.lock().variable_in_file(pid, lock)?));
        let locks_in_files = locks.filter_map(in_file).collect();
        let counts =
            drained.counts.into_iter().map(|(key, count)| (key, count, stack_of(key.stack)));
        let counts = counts.collect();
        // A wait that is still open may outlast its process's place in the table.
        for id in HashSet::from_iter(drained.held_stacks) {
            self.finder.keep(stack_of(id).frames.iter().filter_map(
                |frame| match frame.payload() {
                    Payload::Native { code, .. } => Some(code),
                    _ => None,
                },
            ));
        }
        self.scripts.finish_drain();
        stacks.finish_drain();

        let code_news = self.finder.take_news();
        for news in &code_news {
            if let CodeNews::Gone(code) = news {
                walker.forget(*code);
                self.scripts.forget(*code);
            }
        }
        Batch {
            end_ns: drained.time_ns,
            code_news,
            counts,
            slice_ends: drained.slice_ends,
            interpreters,
            wakers,
            locks_in_files,
            calls: drained.calls,
            probe_cost_ns: drained.probe_cost_ns,
            missed_ticks: drained.missed_ticks,
            throttles,
            admitted: drained.admitted,
            reply,
        }
    }
}
