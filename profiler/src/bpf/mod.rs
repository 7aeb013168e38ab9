//! Loads the eBPF programs, attaches them, and reads what they produce.

pub mod btf;
mod calls;
mod counts;
mod dither;
mod events;
mod features;
mod heap;
mod links;
mod lockup;
mod names;
mod object;
mod plan;
mod probes;
mod programs;
pub mod records;
mod rings;
mod runtimes;
mod sizes;
mod sys;
mod waits;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use profiler_common::cache::Block;
use profiler_common::control::{CpuStatus, Shared, Skipping};
use profiler_common::settings::{PIDS_PER_BLOCK, mark};

use calls::Calls;
pub use counts::{After, Counts, Drained};
pub use events::{Changes, Events, online_cpus};
use heap::Heap;
pub use links::Linking;
use lockup::Lockup;
pub use names::Describer;
pub use plan::{Filter, HeapPlan, Pace, Plan, SampledEvent, Tracepoint};
pub use probes::{HEAP_PROGRAM, Uprobe, Uprobes};
use programs::{Log, Programs};
use rings::Ring;
pub use rings::{Message, Rings, UnfinishedWalk};
pub use runtimes::{RuntimeLoader, RuntimePrograms};
use sizes::Sizes;
pub use sys::{SharedArray, ask_for_short_slices, release_free_memory};
pub use waits::Waits;

type PidMarks = SharedArray<[AtomicU8; PIDS_PER_BLOCK as usize]>;

/// The memory that holds the cache of mappings and rules.
#[derive(Clone)]
pub struct CacheMemory {
    pub shared: Arc<SharedArray<Shared>>,
    pub blocks: Arc<SharedArray<Block>>,
    /// The first blocks are for mappings, and the rest for rules.
    pub mapping_blocks: usize,
}

/// The attached programs. They sample nothing until [`Counts::start`].
pub struct Kernel {
    pub events: Events,
    pub counts: Counts,
    pub rings: Rings,
    pub cache: CacheMemory,
    /// What `--buffer-size` comes to.
    pub buffer_bytes: u64,
    /// Whoever takes these sets them in the targets.
    pub uprobes: Option<Uprobes>,
    _kprobe: Option<OwnedFd>,
    pid_marks: PidMarks,
    log: Log,
    /// They are shared with the [`RuntimeLoader`].
    programs: Arc<Mutex<Option<Programs>>>,
}

impl Drop for Kernel {
    fn drop(&mut self) {
        // No program may be loaded once the maps that it would use are closed.
        *self.programs.lock() = None;
    }
}

impl Kernel {
    pub fn load(plan: &Plan) -> Result<(Self, Describer)> {
        let possible_cpus =
            aya::util::nr_cpus().map_err(|(path, error)| anyhow!("cannot read {path}: {error}"))?;
        let cpus = online_cpus()?.len() as u64;
        let sizes = Sizes::new(plan, cpus);
        log::debug!("{sizes:?}");
        let mut programs = Programs::load(plan, &sizes, possible_cpus as u32)?;
        let mut describer = Describer::load(&mut programs)?;
        let lockup = Lockup::judge(&mut programs, &mut describer)?;
        let verdict = lockup.verdict(plan.risks_lockup)?;
        if lockup == Lockup::Unknown {
            log::warn!("this kernel could not be checked: {verdict}");
        }
        let on_tick = if plan.needs_only_ticks() { "on_tick" } else { "on_mixed_tick" };
        let tick = plan.event.as_ref().map(|_| programs.load_for_events(on_tick)).transpose()?;
        let iterators = [
            ("find_children", plan.filter.follows_children()),
            ("find_sleepers", plan.follows_waits),
        ];
        programs
            .load_iterators(&Vec::from_iter(iterators.iter().filter(|it| it.1).map(|it| it.0)))?;
        if plan.follows_waits && plan.min_wait_ns == 0 && !plan.times_calls() {
            programs.load_unattached(programs.resume.program)?;
        }
        let pid_marks = mark_pids(&mut programs, &plan.filter)?;
        for tracepoint in &plan.tracepoints {
            programs.attach(tracepoint.program, tracepoint.name)?;
        }
        if let Some(tracepoint) = &plan.counted_tracepoint {
            programs.attach("on_trace_hit", tracepoint)?;
        }
        let _kprobe =
            plan.kprobe.as_ref().map(|it| probes::attach_kprobe(&mut programs, it)).transpose()?;
        let uprobes = Uprobes::load(&mut programs, plan)?;
        let shared = Arc::new(programs.shared_array::<Shared>("SHARED")?);
        for &(number, wanted) in &plan.system_calls {
            shared.first().system_calls.get(number as usize).map(|it| it.fetch_or(wanted, Relaxed));
        }

        let statuses = programs.shared_array::<CpuStatus>("CPUS")?;
        for (status, cpu) in statuses.iter().zip(0..) {
            status.ignored.store((!plan.watches_cpu(cpu)).into(), Relaxed);
        }
        let cache = CacheMemory {
            shared: shared.clone(),
            blocks: Arc::new(programs.shared_array("CACHE")?),
            mapping_blocks: sizes.mapping_blocks as usize,
        };
        let counts = Counts {
            shared,
            calls: plan.times_calls().then(|| take_calls(&mut programs, plan)).transpose()?,
            heap: plan.heap.map(|it| Heap::new(&mut programs, it)).transpose()?,
            cpus: statuses,
            waits: Arc::new(Waits::new(programs.shared_array("THREADS")?, plan)),
            sides: [programs.take_hash_map("COUNTS_0")?, programs.take_hash_map("COUNTS_1")?],
            early_drain_entries: sizes.count_entries / 2,
            sliced: Drained::default(),
            taken: 0,
            overflow: Default::default(),
            sees_all_pids: programs::pid_namespace()?.is_none(),
        };
        let rings = Rings::new(
            Ring { messages: programs.take_ring("STACKS")?, capacity: sizes.stack_ring_bytes },
            Ring { messages: programs.take_ring("COPIES")?, capacity: sizes.copy_ring_bytes },
        );
        let events = Events::open(plan, tick, sizes.record_ring_bytes as usize)?;
        let buffer_bytes = sizes.total_bytes(cpus);
        let (log, programs) = (programs.take_log()?, Arc::new(Mutex::new(Some(programs))));
        Ok((
            Self {
                events,
                counts,
                rings,
                cache,
                buffer_bytes,
                uprobes,
                _kprobe,
                pid_marks,
                log,
                programs,
            },
            describer,
        ))
    }

