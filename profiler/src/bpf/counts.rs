//! Drains what the programs have counted, while they go on counting.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use anyhow::{Context, Result};
use bytemuck::Zeroable;
use profiler_common::call::Held;
use profiler_common::control::{CpuStatus, Phase, Shared};
use profiler_common::count::{Count, CountKey, Name, State};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;
use profiler_common::wait::{Overflow, Thread};

use super::Waits;
use super::calls::{Calls, Snapshot};
use super::heap::Heap;
use super::sys::{HashTable, SharedArray};
use crate::clock;
use crate::profile::CallStats;

/// At the end, a program that was preempted gets this many milliseconds to count its sample.
const MOST_FINAL_TRIES: u32 = 200;

pub struct Counts {
    pub(super) shared: Arc<SharedArray<Shared>>,
    pub(super) cpus: SharedArray<CpuStatus>,
    pub(super) calls: Option<Calls>,
    pub(super) heap: Option<Heap>,
    pub(super) waits: Arc<Waits>,
    pub(super) sides: [HashTable<CountKey, Count>; 2],
    pub(super) early_drain_entries: u64,
    /// The time slices that have ended since the last drain.
    pub(super) sliced: Drained,
    /// The samples taken from the kernel so far.
    pub(super) taken: u64,
    /// The last reading of the waits that the thread table had no room for, and its time.
    pub(super) overflow: (Overflow, u64),
    pub(super) sees_all_pids: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum After {
    GoOn,
    /// Go on, and send each stack's frames again at its next sighting.
    ForgetStacks,
    Stop,
}

#[derive(Default)]
pub struct Drained {
    pub time_ns: u64,
    /// Samples that no map took come under the pid 0, with a reason for their stack.
    pub counts: Vec<(CountKey, Count)>,
    /// For each time slice but the last: the length of `counts` at its end, and that time.
    pub slice_ends: Vec<(usize, u64)>,
    /// The stacks of waits that may yet be counted.
    pub held_stacks: Vec<StackId>,
    /// The entries of `counts` that still lack the name of whoever holds their CPU, and its pid.
    pub unnamed_holders: Vec<(usize, u32)>,
    pub calls: Vec<CallStats>,
    pub missed_ticks: u64,
    /// An estimate of the time that probes have cost the targets in the whole recording.
    pub probe_cost_ns: u64,
    /// After the last drain: how many samples passed the filter in the whole recording.
    pub admitted: Option<u64>,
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

    /// Sets the counts so far aside for the next drain, so that a slice wakes no other thread.
    /// Returns how many waits were open.
    pub fn end_slice(&mut self) -> Result<usize> {
        let mut sliced = std::mem::take(&mut self.sliced);
        let taken = self.take_counts(After::GoOn, &mut sliced.counts);
        let ended = sliced.counts.len();
        if let Ok(time_ns) = taken {
            sliced.time_ns = time_ns;
            // A wait whose walk was skipped gets its stack before a drain, and is left for that.
            let unwalked = StackId::without_frames(Reason::SwitchRate);
            for thread in self.waits.threads().filter(|thread| thread.key().stack != unwalked) {
                self.credit_open_wait(thread, After::GoOn, None, &mut sliced);
            }
            sliced.slice_ends.push((sliced.counts.len(), time_ns));
        }
        self.sliced = sliced;
        taken.map(|_| self.sliced.counts.len() - ended)
    }

    /// Once this returns, the frames of every id in the result can be read from the rings.
    pub fn drain(&mut self, after: After) -> Result<Drained> {
        let mut drained = std::mem::take(&mut self.sliced);
        drained.time_ns = self.take_counts(after, &mut drained.counts)?;
        if after == After::Stop {
            for _ in 0..MOST_FINAL_TRIES {
                if self.taken == self.admitted() {
                    break;
                }
                std::thread::sleep(Duration::from_millis(1));
                self.take_counts(after, &mut drained.counts)?;
            }
        }
        if let Some(heap) = &mut self.heap {
            let earlier = drained.counts.len();
            (heap.settle(&self.shared.first().control, after, &mut drained.counts))
                .context("cannot read the heap's blocks")?;
            drained.held_stacks.extend(drained.counts[earlier..].iter().map(|(key, _)| key.stack));
        }
        let ended = drained.counts.len();
        let calls = self.calls.as_ref().map(|calls| calls.take(drained.time_ns)).transpose();
        let calls = calls.context("cannot read the open calls")?;
        self.credit_open_waits(after, calls.as_ref(), &mut drained);
        if let Some(calls) = calls {
            add_open_calls(calls, after, &mut drained);
        }
        // The kernel admits a wait or a call when it ends, so it has not counted those still open.
        let open: u64 = drained.counts[ended..].iter().map(|(_, count)| count.count).sum();
        drained.probe_cost_ns = self.cpus.iter().map(|cpu| cpu.probe_cost_ns.get()).sum();
        drained.admitted = (after == After::Stop).then(|| self.admitted() + open);
        drained.counts.extend(self.take_overflow(drained.time_ns));
        drained.missed_ticks = self.cpus.iter().map(|cpu| cpu.missed_ticks.swap(0, Relaxed)).sum();
        // A record that another CPU is still writing would hide those after it.
        self.wait_for_running_programs();
        Ok(drained)
    }

