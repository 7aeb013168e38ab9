//! A profile of the heap. It is recorded, filtered, merged and saved as a ledger, whose samples say
//! what was allocated and freed in each time slice, and what was held at the end. Only
//! [`Profile::shown`] makes of that the one sample type that a view can add up.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Measure, Meta, Profile, Sample, SliceId, StackId, Tally, Thread, ThreadId};

/// These are named as in Go's profiles, and are in the same order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SampleType {
    AllocObjects,
    AllocSpace,
    InuseObjects,
    #[default]
    InuseSpace,
}

impl SampleType {
    pub const ALL: [Self; 4] =
        [Self::AllocObjects, Self::AllocSpace, Self::InuseObjects, Self::InuseSpace];

    pub fn name(self) -> &'static str {
        match self {
            Self::AllocObjects => "alloc_objects",
            Self::AllocSpace => "alloc_space",
            Self::InuseObjects => "inuse_objects",
            Self::InuseSpace => "inuse_space",
        }
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::AllocSpace | Self::InuseSpace)
    }

    pub fn flow(self) -> Flow {
        match self {
            Self::AllocObjects | Self::AllocSpace => Flow::Allocated,
            Self::InuseObjects | Self::InuseSpace => Flow::Held,
        }
    }

    /// This type's figure in a tally of a ledger.
    pub fn of(self, entry: Tally) -> u64 {
        if self.is_bytes() { entry.weight } else { entry.count }
    }
}

/// What a ledger's sample says. Its tally counts objects, and weighs bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Allocated,
    /// It has the stack and the thread that allocated.
    Freed,
    /// At the end of the profile, of all that was allocated since the recording began.
    Held,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ledger {
    /// The windows of one recording share this. Each says what is held, so only the last counts.
    pub recording: u64,
    /// Whether the start was cut off, so that what is held is to be what was gained since.
    pub lacks_start: bool,
    /// An estimate of the time that probes have cost the targets. It is not saved.
    pub probe_cost: Duration,
}

impl Meta {
    /// About how many samples a tally of a ledger comes from, which is what its precision goes by.
    pub fn samples_behind(&self, entry: Tally) -> u64 {
        entry.weight.div_ceil(self.period.max(1)).min(entry.count.max(1))
    }
}

/// The objects and the bytes of each stack in each thread, whatever the flow.
#[derive(Default)]
struct Balances {
    threads: IndexSet<Thread, RandomState>,
    sums: BTreeMap<(StackId, usize), [i128; 2]>,
}

impl Balances {
    fn of(profile: &Profile, sign: impl Fn(Flow, SliceId) -> i128) -> Self {
        let mut all = Self::default();
        let index = |it: &Thread| all.threads.insert_full(Thread { flow: None, ..it.clone() }).0;
        let threads: Vec<_> = profile.threads.iter().map(index).collect();
        for &Sample { stack, thread, slice, tally } in &profile.samples {
            let sign = profile[thread].flow.map_or(0, |flow| sign(flow, slice));
            let [objects, bytes] = all.sums.entry((stack, threads[thread.0 as usize])).or_default();
            *objects += sign * i128::from(tally.count);
            *bytes += sign * i128::from(tally.weight);
        }
        all
    }

    /// Puts those above zero in place of all that the profile says is held.
    fn hold_in(self, profile: &mut Profile, slice: SliceId) {
        let Profile { threads, samples, .. } = profile;
        samples.retain(|sample| threads[sample.thread.0 as usize].flow != Some(Flow::Held));
        let first = threads.len();
        threads.extend(self.threads.into_iter().map(|it| Thread { flow: Some(Flow::Held), ..it }));
        for ((stack, thread), sums) in self.sums {
            let [count, weight] = sums.map(|sum| sum.clamp(0, u64::MAX.into()) as u64);
            let (thread, tally) =
                (ThreadId((first + thread) as u32), Tally { count, weight, longest_ns: 0 });
            samples.extend((tally != Tally::default()).then_some(Sample {
                stack,
                thread,
                slice,
                tally,
            }));
        }
    }
}

impl Profile {
    /// Of a ledger, the sample type that its measure names. Any other profile stays as it is.
    pub fn shown(&self) -> Cow<'_, Self> {
        self.ledger_type().map_or(Cow::Borrowed(self), |it| Cow::Owned(self.showing(it)))
    }

    pub fn into_shown(self) -> Self {
        self.ledger_type().map(|it| self.showing(it)).unwrap_or(self)
    }

    /// If this is a ledger, the sample type to show.
    pub fn ledger_type(&self) -> Option<SampleType> {
        match self.meta.measure {
            Measure::Heap(sample_type) => self.meta.ledger.map(|_| sample_type),
            _ => None,
        }
    }

    /// One sample type of a ledger.
    pub fn showing(&self, sample_type: SampleType) -> Self {
        let mut shown = self.weighed(sample_type, |flow| flow == sample_type.flow());
        shown.threads.iter_mut().for_each(|thread| thread.flow = None);
        shown
    }

    /// The sum of a ledger's samples of one flow.
    pub fn total_of(&self, flow: Flow) -> Tally {
        let samples = self.samples.iter().filter(|it| self[it.thread].flow == Some(flow));
        samples.map(|sample| sample.tally).sum()
    }

    /// If this is a ledger that shows what is held: how that changed in each time slice. A sample
    /// is a fall if its thread's flow is [`Flow::Freed`]. What was held before rises in the first.
    pub fn changes(&self) -> Option<Self> {
        let sample_type = self.ledger_type().filter(|it| it.flow() == Flow::Held)?;
        let first = self.samples.iter().map(|it| it.slice).min_by_key(|&it| self[it].start)?;
        let mut changes = self.clone();
        Balances::of(self, |flow, _| if flow == Flow::Allocated { -1 } else { 1 })
            .hold_in(&mut changes, first);
        Some(changes.weighed(sample_type, |_| true))
    }

    fn weighed(&self, sample_type: SampleType, is_kept: impl Fn(Flow) -> bool) -> Self {
        let mut shown = self.clone();
        shown.samples.retain_mut(|sample| {
            let (count, weight) =
                (self.meta.samples_behind(sample.tally), sample_type.of(sample.tally));
            sample.tally = Tally { count, weight, longest_ns: 0 };
            weight > 0 && self[sample.thread].flow.is_some_and(&is_kept)
        });
        (shown.meta.measure, shown.meta.ledger) = (Measure::Heap(sample_type), None);
        shown
    }

    /// Makes a ledger say what was held at the end of `last`, by undoing the slices after it.
    pub(super) fn hold_as_of(&mut self, last: SliceId) {
        let sign = |flow, slice: SliceId| match flow {
            Flow::Held => 1,
            _ if self[slice].start < self[last].end || slice == last => 0,
            Flow::Allocated => -1,
            Flow::Freed => 1,
        };
        Balances::of(self, sign).hold_in(self, last);
    }

    /// Makes a ledger that lacks its start say what each stack has gained.
    pub(super) fn hold_gains(&mut self) {
        let lacks_start =
            self.meta.ledger.as_mut().is_some_and(|it| std::mem::take(&mut it.lacks_start));
        let slices = self.samples.iter().map(|it| it.slice).filter(|_| lacks_start);
        if let Some(last) = slices.max_by_key(|&it| self[it].end) {
            let sign = |flow, _| match flow {
                Flow::Allocated => 1,
                Flow::Freed => -1,
                Flow::Held => 0,
            };
            Balances::of(self, sign).hold_in(self, last);
        }
    }
}
