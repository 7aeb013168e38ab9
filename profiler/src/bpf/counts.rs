//! Drains what the programs have counted, while they go on counting.

use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use anyhow::{Context, Result};
use aya::maps::MapData;
use bytemuck::Zeroable;
use profiler_common::control::{CpuStatus, Phase, Shared};
use profiler_common::count::{Count, CountKey, Name, State};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;
use profiler_common::wait::{Bucket, LONG_WAIT_NS, Thread};

use super::clock;
use super::sys::{self, SharedArray};

/// A shorter wait for a CPU is left for its end, when the kernel knows best who caused it.
const STARVED_NS: u64 = 200_000_000;

pub struct Counts {
    pub(super) shared: Rc<SharedArray<Shared>>,
    pub(super) cpus: SharedArray<CpuStatus>,
    pub(super) threads: SharedArray<Bucket>,
    pub(super) sides: [MapData; 2],
    pub(super) early_drain_entries: u64,
    pub(super) min_wait_ns: u64,
    pub(super) sees_all_pids: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum After {
    GoOn,
    /// Go on, and send each stack's frames again at its next sighting.
    ForgetStacks,
    Stop,
}

pub struct Drained {
    pub time_ns: u64,
    /// Samples that no map took come under the pid 0, with a reason for their stack.
    pub counts: Vec<(CountKey, Count)>,
    /// The stacks of waits that may yet be counted.
    pub held_stacks: Vec<StackId>,
    pub missed_ticks: u64,
}

impl Counts {
    /// Turns sampling on, and returns the time.
    pub fn start(&self) -> u64 {
        let (control, now) = (&self.shared.first().control, clock::now_ns());
        control.started_ns.set(now);
        control.adopts_sleepers.set(1);
        control.phase.store(self.phase().turned(true).0, SeqCst);
        now
    }

    fn phase(&self) -> Phase {
        Phase(self.shared.first().control.phase.load(Relaxed))
    }

    pub fn is_filling(&self) -> bool {
        self.shared.first().control.entries.0[self.phase().side()].load(Relaxed)
            > self.early_drain_entries
    }

    /// Once this returns, the frames of every id in the result can be read from the rings.
    pub fn drain(&self, after: After) -> Result<Drained> {
        let (control, old) = (&self.shared.first().control, self.phase());
        let new = old.flipped().turned(after != After::Stop);
        control
            .phase
            .store(if after == After::ForgetStacks { new.in_next_epoch() } else { new }.0, SeqCst);
        let time_ns = clock::now_ns();
        self.wait_for_running_programs();

        let mut drained =
            Drained { time_ns, counts: Vec::new(), held_stacks: Vec::new(), missed_ticks: 0 };
        let entries = control.entries.0[old.side()].swap(0, Relaxed);
        if entries > 0 {
            let map = self.sides[old.side()].fd().as_fd();
            drained.counts =
                sys::take_all(map, entries as usize).context("cannot drain the counts")?;
        }
        for thread in self.threads() {
            drained.held_stacks.push(thread.key().stack);
            drained.counts.extend(self.credit_open_wait(thread, time_ns, after));
        }
        for cpu in self.cpus.iter() {
            drained.missed_ticks += cpu.missed_ticks.swap(0, Relaxed);
            drained.counts.extend(take_lost(cpu));
        }
        // A record that another CPU is still writing would hide those after it.
        self.wait_for_running_programs();
        Ok(drained)
    }

    /// Takes microseconds, where swapping a map-in-map slot takes an RCU grace period.
    fn wait_for_running_programs(&self) {
        for cpu in self.cpus.iter() {
            let exits = cpu.exits.load(SeqCst);
            while cpu.busy.load(SeqCst) != 0 && cpu.exits.load(SeqCst) == exits {
                std::thread::yield_now();
            }
        }
    }

    fn threads(&self) -> impl Iterator<Item = &Thread> {
        (self.threads.iter())
            .flat_map(|bucket| bucket.global_tids.iter().zip(&bucket.threads))
            .filter_map(|(tid, thread)| (tid.load(Relaxed) != 0).then_some(thread))
    }

    /// Whether a thread that an iterator found is still in the wait that was given `token`.
    pub fn is_still_waiting(&self, global_tid: u32, token: StackId) -> bool {
        let buckets = self.threads.len();
        let threads =
            self.threads.get(global_tid as usize % buckets).into_iter().flat_map(|b| &b.threads);
        threads
            .filter(|thread| thread.key().stack == token)
            .any(|thread| thread.credited_until.load(SeqCst) != 0)
    }

    /// Whether sampling skipped the walk of a wait that has since turned out to be long.
    pub fn has_unwalked_wait(&self) -> bool {
        let long_ago = clock::now_ns().saturating_sub(10 * LONG_WAIT_NS);
        self.threads().any(|thread| {
            thread.key().stack == StackId::without_frames(Reason::SwitchRate)
                && (1..long_ago).contains(&thread.credited_until.load(Relaxed))
        })
    }

    fn credit_open_wait(
        &self,
        thread: &Thread,
        now: u64,
        after: After,
    ) -> Option<(CountKey, Count)> {
        let credited_until = thread.credited_until.load(SeqCst);
        let (key, mut labels) = (thread.key(), thread.labels());
        let length = now.checked_sub(thread.began_ns.load(Relaxed))?;
        let is_runnable = labels.leaf.state() == State::Runnable;
        let shortest = match after {
            After::Stop => 0,
            _ if is_runnable => STARVED_NS,
            _ => 10 * LONG_WAIT_NS,
        };
        let is_due = (1..now).contains(&credited_until) && length >= shortest.max(self.min_wait_ns);
        if !is_due || thread.is_spinning() {
            return None;
        }
        let cpu = thread.object.load(Relaxed);
        // If the wait has ended meanwhile, the kernel has counted it, and what was read may be torn.
        thread.credited_until.compare_exchange(credited_until, now, SeqCst, SeqCst).ok()?;
        if is_runnable {
            labels.leaf.detail = self.name_of_process_on(cpu).unwrap_or_default();
        }
        let count = (after == After::Stop).into();
        Some((key, Count { count, weight: now - credited_until, longest_ns: length, labels }))
    }

    fn name_of_process_on(&self, cpu: u64) -> Option<Name> {
        let pid = self.cpus.get(cpu as usize)?.running_pid.load(Relaxed);
        if pid == 0 {
            return Some(Name::new(b"swapper/0"));
        }
        self.sees_all_pids.then_some(())?;
        Some(Name::new(std::fs::read(format!("/proc/{pid}/comm")).ok()?.strip_suffix(b"\n")?))
    }
}

fn take_lost(cpu: &CpuStatus) -> impl Iterator<Item = (CountKey, Count)> {
    cpu.lost.iter().zip(0..).filter(|([count, _], _)| count.load(Relaxed) != 0).map(
        |([count, weight], reason)| {
            let (count, weight) = (count.swap(0, Relaxed), weight.swap(0, Relaxed));
            (
                CountKey { stack: StackId(reason), ..Zeroable::zeroed() },
                Count { count, weight, ..Zeroable::zeroed() },
            )
        },
    )
}
