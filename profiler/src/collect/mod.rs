//! The thread that serves the kernel: it reads the rings as they fill, and drains the counts. It
//! opens no file once it runs, so no slow mount can hold it up: that work goes to the [`Unwinder`].
//!
//! It waits in `poll` rather than in tokio, because it must be able to stop listening to a ring: a
//! build makes thousands of records a second, and tokio's edge-triggered wait would wake for each.

mod slices;
mod targets;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::watch;

pub use slices::SliceTimer;
pub use targets::LivingTargets;

use crate::batch::Reply;
use crate::bpf::records::Change;
use crate::bpf::{After, Kernel, Message, Plan};
use crate::clock;
use crate::unwind::{self, Drain, Unwinder};

/// At the end, blocked threads whose stacks are still unread get this much longer.
const SLEEPERS_GRACE: Duration = Duration::from_millis(100);

/// In a large JVM or Node program nearly every sample has a new site. They are read together, this
/// often, which is still too soon for their memory to have been reused.
const SITE_PAUSE_NS: u64 = 8_000_000;

/// In a burst of misses, reading them without a pause would take the CPU that the unwinder needs to
/// end the burst.
const MISS_PAUSE_NS: u64 = 300_000;

/// Messages that come this soon after the last pause would have ended are part of a burst. A lone
/// message gets no pause, whose end would cost one more wake-up.
const BURST_GAP_NS: u64 = 3_000_000;

/// Asks for a drain, and a profile that ends with it.
pub struct Request {
    pub reply: Reply,
    pub is_last: bool,
}

/// The collector's ends of the session's channels.
pub struct Links {
    pub requests: Receiver<Request>,
    /// It is readable when there is a request.
    pub doorbell: Arc<OwnedFd>,
    pub targets_gone: watch::Sender<bool>,
}

pub struct Collector {
    kernel: Kernel,
    unwinder: Arc<Unwinder>,
    targets: LivingTargets,
    has_target_exited: bool,
    /// Whoever sets uprobes hears here of the processes that come and go.
    attacher: Option<Sender<Change>>,
    follows_waits: bool,
    /// Any new file may then hold an allocator to probe.
    follows_heap: bool,
    /// After a record, the rest wait this long. It is about a tick, so at most about one sample
    /// meets a stale mapping.
    record_pause_ns: u64,
    records_muted_until_ns: u64,
    copies_muted_until_ns: u64,
    burst_until_ns: u64,
    /// What has been read since the last drain.
    pending: Drain,
    drains: u64,
    last_drain_ns: u64,
}

impl Collector {
    /// Turns sampling on, and also returns the time.
    pub fn start(
        kernel: Kernel,
        plan: &Plan,
        unwinder: Arc<Unwinder>,
        targets: LivingTargets,
        attacher: Option<Sender<Change>>,
    ) -> Result<(Self, u64)> {
        let tick_ns = plan.tick_ns().filter(|_| !plan.follows_waits).unwrap_or(0);
        let mut collector = Self {
            kernel,
            unwinder,
            targets,
            has_target_exited: false,
            attacher,
            follows_waits: plan.follows_waits,
            follows_heap: plan.heap.is_some(),
            // A new process has no probes until its record is read.
            record_pause_ns: if !plan.has_uprobes() {
                tick_ns.clamp(1_000_000, 60_000_000)
            } else {
                0
            },
            records_muted_until_ns: 0,
            copies_muted_until_ns: 0,
            burst_until_ns: 0,
            pending: Drain::default(),
            drains: 0,
            last_drain_ns: 0,
        };
        let time_ns = collector.kernel.counts.start();
        if plan.follows_waits {
            collector.find_sleepers()?;
        }
        Ok((collector, time_ns))
    }

    /// Runs until it is told to stop, or the session is dropped.
    /// After an error it hands over what it can of the last drain.
    pub fn run(
        mut self,
        links: &Links,
        interval: Duration,
        slices: Option<SliceTimer>,
    ) -> Result<()> {
        self.serve(links, interval, slices).inspect_err(|_| drop(self.drain(None, true)))
    }

    fn serve(
        &mut self,
        links: &Links,
        interval: Duration,
        mut slices: Option<SliceTimer>,
    ) -> Result<()> {
        crate::bpf::ask_for_short_slices()
            .unwrap_or_else(|error| log::debug!("sched_setattr: {error}"));
        // Parsing the eBPF object took megabytes that nothing else on this thread would reuse.
        crate::bpf::release_free_memory();
        let mut next_drain_ns = clock::now_ns() + interval.as_nanos() as u64;
        loop {
            let due_ns = slices.as_ref().map_or(next_drain_ns, |it| it.due_ns.min(next_drain_ns));
            self.has_target_exited |=
                self.wait(links, due_ns.min(self.kernel.events.next_change_ns()))?;
            self.kernel.events.vary_period();
            self.kernel.allow_skipping_if_wanted();
            if self.read_records() {
                self.records_muted_until_ns = clock::now_ns() + self.record_pause_ns;
            }
            self.read_rings();
            self.kernel.flush_log();
            let (reply, is_last) = match links.requests.try_recv() {
                Ok(Request { reply, is_last }) => (Some(reply), is_last),
                Err(TryRecvError::Empty) => (None, false),
                Err(TryRecvError::Disconnected) => return Ok(()),
            };
            let now_ns = clock::now_ns();
            if let Some(slices) = slices.as_mut().filter(|it| now_ns >= it.due_ns) {
                let open_waits = self.kernel.counts.end_slice()?;
                slices.schedule(now_ns, clock::now_ns(), open_waits);
            }
            let is_filling = self.kernel.counts.is_filling();
            if is_filling {
                log::debug!("a count map is half full");
            }
            if reply.is_some() || clock::now_ns() >= next_drain_ns || is_filling {
                if !self.drain(reply, is_last)? || is_last {
                    return Ok(());
                }
                next_drain_ns = self.last_drain_ns + interval.as_nanos() as u64;
                self.kernel.events.follow_hotplug();
                self.has_target_exited = true;
            }
            if std::mem::take(&mut self.has_target_exited)
                && self.targets.are_all_gone(&self.kernel)
            {
                links.targets_gone.send_replace(true);
            }
        }
    }

