//! The thread that builds profiles from drains. Naming happens here, while recording goes on.

mod heap;
mod locations;
mod locks;
mod scripts;
mod timeline;
mod wakers;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, UNIX_EPOCH};

use foldhash::HashMap;
use profiler_common::count::{Count, CountKey, Labels, Leaf, Name, State};
use profiler_common::frame::Payload;
use profiler_common::reason::Reason;
use profiler_common::stack::StackId as RawId;

use locations::{Locations, Naming};
use locks::LockNames;
use timeline::Timeline;

use crate::batch::{Batch, RawStack};
use crate::binaries::CodeNews;
use crate::clock;
use crate::config::{Config, Detail, Slicing, Stacks};
use crate::processes::cgroups;
use crate::profile::{
    Accounting, Call, Flow, FrameKind, GroupBy, Ledger, Meta, Profile, ProfileBuilder, Sample,
    SliceId, StackId, Tally, Thread, ThreadId, units,
};
use crate::sources::Source;
use crate::symbols::Namer;

const NOTABLE_SLOWDOWN_PERCENT: u64 = 10;
const MOST_UNUSED_CALLS: usize = 32;

/// Running totals for the whole recording.
#[derive(Default)]
pub struct Progress {
    pub samples: AtomicU64,
    /// The kernel's own count of the samples. It is set when the recording ends.
    pub admitted: AtomicU64,
    pub frames_to_name: AtomicU64,
    pub frames_named: AtomicU64,
}

pub struct Assembler {
    source: Box<dyn Source>,
    meta: Meta,
    config: Config,
    naming: Naming,
    cgroups: cgroups::Paths,
    window: Window,
    started_ns: u64,
    probe_cost: Duration,
    has_warned_of_probes: bool,
}

/// The profile since the last cut.
struct Window {
    start_ns: u64,
    builder: ProfileBuilder,
    locations: Locations,
    /// A stack that is left out has no id.
    stacks: HashMap<StackKey, Option<StackId>>,
    /// What the heap held at the last drain.
    held: Vec<(StackId, ThreadId, Tally)>,
    locks: LockNames,
    /// Only its calls are used.
    meta: Meta,
    timeline: Timeline,
    accounting: Accounting,
}

/// All that a stack's frames come from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StackKey {
    stack: RawId,
    leaf: Leaf,
    waker: Option<(RawId, Name)>,
}

impl StackKey {
    fn new(stack: &RawStack, labels: &Labels, batch: &Batch) -> Self {
        let waker = batch.wakers.get(&RawId(labels.circumstances.waker));
        let waker = waker.map(|stack| (stack.id, labels.circumstances.waker_name));
        Self { stack: stack.id, leaf: labels.leaf, waker }
    }
}

impl Window {
    fn new(start_ns: u64, config: &Config) -> Self {
        let slicing = match config.detail {
            Detail::RootFrames => Slicing { first: Duration::MAX },
            _ => config.slicing.unwrap_or(Slicing { first: config.drain_interval }),
        };
        Self {
            start_ns,
            builder: ProfileBuilder::default(),
            locations: Locations::default(),
            stacks: HashMap::default(),
            held: Vec::new(),
            locks: LockNames::default(),
            meta: Meta::default(),
            timeline: Timeline::new(slicing),
            accounting: Accounting::default(),
        }
    }
}

impl Assembler {
    pub fn new(
        config: Config,
        source: Box<dyn Source>,
        meta: Meta,
        namer: Namer,
        progress: Arc<Progress>,
        start_ns: u64,
    ) -> Self {
        Self {
            source,
            meta,
            window: Window::new(start_ns, &config),
            config,
            naming: Naming {
                namer,
                codes: HashMap::default(),
                interpreters: Default::default(),
                progress,
            },
            cgroups: cgroups::Paths::default(),
            started_ns: start_ns,
            probe_cost: Duration::ZERO,
            has_warned_of_probes: false,
        }
    }

    /// Returns what is left if the batches end with no request for it, as they do after a failure.
    pub fn run(mut self, batches: &Receiver<Batch>) -> Option<Profile> {
        let mut uncut_until_ns = None;
        for mut batch in batches {
            let (end_ns, admitted, reply) = (batch.end_ns, batch.admitted, batch.reply.take());
            self.add(batch);
            if let Some(admitted) = admitted {
                self.check_against_kernel(admitted);
            }
            uncut_until_ns = reply.is_none().then_some(end_ns);
            if let Some(reply) = reply {
                let _ = reply.send(self.cut(end_ns));
            }
        }
        uncut_until_ns.map(|end_ns| self.cut(end_ns))
    }

    fn check_against_kernel(&self, admitted: u64) {
        let progress = &self.naming.progress;
        progress.admitted.store(admitted, Relaxed);
        let samples = progress.samples.load(Relaxed);
        if samples != admitted {
            log::warn!(
                "the kernel took {admitted} samples, but {samples} are accounted for; this is a bug, please report it"
            );
        }
    }

