//! Adds profiles together.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use indexmap::IndexMap;

use super::crowd::Crowd;
use super::grid::Grid;
use super::span::fill_in_slices;
use super::units::MILLION;
use super::{
    Accounting, BinaryId, Flow, FunctionId, Line, Location, LocationId, Measure, Meta, Profile,
    ProfileBuilder, Sample, Slice, StackId,
};

/// How much of their time slices merged profiles keep. A day of slices takes memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slices {
    /// All samples go in one slice, so that memory follows the distinct stacks alone.
    None,
    /// Neighbouring slices merge until a timeline can show them, and so do the lightest processes
    /// of one name if there are very many.
    Bounded,
    #[default]
    All,
}

/// A merger copies only what samples refer to, so it drops the entries that a filter left unused.
#[derive(Default)]
pub struct Merger {
    /// The builder's slices count from the epoch until the earliest start is known.
    builder: ProfileBuilder,
    accounting: Accounting,
    meta: Meta,
    slices: Slices,
    grid: Grid,
    crowd: Crowd,
    /// When each profile started and ended, since the epoch.
    stretches: Vec<Slice>,
    count: usize,
    subjects_differ: bool,
    /// The first profile that had samples, and so set the unit.
    unit_origin: Option<String>,
    /// For each recording of the heap, what is held in its latest window so far.
    held: IndexMap<u64, Profile>,
}

impl Merger {
    pub fn keeping(slices: Slices) -> Self {
        Self { slices, ..Self::default() }
    }

    /// `origin` names the profile in errors.
    pub fn add(&mut self, mut profile: Profile, origin: &str) -> Result<()> {
        self.match_fractions(&mut profile);
        self.add_meta(&profile, origin)?;
        self.accounting += &profile.accounting;
        fill_in_slices(&mut profile.slices, profile.meta.duration);
        let Some(ledger) = profile.meta.ledger else {
            self.add_samples(&profile);
            return Ok(());
        };
        let samples = std::mem::take(&mut profile.samples).into_iter();
        let (held, flows) = samples.partition(|it| profile[it.thread].flow == Some(Flow::Held));
        profile.samples = flows;
        self.add_samples(&profile);
        let end = |it: &Profile| since_epoch(it.meta.start) + it.meta.duration;
        if self.held.get(&ledger.recording).is_none_or(|latest| end(latest) <= end(&profile)) {
            self.held.insert(ledger.recording, Profile { samples: held, ..profile });
        }
        Ok(())
    }

    fn add_samples(&mut self, profile: &Profile) {
        let start = since_epoch(profile.meta.start);
        let mut copier = Copier::new(profile, &mut self.builder);
        let mut slices = vec![None; profile.slices.len()];
        let mut threads = vec![None; profile.threads.len()];
        for &Sample { stack, thread, slice, tally } in &profile.samples {
            let slice = *slices[slice.0 as usize].get_or_insert_with(|| {
                let own =
                    Slice { start: start + profile[slice].start, end: start + profile[slice].end };
                copier.to.slice(match self.slices {
                    Slices::None => Slice::default(),
                    Slices::Bounded => self.grid.place(own),
                    Slices::All => own,
                })
            });
            let thread = *threads[thread.0 as usize]
                .get_or_insert_with(|| copier.to.thread(self.crowd.place(&profile[thread])));
            let stack = copier.stack(stack);
            copier.to.add(Sample { stack, thread, slice, tally });
        }
        if self.slices == Slices::Bounded {
            self.crowd.fit(&mut self.builder, &profile.threads);
        }
        self.grid.fit(&mut self.builder);
    }

    /// Whole counts become millionths where they meet counts that had fractions.
    fn match_fractions(&mut self, profile: &mut Profile) {
        profile.match_fractions(&self.meta.measure);
        if self.meta.measure == Measure::Count && profile.meta.measure == Measure::millionths() {
            self.builder.tallies_mut().for_each(|it| it.weight = it.weight.saturating_mul(MILLION));
            self.meta.measure = Measure::millionths();
        }
    }

