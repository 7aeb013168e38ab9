//! Narrows a profile to a span of time.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};

use super::filter::retain;
use super::{Profile, Slice, SliceId};

const NO_TIMES: &str = "it holds no times; record with -o profile.pb.gz to keep them";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(SystemTime),
    AfterStart(Duration),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

/// Which time slices belong to a span. A variant takes all that the ones before it take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// Those whose middle is inside, so that adjoining spans share none.
    Middle,
    /// Those with any part inside, for a span so short that it holds no middle.
    Overlap,
}

impl Fit {
    fn takes(self, slice: Slice, span: &Range<Duration>) -> bool {
        match self {
            Self::Middle => span.contains(&slice.middle()),
            Self::Overlap => slice.start < span.end && span.start < slice.end,
        }
    }
}

impl Span {
    pub fn is_everything(self) -> bool {
        self.since.or(self.until).is_none()
    }

    pub fn counts_from_start(self) -> bool {
        matches!(self.since.or(self.until), Some(Moment::AfterStart(_)))
    }

    /// Turns the ends that count from the start into times of day.
    pub fn anchored_at(self, start: SystemTime) -> Self {
        let anchor = |moment| match moment {
            Moment::AfterStart(offset) => Moment::At(start + offset),
            at => at,
        };
        Self { since: self.since.map(anchor), until: self.until.map(anchor) }
    }

    /// The strictest fit that takes anything of `profile`, or `None` if it is all outside.
    pub fn fit(self, profile: &Profile) -> Result<Option<Fit>> {
        if profile.slices.is_empty() && profile.meta.start.is_none() {
            return Ok(None);
        }
        let (span, slices) = (self.within(profile)?, slices_of(profile));
        let takes_any = |fit: &Fit| slices.iter().any(|&slice| fit.takes(slice, &span));
        Ok([Fit::Middle, Fit::Overlap].into_iter().find(takes_any))
    }

    /// Keeps the slices that `fit` takes, and moves the profile's start and end to match.
    pub fn apply(self, fit: Fit, profile: &mut Profile) -> Result<()> {
        let (span, slices) = (self.within(profile)?, slices_of(profile));
        // A stretch with no samples has no slice, but it was recorded all the same.
        let (mut first, mut last) = (span.start, span.end.min(profile.meta.duration));
        let (kept, dropped): (Vec<Slice>, Vec<_>) =
            slices.iter().partition(|&&it| fit.takes(it, &span));
        for slice in dropped {
            match slice.middle() < span.start {
                true => first = first.max(slice.end),
                false => last = last.min(slice.start),
            }
        }
        for slice in kept {
            (first, last) = (first.min(slice.start), last.max(slice.end));
        }
        let last = last.max(first);

        if let Some(ledger) = &mut profile.meta.ledger {
            ledger.lacks_start = self.since.is_some();
            let kept = slices.iter().zip(0..).filter(|&(&slice, _)| fit.takes(slice, &span));
            let last = kept.max_by_key(|(slice, _)| slice.end).map(|(_, id)| SliceId(id));
            last.filter(|_| !profile.samples.is_empty()).inspect(|&last| profile.hold_as_of(last));
        }
        retain(profile, |_, sample| fit.takes(slices[sample.slice.0 as usize], &span));
        let shift = |time: Duration| time.clamp(first, last) - first;
        for (slice, filled) in profile.slices.iter_mut().zip(slices) {
            *slice = Slice { start: shift(filled.start), end: shift(filled.end) };
        }
        let meta = &mut profile.meta;
        if last - first != meta.duration {
            // A file does not say where its gaps are, so a part gets its share of them.
            let part = (last - first).div_duration_f64(meta.duration).min(1.0);
            (meta.runs, meta.gaps) = (0, meta.gaps.mul_f64(part));
        }
        (meta.start, meta.duration) = (meta.start.map(|start| start + first), last - first);
        Ok(())
    }

    /// The span as offsets from the profile's start.
    fn within(self, profile: &Profile) -> Result<Range<Duration>> {
        let meta = &profile.meta;
        ensure!(meta.start.is_some() || !meta.duration.is_zero(), NO_TIMES);
        let offset = |moment| match (moment, meta.start) {
            (Moment::AfterStart(offset), _) => Ok(offset),
            (Moment::At(time), Some(start)) => Ok(time.duration_since(start).unwrap_or_default()),
            (Moment::At(_), None) => {
                bail!("it holds no time of day; count from its start, as in --since +10s")
            }
        };
        let since = self.since.map_or(Ok(Duration::ZERO), offset)?;
        Ok(since..self.until.map_or(Ok(Duration::MAX), offset)?)
    }
}

/// The profile's slices. One with no samples at all is a single slice.
fn slices_of(profile: &Profile) -> Vec<Slice> {
    let mut slices = profile.slices.clone();
    if slices.is_empty() {
        slices.push(Slice::default());
    }
    fill_in_slices(&mut slices, profile.meta.duration);
    slices
}

/// Samples that name no slice could be from any time in the profile.
pub(super) fn fill_in_slices(slices: &mut [Slice], duration: Duration) {
    slices.iter_mut().filter(|slice| slice.end.is_zero()).for_each(|slice| slice.end = duration);
}
