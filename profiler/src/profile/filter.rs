//! Narrows a profile to some stacks, some processes, some calls or a span of time.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use regex::Regex;

use super::{Accounting, FrameKind, Line, Profile, Sample, Slice, SlowerThan, Thread};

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
    pub hides_idle: bool,
    /// A percentile is of all the inputs together, so this waits for [`Self::apply_to_merged`].
    pub slower_than: Option<SlowerThan>,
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
        ensure!(
            self.slower_than.is_none()
                || !profile.meta.calls.is_empty()
                || profile.samples.is_empty(),
            "it holds no calls; record with --call NAME -o profile.pb.gz to use --slower-than"
        );
        if self.hides_idle {
            hide_idle(profile);
        }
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

    pub fn apply_to_merged(&self, profile: &mut Profile) {
        if let Some(slower_than) = self.slower_than {
            keep_slow_calls(profile, slower_than);
        }
    }
}

/// The filters of a recording that the kernel cannot apply.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordingFilter {
    pub hides_idle: bool,
    pub slower_than: Option<SlowerThan>,
}

impl RecordingFilter {
    /// What only the kernel knew stays in the accounting, which also says how much was dropped.
    pub fn apply(self, mut profile: Profile) -> Profile {
        let recorded = profile.accounting.clone();
        if self.hides_idle {
            hide_idle(&mut profile);
        }
        match self.slower_than {
            Some(percentile @ SlowerThan::Percentile(_)) => {
                keep_slow_calls(&mut profile, percentile)
            }
            // The kernel has compared each call's exact length.
            length => profile.meta.slower_than = length.map(|length| length.to_string()),
        }
        let Accounting { samples, whole, truncated, lost, reasons, .. } = profile.accounting;
        profile.accounting = Accounting {
            filtered: recorded.samples.saturating_sub(samples),
            counted_in_kernel: recorded.counted_in_kernel.min(samples),
            samples,
            whole,
            truncated,
            lost,
            reasons,
            ..recorded
        };
        profile
    }
}

fn hide_idle(profile: &mut Profile) {
    let is_idle = profile.idle_stacks();
    retain(profile, |_, sample| !is_idle[sample.stack.0 as usize]);
}

/// A lost sample can have no call. It stays, since it may be of a slow one.
fn keep_slow_calls(profile: &mut Profile, slower_than: SlowerThan) {
    let first_buckets: HashMap<_, _> = (profile.meta.calls.iter())
        .map(|stats| (&*stats.name, slower_than.first_bucket(Some(stats))))
        .collect();
    let otherwise = slower_than.first_bucket(None);
    let is_kept = |thread: &Thread| {
        (thread.call.as_ref())
            .is_none_or(|call| call.bucket >= *first_buckets.get(&*call.name).unwrap_or(&otherwise))
    };
    let is_kept: Vec<_> = profile.threads.iter().map(is_kept).collect();
    retain(profile, |_, sample| is_kept[sample.thread.0 as usize]);
    profile.meta.slower_than = Some(slower_than.to_string());
}

/// For each stack, whether any of its own functions matches. `None` if there are no patterns.
///
/// A script function matches by its name alone, and as it is shown, with or without its line.
fn stacks_matching(profile: &Profile, patterns: &[Regex]) -> Option<Vec<bool>> {
    patterns.first()?;
    let matches = |name: &str| patterns.iter().any(|pattern| pattern.is_match(name));
    let functions: Vec<_> = (profile.functions.iter())
        .map(|function| match function.kind {
            FrameKind::Script => matches(&function.name) || matches(&function.shown_name(0)),
            FrameKind::Waker => false,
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