    fn add(&mut self, mut batch: Batch) {
        let mut gone = Vec::new();
        for news in std::mem::take(&mut batch.code_news) {
            match news {
                CodeNews::Found { code, base } => {
                    drop(self.naming.codes.insert(code.id, (code, base)))
                }
                CodeNews::Gone(code) => gone.push(code),
            }
        }
        self.naming.interpreters.by_code = std::mem::take(&mut batch.interpreters);
        self.window.meta.add_calls(std::mem::take(&mut batch.calls));
        self.warn_of_probes(&batch);
        let taken = |accounting: &Accounting| accounting.samples + accounting.filtered;
        let taken_before = taken(&self.window.accounting);
        let Window { stacks, locations, builder, .. } = &mut self.window;
        let new = batch.counts.iter().filter(|(_, count, stack)| {
            !stacks.contains_key(&StackKey::new(stack, &count.labels, &batch))
        });
        locations.name_new(
            new.map(|(_, _, stack)| stack).chain(batch.wakers.values()).map(|stack| &**stack),
            &mut self.naming,
            builder,
        );

        self.window.held.clear();
        let (mut samples, mut first) = (Vec::new(), 0);
        for &(end, end_ns) in batch.slice_ends.iter().chain([&(batch.counts.len(), batch.end_ns)]) {
            for (key, count, raw) in &batch.counts[first..end] {
                self.add_count(key, count, raw, &batch, &mut samples);
            }
            let end_time = Duration::from_nanos(end_ns - self.window.start_ns);
            self.window.timeline.add(end_time, samples.drain(..));
            first = end;
        }
        let window = &mut self.window;
        self.naming.progress.samples.fetch_add(taken(&window.accounting) - taken_before, Relaxed);
        window.accounting.missed += batch.missed_ticks;
        window.accounting.throttled += batch.throttles;

        for code in gone {
            window.locations.name_jit(code, &mut self.naming, &mut window.builder);
            if let Some((code, _)) = self.naming.codes.remove(&code) {
                self.naming.namer.forget(code);
            }
        }
    }

    fn add_count(
        &mut self,
        key: &CountKey,
        count: &Count,
        raw: &RawStack,
        batch: &Batch,
        samples: &mut Vec<((StackId, ThreadId), Tally)>,
    ) {
        let Some(stack) = self.stack(raw, &count.labels, batch) else {
            return self.window.accounting.filtered += count.count;
        };
        account(&mut self.window.accounting, key, raw, count.count);
        let thread = self.thread(key, &count.labels, batch);
        let Window { builder, held, .. } = &mut self.window;
        if !self.meta.measure.is_heap() {
            let Count { count, weight, longest_ns, .. } = *count;
            return samples
                .push(((stack, builder.thread(thread)), Tally { count, weight, longest_ns }));
        }
        for &flow in heap::flows(count) {
            let thread = builder.thread(Thread { flow: Some(flow), ..thread.clone() });
            match flow {
                Flow::Held => held.push((stack, thread, heap::tally(count))),
                _ => samples.push(((stack, thread), heap::tally(count))),
            }
        }
    }

    fn warn_of_probes(&mut self, batch: &Batch) {
        self.probe_cost = Duration::from_nanos(batch.probe_cost_ns);
        let elapsed = Duration::from_nanos(batch.end_ns - self.started_ns);
        let percent = units::slowdown_percent(self.probe_cost, elapsed);
        if percent >= NOTABLE_SLOWDOWN_PERCENT
            && !std::mem::replace(&mut self.has_warned_of_probes, true)
        {
            let [cost, elapsed] = [self.probe_cost, elapsed].map(units::time);
            let fix = match self.meta.measure.is_heap() {
                true => "every allocation pays, whatever the period, so keep the recording short",
                false => "choose something that happens less often",
            };
            log::warn!(
                "probes have taken an estimated {cost} in {elapsed}, enough to slow the target by {percent}% if one thread hits them all; {fix}"
            );
        }
    }

    fn stack(&mut self, raw: &RawStack, labels: &Labels, batch: &Batch) -> Option<StackId> {
        let leaf = labels.leaf;
        let Window { stacks, locations, builder, .. } = &mut self.window;
        *stacks.entry(StackKey::new(raw, labels, batch)).or_insert_with(|| {
            let marker = match raw.flaw {
                Some(reason) if reason.is_lost() => Some(format!("[lost: {}]", reason.name())),
                Some(reason) => Some(format!("[truncated: {}]", reason.name())),
                None if !raw.frames.is_empty() => None,
                None if self.config.stacks == Stacks::Kernel => Some("[user]".to_owned()),
                None => Some("[kernel]".to_owned()),
            };
            let mut frames =
                Vec::from_iter(marker.map(|name| builder.bare_location(&name, FrameKind::Marker)));
            locations.append(
                raw,
                leaf.state() != State::Running || self.source.is_traced(),
                &mut frames,
                builder,
            );
            let waits =
                self.source.leaf_frames(&leaf, &mut |at| self.naming.namer.kernel_variable(at));
            frames.extend(waits.iter().map(|name| builder.bare_location(name, FrameKind::Wait)));
            if let Some(waker) = batch.wakers.get(&RawId(labels.circumstances.waker)) {
                let mut stack = Vec::new();
                locations.append(waker, true, &mut stack, builder);
                let is_target = waker
                    .frames
                    .last()
                    .is_some_and(|it| !matches!(it.payload(), Payload::Kernel { .. }));
                frames.extend(wakers::frames(
                    labels.circumstances.waker_name,
                    &stack,
                    is_target,
                    self.config.stacks,
                    builder,
                ));
            }
            let allocators = self.source.allocators();
            let is_kept = allocators.is_none_or(|it| heap::trim(&mut frames, it, builder));
            is_kept.then(|| builder.stack(&frames))
        })
    }

