//! What `--stats` writes. Scripts read these keys, so none is ever renamed.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use crate::config::{Config, Mode};
use crate::output::calls;
use crate::profile::{Accounting, Flow, FrameKind, Profile, Runtime, SampleType, Tally, units};

#[derive(Serialize)]
pub struct Stats<'a> {
    mode: &'static str,
    /// The key is absent in the modes that sample no event.
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    /// The unit of the counts in folded text.
    unit: String,
    duration_seconds: f64,
    #[serde(flatten)]
    pub accounting: &'a Accounting,
    /// The kernel's own count of the samples, which `samples` must equal.
    admitted: u64,
    /// Samples whose innermost code has no name.
    unnamed: u64,
    /// The same samples, in the unit of [`Profile::outcomes`].
    #[serde(skip)]
    pub unnamed_outcome: u64,
    weight: Weight,
    runtimes: &'a [Runtime],
    calls: BTreeMap<&'a str, calls::Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<Heap>,
}

#[derive(Serialize)]
pub struct Heap {
    pub alloc_objects: u64,
    pub alloc_space: u64,
    pub inuse_objects: u64,
    pub inuse_space: u64,
    /// These two are estimates. The second holds if one thread makes all the calls.
    pub probe_seconds: f64,
    pub slowdown_percent: u64,
}

impl Heap {
    fn of(profile: &Profile) -> Option<Self> {
        let cost = profile.meta.ledger?.probe_cost;
        let [allocated, held] = [Flow::Allocated, Flow::Held].map(|flow| profile.total_of(flow));
        Some(Self {
            alloc_objects: allocated.count,
            alloc_space: allocated.weight,
            inuse_objects: held.count,
            inuse_space: held.weight,
            probe_seconds: cost.as_secs_f64(),
            slowdown_percent: units::slowdown_percent(cost, profile.meta.duration),
        })
    }
}

/// These are in `unit`.
#[derive(Serialize)]
struct Weight {
    whole: u64,
    truncated: u64,
    lost: u64,
}

impl<'a> Stats<'a> {
    pub fn new(profile: &'a Profile, config: &Config, admitted: u64) -> Self {
        let ends_unnamed: Vec<_> = (profile.stacks.iter())
            .map(|stack| {
                let lines =
                    stack.iter().rev().flat_map(|&location| profile[location].lines.iter().rev());
                lines.map(|line| profile[line.function].kind).find(|kind| kind.is_code())
                    == Some(FrameKind::Unnamed)
            })
            .collect();
        let allocated = profile.ledger_type().map(|_| profile.showing(SampleType::AllocSpace));
        let samples = &allocated.as_ref().unwrap_or(profile).samples;
        let unnamed = samples.iter().filter(|sample| ends_unnamed[sample.stack.0 as usize]);
        let unnamed: Tally = unnamed.map(|sample| sample.tally).sum();
        let Accounting { whole, truncated, lost, .. } = profile.shown().weights();
        Self {
            mode: config.mode.name(),
            event: matches!(config.mode, Mode::Cpu | Mode::Wall)
                .then(|| config.event.name().to_owned()),
            unit: profile.meta.unit(),
            duration_seconds: profile.meta.duration.as_secs_f64(),
            accounting: &profile.accounting,
            admitted: admitted.saturating_sub(profile.accounting.filtered),
            unnamed: unnamed.count,
            unnamed_outcome: if profile.meta.measure.is_wait() {
                profile.meta.value(unnamed)
            } else {
                unnamed.count
            },
            weight: Weight { whole, truncated, lost },
            runtimes: &profile.meta.runtimes,
            calls: profile.meta.calls.iter().map(|it| (&*it.name, it.into())).collect(),
            heap: Heap::of(profile),
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }
}