    /// Says why this kernel is fit to record on, or fails with the reason why not.
    pub fn examine() -> Result<&'static str> {
        let plan = Plan { buffer_bytes: Some(0), ..Plan::default() };
        let mut programs = Programs::load(&plan, &Sizes::new(&plan, 1), 1)?;
        let mut describer = Describer::load(&mut programs)?;
        Lockup::judge(&mut programs, &mut describer)?.verdict(false)
    }

    /// The registers of each target whose wait has no stack yet. The first call also opens a wait
    /// for each target that is already off the CPU.
    pub fn find_sleepers(&mut self) -> Result<Vec<UnfinishedWalk>> {
        let found = self
            .programs
            .lock()
            .as_mut()
            .context("sampling has ended")?
            .iterate("find_sleepers")?;
        self.counts.shared.first().control.adopts_sleepers.set(0);
        Ok(UnfinishedWalk::all_in(&found))
    }

    /// In a storm of switches the programs ask to skip some walks. That takes one more tracepoint,
    /// which costs every task something, so it is attached only now.
    pub fn allow_skipping_if_wanted(&self) {
        let skipping = &self.counts.shared.first().control.skipping;
        if skipping.get() == Skipping::Wanted as u64
            && let Some(programs) = self.programs.lock().as_mut()
        {
            let Tracepoint { name, program } = programs.resume;
            programs.attach_loaded(program, name).unwrap_or_else(|error| log::debug!("{error:#}"));
            skipping.set(Skipping::Allowed as u64);
        }
    }

    /// The processes whose children are targets, dead ones included.
    pub fn followed_pids(&self) -> impl Iterator<Item = u32> {
        let marks = self.pid_marks.iter().flatten().zip(0..);
        marks.filter_map(|(marks, pid)| (marks.load(Relaxed) & mark::FOLLOWED != 0).then_some(pid))
    }

    pub fn runtime_loader(&self, plan: &Plan) -> RuntimeLoader {
        RuntimeLoader::new(self.programs.clone(), plan)
    }

    pub fn waits(&self) -> Arc<Waits> {
        self.counts.waits.clone()
    }

    pub fn flush_log(&mut self) {
        self.log.flush();
    }
}

fn take_calls(programs: &mut Programs, plan: &Plan) -> Result<Calls> {
    Ok(Calls {
        names: plan.call_names.clone(),
        min_call_ns: plan.min_call_ns,
        histograms: programs.shared_array("HISTOGRAMS")?,
        callers: programs.take_hash_map("CALLERS")?,
        held: programs.take_hash_map("HELD")?,
    })
}

fn mark_pids(programs: &mut Programs, filter: &Filter) -> Result<PidMarks> {
    let table: PidMarks = programs.shared_array("PID_MARKS")?;
    if filter.uses_pids() {
        programs.attach("on_fork", "sched_process_fork")?;
    }
    for &(pid, marks) in &filter.pids {
        if let Some(block) = table.get((pid / PIDS_PER_BLOCK) as usize) {
            block[(pid % PIDS_PER_BLOCK) as usize].fetch_or(marks, Relaxed);
        }
    }
    if filter.follows_children() {
        programs.iterate("find_children")?;
    }
    Ok(table)
}