    fn thread(&mut self, key: &CountKey, labels: &Labels, batch: &Batch) -> Thread {
        let name = |name: &Name| match (key.pid, name.as_bytes()) {
            // A sample that no map took has no process.
            (0, b"") => "".into(),
            (0, _) => "[idle]".into(),
            (_, b"") => "[no name]".into(),
            (_, bytes) => String::from_utf8_lossy(bytes).into(),
        };
        let shown = if self.config.detail == Detail::RootFrames {
            self.config.group_by
        } else {
            GroupBy::Thread
        };
        let mut thread = Thread {
            comm: name(&labels.process_name),
            cgroup: self.cgroups.get(labels.cgroup),
            ..Thread::default()
        };
        thread.call = labels.circumstances.call.parts().and_then(|(index, bucket, is_running)| {
            Some(Call {
                name: self.source.call_names().get(index)?.as_str().into(),
                bucket,
                is_running,
            })
        });
        let has_lock = labels.circumstances.lock != 0 || labels.leaf.state() == State::Lock;
        if has_lock && self.config.detail != Detail::RootFrames {
            let namer = &mut self.naming.namer;
            let kind =
                self.source.leaf_frames(&labels.leaf, &mut |at| namer.kernel_variable(at)).concat();
            thread.lock = self.window.locks.name(key.pid, labels, &kind, batch, &mut self.naming);
        }
        if matches!(shown, GroupBy::Pid | GroupBy::Thread) {
            thread.pid = key.pid;
        }
        if shown == GroupBy::Thread {
            (thread.tid, thread.name) = (key.tid, name(&labels.thread_name));
        }
        thread
    }

    fn cut(&mut self, end_ns: u64) -> Profile {
        let mut window = std::mem::replace(&mut self.window, Window::new(end_ns, &self.config));
        let duration = Duration::from_nanos(end_ns - window.start_ns);
        // Each profile starts exactly where the last one ended.
        let start = *self.meta.start.get_or_insert_with(|| clock::wall_time(window.start_ns));
        if self.meta.measure.is_heap() {
            let recording = start.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
            let ledger = self.meta.ledger.get_or_insert(Ledger { recording, ..Ledger::default() });
            ledger.probe_cost = self.probe_cost;
        }
        let mut meta = Meta { duration, ..self.meta.clone() };
        // Of a long list, as for `sys:all`, only the calls that were made are of interest.
        let is_long_list = window.meta.calls.len() > MOST_UNUSED_CALLS;
        meta.calls = std::mem::take(&mut window.meta.calls);
        meta.calls.retain(|it| !is_long_list || it.total_ns + it.running > 0);
        meta.add_runtimes(std::mem::take(&mut window.locations.runtimes));
        self.meta.start = Some(clock::resynchronised(start + duration, end_ns));

        let jit = window.locations.finish(&mut self.naming, &mut window.builder);
        self.naming.namer.end_profile(Instant::now());
        let mut profile = window.builder.finish(meta, window.accounting);
        jit.into_iter().for_each(|(id, location)| profile.locations[id.0 as usize] = location);
        (profile.slices, profile.samples) = window.timeline.finish();
        let slice = SliceId(profile.slices.len().saturating_sub(1) as u32);
        let held = window.held.into_iter();
        profile.samples.extend(held.map(|(stack, thread, tally)| Sample {
            stack,
            thread,
            slice,
            tally,
        }));
        profile
    }
}

fn account(accounting: &mut Accounting, key: &CountKey, stack: &RawStack, count: u64) {
    accounting.samples += count;
    let is_lost = stack.flaw.is_some_and(|reason| reason.is_lost());
    let needed_copy = key.stack.is_token() || stack.flaw == Some(Reason::CopyRingFull);
    if !needed_copy && !is_lost {
        accounting.counted_in_kernel += count;
    }
    let Some(reason) = stack.flaw else { return accounting.whole += count };
    *if is_lost { &mut accounting.lost } else { &mut accounting.truncated } += count;
    *accounting.reasons.entry(reason.name().to_owned()).or_default() += count;
}
