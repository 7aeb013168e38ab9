//! The jobs that the collector leaves for the unwinder.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use profiler_common::runtimes::FunctionReport;
use profiler_common::runtimes::steps::Site;
use profiler_common::stack::StackPage;

use crate::batch::{RawStack, Reply};
use crate::bpf::{Drained, Message, UnfinishedWalk};

/// If unwinding is this far behind, the collector waits, and the kernel counts what is lost.
const MOST_DRAINS: usize = 256;
/// An event that comes every microsecond makes this many copies while its first rules are made.
const LEAST_COPY_BYTES: usize = 16 << 20;

pub enum Job {
    /// A process or a thread that may run an interpreter, and has not been sampled yet.
    Introduce(u32),
    /// A walk that missed the kernel's cache.
    Miss {
        walk: UnfinishedWalk,
        is_copy_dropped: bool,
    },
    /// A script function, and its line table.
    Function(Box<FunctionReport>, Vec<u8>),
    Site(Site),
    /// A thread that an iterator found off the CPU.
    Sleeper(UnfinishedWalk),
    /// It is taken out as it is done.
    Drain(Mutex<Option<Drain>>),
    /// Every sample from before this time has been walked.
    Tidy {
        settled_ns: u64,
    },
}

/// One drain of the count maps, and what else the collector has read since the last.
#[derive(Default)]
pub struct Drain {
    pub drained: Drained,
    pub new_stacks: Vec<RawStack>,
    pub throttles: u64,
    pub reply: Option<Reply>,
}

pub struct Queue {
    waiting: Mutex<Waiting>,
    changed: Condvar,
    most_pages: usize,
}

#[derive(Default)]
struct Waiting {
    /// It stays here until it is done, for the next thread if this one is left behind.
    current: Option<Arc<Job>>,
    in_order: VecDeque<Job>,
    /// There can be tens of thousands, so they wait while there are misses to serve.
    sleepers: VecDeque<Job>,
    pages: usize,
    drains: usize,
    is_out_of_time: bool,
    is_closed: bool,
}

impl Queue {
    /// Stack copies beyond `most_copy_bytes`, or [`LEAST_COPY_BYTES`] if that is more, are dropped.
    pub fn new(most_copy_bytes: usize) -> Self {
        let most_pages = most_copy_bytes.max(LEAST_COPY_BYTES) / size_of::<StackPage>();
        Self { waiting: Mutex::default(), changed: Condvar::new(), most_pages }
    }

    fn change(&self, change: impl FnOnce(&mut Waiting)) {
        change(&mut self.waiting.lock());
        self.changed.notify_all();
    }

    /// Waits for the targets to be introduced, and skips those that are left after `patience`.
    pub fn introduce(&self, ids: impl Iterator<Item = u32>, patience: Duration) {
        self.change(|waiting| waiting.in_order.extend(ids.map(Job::Introduce)));
        let mut waiting = self.waiting.lock();
        self.changed.wait_while_for(&mut waiting, |it| it.is_busy(), patience);
        waiting.in_order.retain(|job| !matches!(job, Job::Introduce(_)));
    }

    pub fn add_messages(&self, messages: Vec<Message>) {
        if messages.is_empty() {
            return;
        }
        self.change(|waiting| {
            for message in messages {
                let job = match message {
                    Message::Function(report, line_table) => Job::Function(report, line_table),
                    Message::Site(site) => Job::Site(site),
                    Message::Miss(mut walk) => {
                        let is_copy_dropped = waiting.pages + walk.pages.len() > self.most_pages;
                        if is_copy_dropped {
                            walk.pages = Vec::new();
                        }
                        waiting.pages += walk.pages.len();
                        Job::Miss { walk, is_copy_dropped }
                    }
                };
                waiting.in_order.push_back(job);
            }
        });
    }

    pub fn add_sleepers(&self, walks: Vec<UnfinishedWalk>) {
        self.change(|waiting| waiting.sleepers.extend(walks.into_iter().map(Job::Sleeper)));
    }

    /// Returns false if the unwinder has stopped.
    pub fn add_drain(&self, drain: Drain, settled_ns: Option<u64>) -> bool {
        let mut waiting = self.waiting.lock();
        self.changed.wait_while(&mut waiting, |it| it.drains >= MOST_DRAINS && !it.is_closed);
        if !waiting.is_closed {
            waiting.drains += 1;
            waiting.in_order.push_back(Job::Drain(Mutex::new(Some(drain))));
            waiting.in_order.extend(settled_ns.map(|settled_ns| Job::Tidy { settled_ns }));
            self.changed.notify_all();
        }
        !waiting.is_closed
    }

    /// Waits for the blocked threads to be walked, and gives up on those that are left after `grace`.
    pub fn finish_sleepers(&self, grace: Duration) {
        let mut waiting = self.waiting.lock();
        self.changed.wait_while_for(&mut waiting, |it| it.is_busy(), grace);
        waiting.is_out_of_time = true;
    }

    /// Whether [`Self::finish_sleepers`] has given up.
    pub fn is_out_of_time(&self) -> bool {
        self.waiting.lock().is_out_of_time
    }

    /// No more jobs will come. Those that are here are still done.
    pub fn close(&self) {
        self.change(|waiting| waiting.is_closed = true);
    }

    /// Waits for a job, and gives the same one until [`Self::finish_current`].
    pub fn current(&self) -> Option<Arc<Job>> {
        let mut waiting = self.waiting.lock();
        loop {
            if waiting.current.is_none() {
                waiting.current = waiting.next().map(Arc::new);
            }
            if waiting.current.is_some() || waiting.is_closed {
                return waiting.current.clone();
            }
            self.changed.wait(&mut waiting);
        }
    }

    /// Returns whether there was one.
    pub fn finish_current(&self) -> bool {
        let mut waiting = self.waiting.lock();
        let job = waiting.current.take();
        match job.as_deref() {
            Some(Job::Miss { walk, .. }) => waiting.pages -= walk.pages.len(),
            Some(Job::Drain(_)) => waiting.drains -= 1,
            _ => {}
        }
        self.changed.notify_all();
        job.is_some()
    }
}

impl Waiting {
    fn is_busy(&self) -> bool {
        !self.is_closed && (self.current.is_some() || self.in_order.len() + self.sleepers.len() > 0)
    }

    /// A drain needs the stacks of all the sleepers, so they go before it.
    fn next(&mut self) -> Option<Job> {
        let urgent = self.in_order.pop_front_if(|job| !matches!(job, Job::Drain(_)));
        urgent.or_else(|| self.sleepers.pop_front()).or_else(|| self.in_order.pop_front())
    }
}