    fn take_overflow(&mut self, now_ns: u64) -> Option<(CountKey, Count)> {
        let reading = Overflow(self.shared.first().control.overflow.get());
        let micros = reading.micros_since(now_ns, self.overflow.0, self.overflow.1);
        let weight = u64::try_from(micros).ok().filter(|&micros| micros > 0)? * 1000;
        self.overflow = (reading, now_ns);
        let stack = StackId::without_frames(Reason::WaitsFull);
        Some((CountKey { stack, ..Zeroable::zeroed() }, Count { weight, ..Zeroable::zeroed() }))
    }

    fn admitted(&self) -> u64 {
        self.cpus.iter().map(|cpu| cpu.admitted.get()).sum()
    }

    /// Turns the programs to the other count map, empties the old one, and returns the time.
    fn take_counts(&mut self, after: After, counts: &mut Vec<(CountKey, Count)>) -> Result<u64> {
        let (control, old) = (&self.shared.first().control, self.phase());
        let new = old.flipped().turned(after != After::Stop);
        let new = if after == After::ForgetStacks { new.in_next_epoch() } else { new };
        control.phase.store(new.0, SeqCst);
        let (time_ns, earlier) = (clock::now_ns(), counts.len());
        self.wait_for_running_programs();

        let entries = control.entries.0[old.side()].swap(0, Relaxed) as usize;
        if entries > 0 {
            self.sides[old.side()].take_all(entries, counts).context("cannot drain the counts")?;
        }
        counts.extend(self.cpus.iter().flat_map(take_lost));
        self.taken += counts[earlier..].iter().map(|(_, count)| count.count).sum::<u64>();
        Ok(time_ns)
    }

    /// This takes microseconds, where swapping a map-in-map slot takes an RCU grace period.
    fn wait_for_running_programs(&self) {
        for spaces in self.cpus.iter().map(|cpu| &cpu.scratch) {
            for (holder, releases) in spaces.holders.iter().zip(&spaces.releases) {
                let before = releases.load(SeqCst);
                while holder.load(SeqCst) != 0 && releases.load(SeqCst) == before {
                    // Spinning could keep a preempted program from the CPU that it needs to finish.
                    std::thread::sleep(Duration::from_micros(10));
                }
            }
        }
    }

    fn credit_open_waits(&self, after: After, calls: Option<&Snapshot>, drained: &mut Drained) {
        for thread in self.waits.threads() {
            drained.held_stacks.push(thread.key().stack);
            drained.held_stacks.extend(Some(StackId(thread.waker.get())).filter(|id| id.0 != 0));
            self.credit_open_wait(thread, after, calls, drained);
        }
    }

    fn credit_open_wait(
        &self,
        thread: &Thread,
        after: After,
        calls: Option<&Snapshot>,
        drained: &mut Drained,
    ) {
        let cpu = thread.object.get() as usize;
        let credited = self.waits.credit(thread, drained.time_ns, after == After::Stop);
        let Some((key, mut count)) = credited else { return };
        if let Some(calls) = calls {
            let Some(&call) = calls.running.get(&key.tid) else { return };
            count.labels.circumstances.call = call;
        }
        if count.labels.leaf.state() == State::Runnable {
            let holder = self.cpus.get(cpu).map(|cpu| cpu.running_pid.get() as u32);
            count.labels.leaf.detail =
                Name::new(if holder == Some(0) { b"swapper/0" } else { b"" });
            let pid = holder.filter(|&pid| pid != 0 && self.sees_all_pids);
            drained.unnamed_holders.extend(pid.map(|pid| (drained.counts.len(), pid)));
        }
        drained.counts.push((key, count));
    }
}

/// Keeps the stacks in calls that are still running. After the last drain, it counts them.
fn add_open_calls(
    Snapshot { stats, held, running }: Snapshot,
    after: After,
    drained: &mut Drained,
) {
    drained.calls = stats;
    for Held { key, mut count, .. } in held {
        let waker = Some(StackId(count.labels.circumstances.waker)).filter(|id| id.0 != 0);
        drained.held_stacks.extend(waker.into_iter().chain([key.stack]));
        if let Some(&call) = running.get(&key.tid).filter(|_| after == After::Stop) {
            count.labels.circumstances.call = call;
            drained.counts.push((key, count));
        }
    }
}

fn take_lost(cpu: &CpuStatus) -> impl Iterator<Item = (CountKey, Count)> {
    cpu.lost
        .iter()
        .zip(0..)
        .filter(|(totals, _)| totals.iter().any(|it| it.load(Relaxed) != 0))
        .map(|([count, weight], reason)| {
            let (count, weight) = (count.swap(0, Relaxed), weight.swap(0, Relaxed));
            (
                CountKey { stack: StackId(reason), ..Zeroable::zeroed() },
                Count { count, weight, ..Zeroable::zeroed() },
            )
        })
}
