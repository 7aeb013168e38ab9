//! Narrows a profile to some stacks, some processes, some calls, or one part of wall time.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use regex::Regex;

use super::{Accounting, FrameKind, Line, Measure, Profile, Sample, SlowerThan, StackId, Thread};

/// The kernel keeps this much of a process's name.
const COMM_BYTES: usize = 15;

/// A sample is kept if it has a match in each list that is not empty.
#[derive(Debug, Default)]
pub struct Filter {
    pub focus: Vec<Regex>,
    /// A match here drops the sample, even if `focus` matches too.
    pub ignore: Vec<Regex>,
    pub pids: Vec<u32>,
    pub tids: Vec<u32>,
    pub comms: Vec<String>,
    pub hides_idle: bool,
    /// What the profile must measure. Wall time can be narrowed to CPU time or off-CPU time.
    pub measure: Option<Measure>,
    /// A percentile is of all the inputs together, so this waits for [`Self::apply_to_merged`].
    pub slower_than: Option<SlowerThan>,
}

impl Filter {
    pub fn apply(&self, profile: &mut Profile) -> Result<()> {
        let has_pids = profile.threads.iter().any(|thread| thread.pid != 0);
        ensure!(
            (self.pids.is_empty() && self.tids.is_empty())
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
        if let Some(measure) = &self.measure {
            narrow_to(measure, profile)?;
        }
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
                && (self.tids.is_empty() || self.tids.contains(&profile[sample.thread].tid))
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
            filtered: recorded.filtered + recorded.samples.saturating_sub(samples),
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

fn narrow_to(measure: &Measure, profile: &mut Profile) -> Result<()> {
    if profile.meta.measure == *measure || measure.is_heap() && profile.meta.measure.is_heap() {
        return Ok(());
    }
    let is_part = matches!(measure, Measure::CpuTime | Measure::OffCpuTime);
    ensure!(
        (is_part && profile.meta.measure == Measure::WallTime) || profile.samples.is_empty(),
        "it holds {}; only a recording in wall mode can be read as cpu or off-cpu",
        profile.meta.measure.name()
    );
    let is_wait = |stack| profile.wait_states(StackId(stack)).next().is_some();
    let is_wait: Vec<_> = (0..profile.stacks.len() as u32).map(is_wait).collect();
    retain(profile, |_, sample| is_wait[sample.stack.0 as usize] == measure.is_wait());
    // In wall mode a tick weighs the time that its thread really ran, and not one period.
    (profile.meta.measure, profile.meta.period) = (measure.clone(), 0);
    Ok(())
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

pub(super) fn retain(profile: &mut Profile, keep: impl Fn(&Profile, &Sample) -> bool) {
    let mut samples = std::mem::take(&mut profile.samples);
    let count = samples.len();
    samples.retain(|sample| keep(profile, sample));
    profile.samples = samples;
    if profile.samples.len() < count {
        profile.recount();
    }
}
