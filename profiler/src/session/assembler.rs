//! The thread that builds profiles from drains. Naming happens here, while recording goes on.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use profiler_common::count::{CountKey, Labels, Leaf, Name, State};
use profiler_common::reason::Reason;
use profiler_common::stack::StackId as RawId;

use super::collector::Batch;
use super::frames::{Locations, Naming};
use super::stacks::RawStack;
use super::timeline::Timeline;
use super::{Work, leaf};
use crate::bpf::clock;
use crate::config::{Config, Detail, Stacks};
use crate::processes::{CodeNews, cgroups};
use crate::profile::{
    Accounting, FrameKind, GroupBy, Meta, Profile, ProfileBuilder, StackId, Tally, Thread,
};

pub struct Assembler {
    meta: Meta,
    config: Config,
    naming: Naming,
    cgroups: cgroups::Paths,
    window: Window,
}

/// The profile since the last cut.
struct Window {
    start_ns: u64,
    builder: ProfileBuilder,
    locations: Locations,
    stacks: HashMap<(RawId, Leaf), StackId>,
    timeline: Timeline,
    accounting: Accounting,
}

impl Window {
    fn new(start_ns: u64, config: &Config) -> Self {
        let shortest_slice = if config.detail == Detail::RootFrames {
            Duration::MAX
        } else {
            config.drain_interval / 2
        };
        Self {
            start_ns,
            builder: ProfileBuilder::default(),
            locations: Locations::default(),
            stacks: HashMap::default(),
            timeline: Timeline::new(shortest_slice),
            accounting: Accounting::default(),
        }
    }
}

impl Assembler {
    pub fn new(config: Config, meta: Meta, naming: Naming, start_ns: u64) -> Self {
        Self {
            meta,
            window: Window::new(start_ns, &config),
            config,
            naming,
            cgroups: cgroups::Paths::default(),
        }
    }

    pub fn run(mut self, work: &Receiver<Work>) {
        for Work { batch, reply } in work {
            let end_ns = batch.end_ns;
            self.add(batch);
            if let Some(reply) = reply {
                let _ = reply.send(self.cut(end_ns));
            }
        }
    }

    fn add(&mut self, batch: Batch) {
        let mut gone = Vec::new();
        for news in batch.code_news {
            match news {
                CodeNews::Found { code, base } => {
                    drop(self.naming.codes.insert(code.id, (code, base)))
                }
                CodeNews::Gone(code) => gone.push(code),
            }
        }
        self.naming
            .progress
            .samples
            .fetch_add(batch.counts.iter().map(|(_, count, _)| count.count).sum(), Relaxed);
        let Window { stacks, locations, builder, .. } = &mut self.window;
        let new = batch
            .counts
            .iter()
            .filter(|(_, count, stack)| !stacks.contains_key(&(stack.id, count.labels.leaf)));
        locations.name_new(new.map(|(_, _, stack)| &**stack), &mut self.naming, builder);

        let mut samples = Vec::with_capacity(batch.counts.len());
        for (key, count, raw) in &batch.counts {
            let tally =
                Tally { count: count.count, weight: count.weight, longest_ns: count.longest_ns };
            account(&mut self.window.accounting, key, raw, tally.count);
            let thread = self.thread(key, &count.labels);
            samples.push((
                (self.stack(raw, count.labels.leaf), self.window.builder.thread(thread)),
                tally,
            ));
        }
        let window = &mut self.window;
        let tallies =
            window.timeline.extend_to(Duration::from_nanos(batch.end_ns - window.start_ns));
        samples.into_iter().for_each(|(key, tally)| *tallies.entry(key).or_default() += tally);
        window.accounting.missed += batch.missed_ticks;
        window.accounting.throttled += batch.throttles;

        for code in gone {
            window.locations.name_jit(code, &mut self.naming, &mut window.builder);
            if let Some((code, _)) = self.naming.codes.remove(&code) {
                self.naming.namer.forget(code);
            }
        }
    }

    fn stack(&mut self, raw: &RawStack, leaf: Leaf) -> StackId {
        let Window { stacks, locations, builder, .. } = &mut self.window;
        *stacks.entry((raw.id, leaf)).or_insert_with(|| {
            let marker = match raw.flaw {
                Some(reason) if reason.is_lost() => Some(format!("[lost: {}]", reason.name())),
                Some(reason) => Some(format!("[truncated: {}]", reason.name())),
                None if !raw.frames.is_empty() => None,
                None if self.config.stacks == Stacks::Kernel => Some("[user]".to_owned()),
                None => Some("[kernel]".to_owned()),
            };
            let mut frames =
                Vec::from_iter(marker.map(|name| builder.bare_location(&name, FrameKind::Marker)));
            locations.append(raw, leaf.state() != State::Running, &mut frames);
            let waits = leaf::frames(&leaf, &mut self.naming.namer);
            frames.extend(waits.iter().map(|name| builder.bare_location(name, FrameKind::Wait)));
            builder.stack(&frames)
        })
    }

    fn thread(&mut self, key: &CountKey, labels: &Labels) -> Thread {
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
        let meta = Meta { duration, ..self.meta.clone() };
        self.meta.start = Some(clock::resynchronised(start + duration, end_ns));

        let jit = window.locations.finish(&mut self.naming, &mut window.builder);
        self.naming.namer.end_profile(Instant::now());
        let mut profile = window.builder.finish(meta, window.accounting);
        jit.into_iter().for_each(|(id, location)| profile.locations[id.0 as usize] = location);
        (profile.slices, profile.samples) = window.timeline.finish();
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
