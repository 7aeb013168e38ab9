//! Narrows a profile to some stacks, some processes or a span of time.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::{FrameKind, Line, Profile, Sample, Slice};

/// The kernel keeps this much of a process's name.
const COMM_BYTES: usize = 15;

/// A sample is kept if it has a match in each list that is not empty.
#[derive(Debug, Default)]
pub struct Filter {
    pub focus: Vec<Regex>,
    /// A match here drops the sample, even if `focus` matches too.
    pub ignore: Vec<Regex>,
    pub pids: Vec<u32>,
    pub comms: Vec<String>,
}

impl Filter {
    pub fn apply(&self, profile: &mut Profile) -> Result<()> {
        let has_pids = profile.threads.iter().any(|thread| thread.pid != 0);
        ensure!(
            self.pids.is_empty()
                || has_pids
                || !profile.binaries.is_empty()
                || profile.samples.is_empty(),
            "it holds no pids; record with -o profile.pb.gz to keep them"
        );
        let focused = stacks_matching(profile, &self.focus);
        let ignored = stacks_matching(profile, &self.ignore);
        let is_called = |comm: &str, wanted: &String| {
            comm == wanted || (comm.len() == COMM_BYTES && wanted.starts_with(comm))
        };
        retain(profile, |profile, sample| {
            let stack = sample.stack.0 as usize;
            focused.as_ref().is_none_or(|focused| focused[stack])
                && ignored.as_ref().is_none_or(|ignored| !ignored[stack])
                && (self.pids.is_empty() || self.pids.contains(&profile[sample.thread].pid))
                && (self.comms.is_empty()
                    || self.comms.iter().any(|wanted| is_called(profile.comm(sample), wanted)))
        });
        Ok(())
    }
}

/// For each stack, whether any of its functions matches. `None` if there are no patterns.
///
/// A script function matches by its name alone, and as it is shown, with or without its line.
fn stacks_matching(profile: &Profile, patterns: &[Regex]) -> Option<Vec<bool>> {
    patterns.first()?;
    let matches = |name: &str| patterns.iter().any(|pattern| pattern.is_match(name));
    let functions: Vec<_> = (profile.functions.iter())
        .map(|function| match function.kind {
            FrameKind::Script => matches(&function.name) || matches(&function.shown_name(0)),
            _ => matches(&function.name),
        })
        .collect();
    let line_matches = |&Line { function, number }: &Line| {
        let has_script_line = profile[function].kind == FrameKind::Script && number != 0;
        functions[function.0 as usize]
            || (has_script_line && matches(&profile[function].shown_name(number)))
    };
    let locations: Vec<_> =
        profile.locations.iter().map(|location| location.lines.iter().any(line_matches)).collect();
    Some(profile.stacks.iter().map(|ids| ids.iter().any(|id| locations[id.0 as usize])).collect())
}

fn retain(profile: &mut Profile, keep: impl Fn(&Profile, &Sample) -> bool) {
    let mut samples = std::mem::take(&mut profile.samples);
    let count = samples.len();
    samples.retain(|sample| keep(profile, sample));
    profile.samples = samples;
    if profile.samples.len() < count {
        profile.recount();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    At(SystemTime),
    AfterStart(Duration),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl Span {
    pub fn is_everything(self) -> bool {
        self.since.or(self.until).is_none()
    }

    /// The ends that are times of day, and those that count from the start.
    pub fn split(self) -> (Self, Self) {
        let part = |absolute: bool| {
            let keep = |moment: &Moment| matches!(moment, Moment::At(_)) == absolute;
            Self { since: self.since.filter(keep), until: self.until.filter(keep) }
        };
        (part(true), part(false))
    }

    /// Keeps the time slices whose middle is in the span, so that adjoining spans share none.
    /// Returns whether there was any.
    pub fn apply(self, profile: &mut Profile) -> Result<bool> {
        if self.is_everything() || profile.samples.is_empty() {
            return Ok(self.is_everything());
        }
        let start = (profile.meta.start)
            .context("it holds no times; record with -o profile.pb.gz to keep them")?;
        let offset = |moment| match moment {
            Moment::At(time) => time.duration_since(start).unwrap_or_default(),
            Moment::AfterStart(offset) => offset,
        };
        let span =
            self.since.map_or(Duration::ZERO, offset)..self.until.map_or(Duration::MAX, offset);
        let is_inside = |slice: &Slice| span.contains(&((slice.start + slice.end) / 2));

        fill_in_slices(profile);
        retain(profile, |profile, sample| is_inside(&profile[sample.slice]));
        let kept = || profile.slices.iter().filter(|slice| is_inside(slice));
        let (Some(first), Some(last)) =
            (kept().map(|slice| slice.start).min(), kept().map(|slice| slice.end).max())
        else {
            profile.meta.duration = Duration::ZERO;
            return Ok(false);
        };
        profile.meta.start = Some(start + first);
        profile.meta.duration = last - first;
        for slice in &mut profile.slices {
            let shift = |time: Duration| time.clamp(first, last) - first;
            *slice = Slice { start: shift(slice.start), end: shift(slice.end) };
        }
        Ok(true)
    }
}

/// Samples that name no slice could be from any time in the profile.
pub(super) fn fill_in_slices(profile: &mut Profile) {
    for slice in profile.slices.iter_mut().filter(|slice| slice.end.is_zero()) {
        slice.end = profile.meta.duration;
    }
}
