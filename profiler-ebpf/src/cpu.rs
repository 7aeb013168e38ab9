//! Each CPU's state, and the guard that gives a program scratch space of its own.

use profiler_common::call::{Held, SYSTEM_CALLS};
use profiler_common::control::{CpuStatus, Phase, Shared};
use profiler_common::count::{Count, CountKey};
use profiler_common::heap::Pending;
use profiler_common::reason::Reason;
use profiler_common::runtimes::Workspace;
use profiler_common::scratch::Holder;
use profiler_common::stack::Miss;
use profiler_common::word::Word;

use crate::capture::{Copying, Memo, Window};
use crate::late::Owed;
use crate::sys::{self, maps, setting};

#[repr(C, align(64))]
pub struct CpuState {
    pub status: CpuStatus,
    pub timing: Timing,
    pub owed: Owed,
    /// The hits of probes and tracepoints so far, where only some are sampled.
    pub hits: Word,
}

/// Working memory, since a program's stack is 512 bytes. Loop state lives here too: the verifier
/// does not track it, so it need not follow each round.
#[repr(C, align(64))]
pub struct Scratch {
    /// Its index among the spaces of its CPU, and among those of all CPUs.
    pub index: u32,
    pub number: u32,
    pub phase: Phase,
    pub key: CountKey,
    pub count: Count,
    pub held: Held,
    pub pending: Pending,
    pub tokens: u64,
    /// The [`Progress`](profiler_common::walk::Progress) of the walk of the native stack.
    pub progress: u64,
    pub copying: Copying,
    pub window: Window,
    pub script: Workspace,
    pub miss: Miss,
    pub memo: Memo,
}

// An instruction's offset has 16 bits. A field beyond that takes three instructions to reach, and
// those of a walk are used at every step.
const _: () = assert!(core::mem::offset_of!(Scratch, miss.stack.frames) <= i16::MAX as usize);

/// Only programs that run with interrupts off write this, each on the CPU that it belongs to.
#[repr(C)]
pub struct Timing {
    /// The last tick of a target, and what tells that turn on the CPU from any other.
    pub last_tick_ns: Word,
    pub last_tick_turn: Word,
    /// The time stolen from this CPU, as of `run_counted_until_ns`.
    pub stolen_ns: Word,
    /// Our clock less the scheduler's, and when that was last measured.
    pub clock_offset_ns: Word,
    pub clock_checked_ns: Word,
    pub last_switch_ns: Word,
    pub earlier_switch_ns: Word,
    /// The running task's time is counted, or carried in its slot, up to here.
    pub run_counted_until_ns: Word,
    /// The latest run that was long enough to keep someone waiting.
    pub long_run_start_ns: Word,
    pub long_run_end_ns: Word,
    pub long_run_name: [Word; 2],
    /// The rate of targets' switches, measured over a short window.
    pub window_start_ns: Word,
    pub window_switches: Word,
    pub walk_one_in: Word,
}

/// The CPU that a program is running on. A program may be preempted, but it never migrates.
pub struct Cpu {
    pub state: &'static CpuState,
    pub shared: &'static Shared,
    number: u32,
    is_switching: bool,
}

impl Cpu {
    /// `None` while sampling is off.
    #[inline(always)]
    pub fn current() -> Option<Self> {
        let shared = maps::shared()?;
        Phase(shared.control.phase.get()).is_on().then_some(())?;
        let number = sys::cpu_number();
        Some(Self { state: maps::cpu(number)?, shared, number, is_switching: false })
    }

    /// The task iterator can sleep and migrate, so it has a CPU's worth of state to itself.
    #[inline(always)]
    pub fn of_iterator() -> Option<Self> {
        let number = setting!(possible_cpus);
        Some(Self {
            state: maps::cpu(number)?,
            shared: maps::shared()?,
            number,
            is_switching: false,
        })
    }

    /// For the program that runs as the scheduler takes the current task off this CPU.
    #[inline(always)]
    pub fn switching(self) -> Self {
        Self { is_switching: true, ..self }
    }

    /// Whether `--cpu` includes this CPU.
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        self.state.status.ignored.get() == 0
    }

    #[inline(always)]
    pub fn wanted_of_system_call(&self, number: u64) -> u64 {
        let wanted = self.shared.system_calls[number as usize % SYSTEM_CALLS].get();
        if sys::read_opaque(&number) < SYSTEM_CALLS as u64 { wanted } else { 0 }
    }

    #[inline(always)]
    pub fn note_probe_cost(&self, ns: u32) {
        let cost = &self.state.status.probe_cost_ns;
        cost.set(cost.get() + u64::from(ns));
    }

    /// Counts samples that have passed the filter. Each must then be counted or lost.
    #[inline(always)]
    pub fn admit(&self, count: u64) {
        self.state.status.admitted.add(count);
    }

    /// Counts admitted samples that no count map took.
    #[inline(always)]
    pub fn lose(&self, reason: Reason, count: u64, weight: u64) {
        let [lost_count, lost_weight] = &self.state.status.lost[reason as usize];
        lost_weight.add(weight);
        lost_count.add(count);
    }

    /// Counts a wait that passed the filter but could not be opened, so that it has no entry of its own.
    #[inline(always)]
    pub fn lose_wait(&self, reason: Reason) {
        self.admit(1);
        self.lose(reason, 1, 0);
    }

    /// Takes a scratch space. This fails inside another of our programs, which may hold the locks
    /// that this one would take.
    #[inline(always)]
    pub fn enter(&self) -> Option<Guard<'_>> {
        let can_be_preempted = setting!(scratch_per_cpu) > 1;
        let tid = if can_be_preempted { sys::current_task().global_ids().tid() } else { 0 };
        let scratch =
            maps::take_scratch(self.number, self.state, Holder::new(tid, self.is_switching))?;
        scratch.phase = Phase(self.shared.control.phase.get());
        Some(Guard { cpu: self, scratch })
    }
}

/// For a program that was tail-called: the scratch space of the program that called it.
#[inline(always)]
pub fn held_scratch() -> Option<&'static mut Scratch> {
    let (number, mut index) = (sys::cpu_number(), 0);
    if setting!(scratch_per_cpu) > 1 {
        index =
            maps::cpu(number)?.status.scratch.held_by(sys::current_task().global_ids().tid())?;
    }
    maps::callers_scratch(number, index as u32)
}

/// Whether `--cpu` includes the CPU with that number.
#[inline(always)]
pub fn is_watched(number: u32) -> bool {
    maps::cpu(number).is_some_and(|cpu| cpu.status.ignored.get() == 0)
}

/// Holds a scratch space and one of the count maps.
pub struct Guard<'a> {
    pub cpu: &'a Cpu,
    pub scratch: &'static mut Scratch,
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // This keeps the compiler from moving a write to the scratch space past the release.
        let index = core::hint::black_box(&mut *self.scratch).index;
        self.cpu.state.status.scratch.release(index as usize);
    }
}
