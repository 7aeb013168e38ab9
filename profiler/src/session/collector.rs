//! The thread that serves the kernel: it reads the rings as they fill, and drains the counts.
//!
//! It waits in `poll` rather than in tokio, because it must be able to stop listening to a ring: a
//! build makes thousands of records a second, and tokio's edge-triggered wait would wake for each.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError};
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;
use profiler_common::count::{Count, CountKey};
use profiler_common::stack::Miss;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::watch;

use super::stacks::{RawStack, StackTable};
use super::targets::LivingTargets;
use super::walker::Walker;
use super::{Reply, Request, Work};
use crate::bpf::{After, Describer, Kernel, Plan, Sleepers, clock};
use crate::processes::CodeNews;
use crate::unwind::Unwinder;

/// How many blocked threads to walk between two looks at the rings.
const SLEEPERS_PER_TURN: usize = 16;
/// Ticks this far apart catch most processes once at most.
const SELDOM_NS: u64 = 10_000_000;
const NICENESS: i32 = -15;

/// One drain: a slice of the timeline.
pub struct Batch {
    pub end_ns: u64,
    pub code_news: Vec<CodeNews>,
    pub counts: Vec<(CountKey, Count, Arc<RawStack>)>,
    pub missed_ticks: u64,
    pub throttles: u64,
}

/// What the rest of the session needs, once sampling is on.
pub struct Started {
    pub time_ns: u64,
    pub buffer_bytes: u64,
    pub describer: Describer,
}

/// The collector's ends of the session's channels.
pub struct Links {
    pub requests: Receiver<Request>,
    /// Readable when there is a request.
    pub doorbell: Arc<OwnedFd>,
    pub work: SyncSender<Work>,
    pub targets_gone: watch::Sender<bool>,
}

pub struct Collector {
    kernel: Kernel,
    walker: Walker,
    targets: LivingTargets,
    stacks: StackTable,
    sleepers: Sleepers,
    follows_waits: bool,
    /// After a record, the rest wait this long. It is about a tick, so at most about one sample
    /// meets a stale mapping.
    record_pause_ns: u64,
    records_muted_until_ns: u64,
    drain_times: VecDeque<u64>,
}

impl Collector {
    pub fn start(plan: &Plan, targets: LivingTargets) -> Result<(Self, Started)> {
        // On a busy machine, every tick that this thread waits is another stack copy. It does little
        // else, and without CAP_SYS_NICE it stays as it is.
        let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
        let (mut kernel, describer) = Kernel::load(plan)?;
        let unwinder = Unwinder::new(kernel.shared(), plan.frame_pointers_only);
        let tick_ns = plan.tick_ns().filter(|_| !plan.follows_waits()).unwrap_or(0);
        let started = Started {
            time_ns: kernel.counts.start(),
            buffer_bytes: kernel.buffer_bytes,
            describer,
        };
        let collector = Self {
            sleepers: if plan.follows_waits() {
                kernel.find_sleepers()?
            } else {
                Sleepers::default()
            },
            kernel,
            walker: Walker::new(unwinder, tick_ns >= SELDOM_NS),
            targets,
            stacks: StackTable::default(),
            follows_waits: plan.follows_waits(),
            record_pause_ns: tick_ns.clamp(1_000_000, 60_000_000),
            records_muted_until_ns: 0,
            drain_times: VecDeque::new(),
        };
        Ok((collector, started))
    }

    /// Runs until it is told to stop, or the session is dropped.
    pub fn run(mut self, links: &Links, interval: Duration) -> Result<()> {
        let mut next_drain_ns = clock::now_ns() + interval.as_nanos() as u64;
        loop {
            let mut may_have_exited = self.wait(links, next_drain_ns)?;
            self.serve();
            let (reply, is_last): (Option<Reply>, _) = match links.requests.try_recv() {
                Ok(Request { reply, is_last }) => (Some(reply), is_last),
                Err(TryRecvError::Empty) => (None, false),
                Err(TryRecvError::Disconnected) => return Ok(()),
            };
            let is_due = clock::now_ns() >= next_drain_ns && self.sleepers.is_empty();
            if reply.is_some() || is_due || self.kernel.counts.is_filling() {
                let batch = self.drain(is_last)?;
                next_drain_ns = batch.end_ns + interval.as_nanos() as u64;
                if links.work.send(Work { batch, reply }).is_err() || is_last {
                    return Ok(());
                }
                self.tidy();
                may_have_exited = true;
            }
            for tid in self.walker.exited_tids.drain(..) {
                may_have_exited |= self.targets.note_thread_exit(tid);
            }
            if may_have_exited && self.targets.are_all_gone(&self.kernel) {
                links.targets_gone.send_replace(true);
            }
        }
    }

