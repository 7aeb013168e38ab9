//! Adds profiles together.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use super::filter::fill_in_slices;
use super::{
    Accounting, BinaryId, FunctionId, Line, Location, LocationId, Measure, Meta, Profile,
    ProfileBuilder, Sample, Slice, SliceId, StackId, ThreadId,
};

/// A merger copies only what samples refer to, so it drops the entries that a filter left unused.
#[derive(Default)]
pub struct Merger {
    /// The builder's slices count from the epoch until the earliest start is known.
    builder: ProfileBuilder,
    accounting: Accounting,
    meta: Meta,
    drops_slices: bool,
    count: usize,
    subjects_differ: bool,
    /// The first profile that had samples, and so set the unit.
    unit_origin: Option<String>,
}

impl Merger {
    /// Puts all samples in one time slice, so that memory follows the distinct stacks alone.
    pub fn without_slices() -> Self {
        Self { drops_slices: true, ..Self::default() }
    }

    /// `origin` names the profile in errors.
    pub fn add(&mut self, mut profile: Profile, origin: &str) -> Result<()> {
        self.add_meta(&profile, origin)?;
        self.accounting += &profile.accounting;
        if self.drops_slices {
            profile.meta.start = None;
            profile.slices.fill(Slice::default());
        } else {
            fill_in_slices(&mut profile);
        }
        let mut copier = Copier::new(&profile, &mut self.builder);
        profile.samples.iter().for_each(|sample| copier.sample(sample));
        Ok(())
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
            ours.merge_calls(theirs, end(theirs) > end(ours));
            ours.slower_than = ours.slower_than.take().or_else(|| theirs.slower_than.clone());
        }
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
                self.unit_origin = Some(origin.to_owned());
            }
            Some(first) if by_weight(&ours.measure) != by_weight(&theirs.measure) => bail!(
                "the units differ: {first} holds {}, and {origin} holds {}",
                describe(&ours.measure),
                describe(&theirs.measure)
            ),
            Some(_) if ours.period != theirs.period || ours.measure != theirs.measure => {
                (ours.measure, ours.period) = (by_weight(&ours.measure), 0);
            }
            Some(_) => {}
        }
        Ok(())
    }

    pub fn finish(mut self) -> Profile {
        if self.subjects_differ {
            self.meta.subject = format!("{} profiles", self.count);
        }
        let start = since_epoch(self.meta.start);
        let mut profile = self.builder.finish(self.meta, self.accounting);
        for Slice { start: from, end: to } in &mut profile.slices {
            (*from, *to) = (from.saturating_sub(start), to.saturating_sub(start));
        }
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
    threads: Vec<Option<ThreadId>>,
    slices: Vec<Option<SliceId>>,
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
            threads: vec![None; from.threads.len()],
            slices: vec![None; from.slices.len()],
        }
    }

    fn sample(&mut self, sample: &Sample) {
        let stack = self.stack(sample.stack);
        let thread = *self.threads[sample.thread.0 as usize]
            .get_or_insert_with(|| self.to.thread(self.from[sample.thread].clone()));
        let slice = *self.slices[sample.slice.0 as usize].get_or_insert_with(|| {
            let (Slice { start, end }, origin) =
                (self.from[sample.slice], since_epoch(self.from.meta.start));
            self.to.slice(Slice { start: origin + start, end: origin + end })
        });
        self.to.add(Sample { stack, thread, slice, tally: sample.tally });
    }

    pub fn stack(&mut self, id: StackId) -> StackId {
        if let Some(copy) = self.stacks[id.0 as usize] {
            return copy;
        }
        let locations: Vec<_> = self.from[id].iter().map(|&id| self.location(id)).collect();
        *self.stacks[id.0 as usize].insert(self.to.stack(&locations))
    }

    pub(super) fn location(&mut self, id: LocationId) -> LocationId {
        let Self { from, to, binaries, functions, locations, .. } = self;
        *locations[id.0 as usize].get_or_insert_with(|| {
            let Location { binary, address, lines, is_interpreter } = &from[id];
            let binary = binary.map(|id| {
                *binaries[id.0 as usize].get_or_insert_with(|| to.binary(from[id].clone()))
            });
            let line = |&Line { function: id, number }| {
                let copy =
                    functions[id.0 as usize].get_or_insert_with(|| to.function(from[id].clone()));
                Line { function: *copy, number }
            };
            let lines = lines.iter().map(line).collect();
            to.location(Location {
                binary,
                address: *address,
                lines,
                is_interpreter: *is_interpreter,
            })
        })
    }
}
