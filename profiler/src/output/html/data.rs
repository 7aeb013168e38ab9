//! The profile as the page's script reads it. `page/src/profile.js` has the same types.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use super::changes::Changes;
use super::latencies::Latencies;
use super::samples::Samples;
use super::sources::{self, Source};
use super::stacks::{FrameKey, Stacks};
use super::waits::Waits;
use crate::output::diff;
use crate::output::embed::{PackedStacks, Unit};
use crate::profile::compare::Comparison;
use crate::profile::{
    Accounting, FrameKind, Profile, Row, RowKey, ShownFrame, ShownFrames, StackId, rows_by_location,
};
use crate::text::printable;

/// A profile, and the samples that the page is to have of it.
pub struct Drawn<'a> {
    shown: Cow<'a, Profile>,
    /// Of the heap in use the page has each rise and fall, so that it can show any moment.
    changes: Option<Profile>,
}

impl<'a> Drawn<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { shown: profile.shown(), changes: profile.changes() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    title: String,
    subtitle: String,
    start: Option<String>,
    seconds: f64,
    unit: String,
    is_level: bool,
    accounting: Accounting,
    accounts_time: bool,
    frames: Vec<PageFrame>,
    #[serde(serialize_with = "names_and_files")]
    functions: Vec<Row>,
    pub sources: Vec<Source<'a>>,
    stacks: PackedStacks,
    /// For each stack, how far from its end the frame is that gets its self time.
    own_frames: Vec<Option<u32>>,
    #[serde(flatten)]
    samples: Samples<'a>,
    latencies: Option<Latencies>,
    waits: Option<Waits>,
    changes: Option<Changes<'a>>,
}

#[derive(Serialize)]
struct PageFrame {
    name: String,
    kind: &'static str,
    function: Option<usize>,
    /// An index into the sources, and a line's number.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<(usize, u32)>,
}

impl<'a> Data<'a> {
    pub fn new(Drawn { shown, changes }: &'a Drawn<'_>) -> Self {
        let samples = Self::of_samples(changes.as_ref().unwrap_or(shown));
        Self { subtitle: shown.subtitle(), is_level: changes.is_some(), ..samples }
    }

    fn of_samples(profile: &'a Profile) -> Self {
        let (meta, shown) = (&profile.meta, ShownFrames::new(profile));
        let (rows, by_location) = rows_by_location(profile, RowKey::Function);
        let stacks = Stacks::new(profile, &shown, &by_location);
        let samples = Samples::new(profile, stacks.of_sample);
        let sources = sources::named_by(&stacks.frames);

        // A function that the filters left in no stack must not travel with the page.
        let mut functions = IndexSet::<usize, RandomState>::default();
        let frame = |key: &FrameKey<'_>| {
            let frame = &shown[key.shown];
            let row = key.function.filter(|_| frame.kind != Some(FrameKind::Waker));
            let source = |path| sources.partition_point(|source| source.path < path);
            PageFrame {
                name: frame.name.clone(),
                kind: kind_name(frame),
                function: row.map(|row| functions.insert_full(row).0),
                line: key.line.map(|(path, number)| (source(path), number)),
            }
        };
        let frames = stacks.frames.iter().map(frame).collect();
        Self {
            title: match printable(&meta.subject) {
                subject if subject.is_empty() => meta.measure.name(),
                subject => format!("{}: {subject}", meta.measure.name()),
            },
            subtitle: profile.subtitle(),
            start: meta.start.map(|start| humantime::format_rfc3339_seconds(start).to_string()),
            seconds: meta.duration.as_secs_f64(),
            unit: Unit::of(meta).name,
            is_level: false,
            accounting: profile.outcomes(),
            accounts_time: meta.measure.is_wait(),
            frames,
            functions: functions.into_iter().map(|row| rows[row].clone()).collect(),
            sources,
            stacks: stacks.packed,
            own_frames: stacks.originals.iter().map(|&stack| own_frame(profile, stack)).collect(),
            latencies: Latencies::new(meta, samples.groups.iter().copied()),
            samples,
            waits: meta.measure.is_wait().then(|| Waits::new(profile, &stacks.originals)),
            changes: None,
        }
    }

    pub fn of_comparison(comparison: &'a Comparison) -> Self {
        let both = Self::of_samples(&comparison.both);
        Self {
            title: diff::title(comparison),
            subtitle: format!("Total {}", diff::total(comparison)),
            // One histogram or table of waits for both sides would describe neither.
            latencies: None,
            waits: None,
            changes: Some(Changes::new(comparison, both.functions.iter())),
            ..both
        }
    }
}

fn names_and_files<S: Serializer>(rows: &[Row], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Function<'a> {
        name: &'a str,
        file: &'a str,
    }
    serializer.collect_seq(rows.iter().map(|row| Function { name: &row.name, file: &row.file }))
}

fn own_frame(profile: &Profile, stack: StackId) -> Option<u32> {
    let depth = profile.own_frame(&profile[stack])?;
    Some((profile.functions_of(stack).count() - depth) as u32)
}

fn kind_name(frame: &ShownFrame) -> &'static str {
    let Some(kind) = frame.kind else { return "root" };
    match kind {
        FrameKind::User => "user",
        FrameKind::Inlined => "inlined",
        FrameKind::Kernel => "kernel",
        FrameKind::Jit => "jit",
        FrameKind::Script => "script",
        FrameKind::Unnamed => "unnamed",
        FrameKind::Marker if frame.is_gil_wait() => "gilWait",
        FrameKind::Marker => "marker",
        FrameKind::Wait if frame.is_stolen() => "stolen",
        FrameKind::Wait => "wait",
        FrameKind::Waker => "waker",
    }
}