    /// Returns whether a target has exited.
    fn wait(&self, links: &Links, deadline_ns: u64) -> Result<bool> {
        let now = clock::now_ns();
        let pauses = [self.records_muted_until_ns, self.copies_muted_until_ns];
        let [are_records_muted, are_copies_muted] = pauses.map(|until_ns| now < until_ns);
        let until =
            pauses.into_iter().filter(|&until_ns| now < until_ns).fold(deadline_ns, u64::min);
        let wait_ns = until.saturating_sub(now);

        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut descriptors = vec![PollFd::new(&*links.doorbell, PollFlags::IN)];
        descriptors.extend(self.targets.descriptors().map(readable));
        let targets = 1..descriptors.len();
        let [stacks, copies] = self.kernel.rings.descriptors().map(readable);
        descriptors.push(stacks);
        descriptors.extend((!are_copies_muted).then_some(copies));
        descriptors
            .extend(self.kernel.events.descriptors().filter(|_| !are_records_muted).map(readable));
        match poll(&mut descriptors, Some(&Timespec::try_from(Duration::from_nanos(wait_ns))?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        if !descriptors[0].revents().is_empty() {
            rustix::io::read(&*links.doorbell, &mut [0; 8])?;
        }
        Ok(descriptors[targets].iter().any(|target| !target.revents().is_empty()))
    }

    /// Returns whether there were any.
    fn read_records(&mut self) -> bool {
        let changes = self.kernel.events.read();
        for record in &changes.records {
            let is_wanted = self.follows_heap || !matches!(record.change, Change::Map { .. });
            if let Some(attacher) = self.attacher.as_ref().filter(|_| is_wanted) {
                let _ = attacher.send(record.change.clone());
            }
            match record.change {
                Change::Throttle => self.pending.throttles += 1,
                Change::Exit { tid, .. } => {
                    self.has_target_exited |= self.targets.note_thread_exit(tid)
                }
                _ => {}
            }
        }
        let had_records = !changes.records.is_empty();
        if had_records || changes.lost_since_ns.is_some() {
            self.unwinder.apply(changes);
        }
        had_records
    }

    fn read_rings(&mut self) {
        let mut messages = Vec::new();
        self.kernel.rings.read_copies(|message| messages.push(message));
        // Each needs every change to its process up to its own time.
        if messages.iter().any(|it| it.time_ns() > self.kernel.events.read_until_ns()) {
            self.read_records();
        }
        if !messages.is_empty() {
            let are_sites = messages.iter().all(|it| matches!(it, Message::Site(_)));
            let pause_ns = if are_sites { SITE_PAUSE_NS } else { MISS_PAUSE_NS };
            let now_ns = clock::now_ns();
            if now_ns < self.burst_until_ns {
                self.copies_muted_until_ns = now_ns + pause_ns;
            }
            self.burst_until_ns = now_ns + pause_ns + BURST_GAP_NS;
        }
        self.unwinder.queue.add_messages(messages);
        self.kernel.rings.read_stacks(|stack| self.pending.new_stacks.push(stack.into()));
    }

    fn find_sleepers(&mut self) -> Result<()> {
        let sleepers = self.kernel.find_sleepers()?;
        self.read_records();
        self.unwinder.queue.add_sleepers(sleepers);
        Ok(())
    }

    /// Returns false if the unwinder has stopped.
    fn drain(&mut self, reply: Option<Reply>, is_last: bool) -> Result<bool> {
        if self.follows_waits && self.kernel.waits().has_unwalked_wait() {
            self.find_sleepers()?;
        }
        if self.follows_waits && is_last {
            // Once sampling is off, nothing shows whether a sleeper has moved during its walk.
            self.unwinder.queue.finish_sleepers(SLEEPERS_GRACE);
        }
        let drained = self.kernel.counts.drain(match is_last {
            true => After::Stop,
            false if unwind::starts_epoch(self.drains) => After::ForgetStacks,
            false => After::GoOn,
        })?;
        self.read_rings();
        self.drains += 1;
        let settled_ns = std::mem::replace(&mut self.last_drain_ns, drained.time_ns);
        let drain = Drain { drained, reply, ..std::mem::take(&mut self.pending) };
        Ok(self.unwinder.queue.add_drain(drain, (!is_last).then_some(settled_ns)))
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        self.unwinder.queue.close();
    }
}