    fn add_meta(&mut self, profile: &Profile, origin: &str) -> Result<()> {
        let (ours, theirs) = (&mut self.meta, &profile.meta);
        self.count += 1;
        if self.count == 1 {
            *ours = theirs.clone();
        }
        self.subjects_differ |= ours.subject != theirs.subject;
        ours.add_runtimes(theirs.runtimes.iter().cloned());
        let end = |meta: &Meta| meta.start.map(|start| start + meta.duration);
        if self.count > 1 {
            ours.gaps = ours.gaps.saturating_add(theirs.gaps);
            ours.runs = if ours.runs.min(theirs.runs) == 0 {
                0
            } else {
                ours.runs.saturating_add(theirs.runs)
            };
            ours.merge_calls(theirs, end(theirs) > end(ours));
            ours.slower_than = ours.slower_than.take().or_else(|| theirs.slower_than.clone());
        }
        self.stretches.extend(
            theirs
                .start
                .map(|_| Slice { start: since_epoch(theirs.start), end: since_epoch(end(theirs)) }),
        );
        let last = end(ours).max(end(theirs));
        ours.start = ours.start.into_iter().chain(theirs.start).min();
        ours.duration = match ours.start.zip(last) {
            Some((first, last)) => last.duration_since(first).unwrap_or_default(),
            None => ours.duration.max(theirs.duration),
        };

        match &self.unit_origin {
            _ if profile.samples.is_empty() => {}
            None => {
                (ours.measure, ours.period) = (theirs.measure.clone(), theirs.period);
                (ours.ledger, self.unit_origin) = (theirs.ledger, Some(origin.to_owned()));
            }
            Some(first) if by_weight(&ours.measure) != by_weight(&theirs.measure) => bail!(
                "the units differ: {first} holds {}, and {origin} holds {}",
                describe(&ours.measure),
                describe(&theirs.measure)
            ),
            Some(_) if ours.measure.is_heap() => ours.period = ours.period.max(theirs.period),
            Some(_) if ours.period != theirs.period || ours.measure != theirs.measure => {
                (ours.measure, ours.period) = (by_weight(&ours.measure), 0);
            }
            Some(_) => {}
        }
        Ok(())
    }

    pub fn finish(mut self) -> Profile {
        std::mem::take(&mut self.held).values().for_each(|held| self.add_samples(held));
        if !self.crowd.is_empty() {
            log::info!(
                "To bound the page, light processes and threads are merged by name; \
                 for their ids, narrow it with --since and --until"
            );
        }
        if self.subjects_differ {
            self.meta.subject = format!("{} profiles", self.count);
        }
        let start = since_epoch(self.meta.start);
        self.stretches.sort_unstable_by_key(|stretch| stretch.start);
        let mut reached = start;
        for stretch in self.stretches {
            self.meta.gaps = self.meta.gaps.saturating_add(stretch.start.saturating_sub(reached));
            reached = reached.max(stretch.end);
        }
        let mut profile = self.builder.finish(self.meta, self.accounting);
        for slice in &mut profile.slices {
            let Slice { start: from, end: to } = self.grid.covered_by(*slice);
            *slice = Slice { start: from.saturating_sub(start), end: to.saturating_sub(start) };
        }
        profile.hold_gains();
        profile
    }
}

/// Samples of an event with different periods can only be shown as the events they stand for.
fn by_weight(measure: &Measure) -> Measure {
    match measure {
        Measure::Event(name) => Measure::Other { name: name.clone(), unit: "count".to_owned() },
        measure => measure.clone(),
    }
}

fn describe(measure: &Measure) -> String {
    match measure {
        Measure::Count => "bare counts".to_owned(),
        Measure::Other { name, unit } => format!("{name} ({unit})"),
        measure => measure.name(),
    }
}

fn since_epoch(time: Option<SystemTime>) -> Duration {
    time.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default()
}

/// Copies each entry of a profile into a builder when it is first referred to.
pub struct Copier<'a> {
    from: &'a Profile,
    pub to: &'a mut ProfileBuilder,
    binaries: Vec<Option<BinaryId>>,
    functions: Vec<Option<FunctionId>>,
    locations: Vec<Option<LocationId>>,
    stacks: Vec<Option<StackId>>,
    /// Most copies exist already, so each is first made here, where it needs no new memory.
    scratch: Location,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Profile, to: &'a mut ProfileBuilder) -> Self {
        Self {
            from,
            to,
            binaries: vec![None; from.binaries.len()],
            functions: vec![None; from.functions.len()],
            locations: vec![None; from.locations.len()],
            stacks: vec![None; from.stacks.len()],
            scratch: Location::default(),
        }
    }

    pub fn stack(&mut self, id: StackId) -> StackId {
        if let Some(copy) = self.stacks[id.0 as usize] {
            return copy;
        }
        let locations: Vec<_> = self.from[id].iter().map(|&id| self.location(id)).collect();
        *self.stacks[id.0 as usize].insert(self.to.stack(&locations))
    }

    pub(super) fn location(&mut self, id: LocationId) -> LocationId {
        let Self { from, to, binaries, functions, locations, scratch, .. } = self;
        *locations[id.0 as usize].get_or_insert_with(|| {
            let Location { binary, address, lines, is_interpreter } = &from[id];
            let binary = binary.map(|id| {
                *binaries[id.0 as usize].get_or_insert_with(|| to.binary(from[id].clone()))
            });
            let line = |&Line { function: id, number }| {
                let copy =
                    functions[id.0 as usize].get_or_insert_with(|| to.copy_function(&from[id]));
                Line { function: *copy, number }
            };
            (scratch.binary, scratch.address, scratch.is_interpreter) =
                (binary, *address, *is_interpreter);
            scratch.lines.clear();
            scratch.lines.extend(lines.iter().map(line));
            to.copy_location(scratch)
        })
    }
}
