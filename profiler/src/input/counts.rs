//! Adds up counts that may have fractions, and rounds them only where that changes no share.

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::limits::{self, Budget};
use super::stacks::Stacks;
use super::{Warnings, labels};
use crate::profile::units::MILLION;
use crate::profile::{Measure, Meta, Profile, Slice, StackId, Tally, ThreadId};

/// Rounding may move one part in this many of the total, which no table shows.
const NEGLIGIBLE: u128 = 20_000;

/// A count, in millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count(u128);

impl Count {
    pub fn whole(count: u64) -> Self {
        Self(u128::from(count) * u128::from(MILLION))
    }

    pub fn new(count: f64) -> Result<Self> {
        ensure!(count >= 0.0, "the count {count} is negative");
        Ok(Self((count * MILLION as f64).round() as u128))
    }

    fn rounded_to(self, millionths: u64) -> u64 {
        let rounded = self.0.saturating_add((millionths / 2).into()) / u128::from(millionths);
        rounded.try_into().unwrap_or(u64::MAX)
    }
}

/// What the counts of a file are.
pub enum Unit {
    /// Samples, or microseconds if the stacks end in our wait states.
    Unstated,
    /// Each count weighs this much of the measure.
    Of(Measure, u64),
}

#[derive(Default)]
pub struct Counts {
    sums: IndexMap<(StackId, ThreadId), Count, RandomState>,
    total: Count,
}

impl Counts {
    pub fn add(&mut self, stack: StackId, thread: ThreadId, count: Count) -> Result<()> {
        self.total.0 = self.total.0.saturating_add(count.0);
        limits::check_total(self.total.rounded_to(MILLION))?;
        if count.0 > 0 {
            self.sums.entry((stack, thread)).or_default().0 += count.0;
        }
        Ok(())
    }

    pub fn finish(
        self,
        mut stacks: Stacks,
        meta: Meta,
        unit: Unit,
        warnings: &mut Warnings,
    ) -> Result<Profile> {
        // The stacks can decide the unit, so the samples get their tallies afterwards.
        let one = Tally { count: 1, ..Tally::default() };
        for &(stack, thread) in self.sums.keys() {
            stacks.add(stack, thread, Slice::default(), one)?;
        }
        let mut profile = stacks.finish(meta);
        labels::mark_interpreter(&mut profile);
        let (measure, scale) = match unit {
            Unit::Of(measure, scale) => (measure, scale),
            Unit::Unstated => match labels::measure(&profile) {
                Measure::Count if self.needs_fractions() => {
                    warnings
                        .push("its counts have fractions, so they are shown in millionths".into());
                    (Measure::millionths(), MILLION)
                }
                Measure::Count => (Measure::Count, 1),
                waits => (waits, 1000),
            },
        };
        let (is_counted, mut budget) =
            (measure == Measure::Count || measure == Measure::millionths(), Budget::default());
        for (sample, sum) in profile.samples.iter_mut().zip(self.sums.into_values()) {
            let weight = Count(sum.0.saturating_mul(scale.into())).rounded_to(MILLION);
            budget.spend_weight(weight)?;
            let count = if is_counted { sum.rounded_to(MILLION) } else { 0 };
            sample.tally = Tally { count, weight, longest_ns: 0 };
        }
        profile.samples.retain(|sample| sample.tally.weight > 0);
        profile.meta.measure = measure;
        profile.recount();
        Ok(profile)
    }

    fn needs_fractions(&self) -> bool {
        let error = |sum: &Count| sum.0.abs_diff(Count::whole(sum.rounded_to(MILLION)).0);
        self.sums.values().map(error).sum::<u128>() > self.total.0 / NEGLIGIBLE
    }
}