    /// Returns whether a target has exited.
    fn wait(&self, links: &Links, next_drain_ns: u64) -> Result<bool> {
        let now = clock::now_ns();
        let is_muted = now < self.records_muted_until_ns;
        let until =
            if is_muted { next_drain_ns.min(self.records_muted_until_ns) } else { next_drain_ns };
        let wait_ns = if self.sleepers.is_empty() { until.saturating_sub(now) } else { 0 };

        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut descriptors = vec![PollFd::new(&*links.doorbell, PollFlags::IN)];
        descriptors.extend(self.targets.descriptors().map(readable));
        let targets = 1..descriptors.len();
        descriptors.extend(self.kernel.rings.descriptors().map(readable));
        descriptors.extend(self.kernel.events.descriptors().filter(|_| !is_muted).map(readable));
        match poll(&mut descriptors, Some(&Timespec::try_from(Duration::from_nanos(wait_ns))?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if !descriptors[0].revents().is_empty() {
            rustix::io::read(&*links.doorbell, &mut [0; 8])?;
        }
        Ok(descriptors[targets].iter().any(|target| !target.revents().is_empty()))
    }

    fn serve(&mut self) {
        if self.walker.apply_records(&mut self.kernel.events) {
            self.records_muted_until_ns = clock::now_ns() + self.record_pause_ns;
        }
        self.read_rings();
        self.walk_sleepers(SLEEPERS_PER_TURN);
        self.kernel.flush_log();
    }

    fn read_rings(&mut self) {
        let Self { kernel: Kernel { rings, events, .. }, walker, stacks, .. } = self;
        rings.read_misses(|miss, pages| {
            walker.finish_from_copy(miss, pages, events);
            stacks.add_as(miss.token, &miss.stack);
        });
        rings.read_stacks(|stack| drop(stacks.add(stack)));
    }

    fn walk_sleepers(&mut self, most: usize) {
        if self.sleepers.is_empty() {
            return;
        }
        let mut miss = bytemuck::zeroed_box::<Miss>();
        for _ in 0..most {
            if self.sleepers.next_into(&mut miss).is_none() {
                break;
            }
            self.walker.finish_sleeper(&mut miss, &mut self.kernel.events, &self.kernel.counts);
            self.stacks.add_as(miss.token, &miss.stack);
        }
    }

    fn drain(&mut self, is_last: bool) -> Result<Batch> {
        self.walk_sleepers(usize::MAX);
        if self.follows_waits && self.kernel.counts.has_unwalked_wait() {
            self.sleepers = self.kernel.find_sleepers()?;
            self.walk_sleepers(usize::MAX);
        }
        let drained = self.kernel.counts.drain(match is_last {
            true => After::Stop,
            false if self.stacks.next_drain_starts_epoch() => After::ForgetStacks,
            false => After::GoOn,
        })?;
        self.read_rings();
        let counts = drained
            .counts
            .into_iter()
            .map(|(key, count)| (key, count, self.stacks.get(key.stack)))
            .collect();
        for id in HashSet::from_iter(drained.held_stacks) {
            self.walker.table.keep_code(&self.stacks.get(id).frames);
        }
        self.stacks.finish_drain();
        self.drain_times.push_back(drained.time_ns);

        Ok(Batch {
            end_ns: drained.time_ns,
            code_news: self.walker.take_code_news(),
            counts,
            missed_ticks: drained.missed_ticks,
            throttles: std::mem::take(&mut self.walker.throttles),
        })
    }

    fn tidy(&mut self) {
        let settled_ns =
            if self.drain_times.len() > 1 { self.drain_times.pop_front() } else { None };
        self.walker.tidy(settled_ns.unwrap_or(0), clock::now_ns());
        self.kernel.events.follow_hotplug();
    }
}
