//! The profile as the page's script reads it. `page/src/profile.js` has the same types.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::latencies::Latencies;
use crate::profile::{
    Accounting, FrameKind, Measure, Profile, Row, RowKey, ShownFrame, ShownFrameId, ShownFrames,
    Slice, Tally, rows_by_location,
};
use crate::text::printable;

#[derive(Serialize)]
pub struct Data {
    subject: String,
    measure: String,
    subtitle: String,
    start: Option<String>,
    seconds: f64,
    unit: String,
    accounting: Accounting,
    #[serde(rename = "accountsTime")]
    accounts_time: bool,
    frames: Vec<PageFrame>,
    functions: Vec<PageFunction>,
    stacks: Vec<u32>,
    processes: Vec<Process>,
    slices: Vec<Span>,
    samples: Samples,
    latencies: Option<Latencies>,
}

#[derive(Serialize)]
struct PageFrame {
    name: String,
    kind: &'static str,
    function: Option<usize>,
}

#[derive(Serialize)]
struct PageFunction {
    name: String,
    file: String,
    #[serde(rename = "isCode")]
    is_code: bool,
}

#[derive(Serialize)]
struct Process {
    name: String,
    pid: u32,
}

#[derive(Serialize)]
struct Span {
    start: f64,
    end: f64,
}

/// The samples are stored in columns, which compress well.
#[derive(Default, Serialize)]
struct Samples {
    stack: Vec<u32>,
    process: Vec<usize>,
    slice: Vec<usize>,
    value: Vec<u64>,
    /// An index into the groups of [`Latencies`]. The column is empty if there are no calls.
    group: Vec<usize>,
}

/// A frame, and its row in the function table. A root frame has none.
type FrameKey = (ShownFrameId, Option<usize>);

impl Data {
    pub fn new(profile: &Profile) -> Self {
        let frames = ShownFrames::new(profile);
        let (rows, by_location) = rows_by_location(profile, RowKey::Function);
        let stacks = Stacks::new(profile, &frames, &by_location);
        let slices: Vec<_> = Vec::from_iter(BTreeSet::from_iter(
            profile.samples.iter().map(|sample| bounds(profile[sample.slice])),
        ));

        let mut processes = IndexSet::<_, RandomState>::default();
        let mut groups = IndexSet::<_, RandomState>::default();
        let mut tallies = BTreeMap::<_, Tally>::new();
        for (sample, &stack) in profile.samples.iter().zip(&stacks.of_sample) {
            let process = (profile.comm(sample), profile[sample.thread].pid);
            let slice = slices.partition_point(|&other| other < bounds(profile[sample.slice]));
            let group = groups.insert_full(profile[sample.thread].call.as_ref()).0;
            *tallies.entry((stack, processes.insert_full(process).0, slice, group)).or_default() +=
                sample.tally;
        }
        let meta = &profile.meta;
        let (unit, is_weight) = match meta.unit() {
            unit if unit == "microseconds" && !matches!(meta.measure, Measure::Other { .. }) => {
                ("nanoseconds".to_owned(), true)
            }
            // Sampled at a frequency, events have samples of different weights.
            _ if matches!(meta.measure, Measure::Event(_)) => (meta.measure.name(), true),
            unit => (unit, false),
        };
        let mut samples = Samples::default();
        let latencies = Latencies::new(meta, groups);
        for ((stack, process, slice, group), tally) in tallies {
            samples.group.extend(latencies.is_some().then_some(group));
            samples.stack.push(stack);
            samples.process.push(process);
            samples.slice.push(slice);
            samples.value.push(if is_weight { tally.weight } else { meta.value(tally) });
        }

        let frame = |&(id, function): &FrameKey| PageFrame {
            name: frames[id].name.clone(),
            kind: kind_name(&frames[id]),
            function: function.filter(|_| frames[id].kind != Some(FrameKind::Waker)),
        };
        let function =
            |row: Row| PageFunction { name: row.name, file: row.file, is_code: row.kind.is_code() };
        Self {
            subject: printable(&meta.subject).into_owned(),
            measure: meta.measure.name(),
            subtitle: profile.subtitle(),
            start: meta.start.map(|start| humantime::format_rfc3339_seconds(start).to_string()),
            seconds: meta.duration.as_secs_f64(),
            unit,
            accounting: profile.outcomes(),
            accounts_time: meta.measure.is_wait(),
            frames: stacks.frames.iter().map(frame).collect(),
            functions: rows.into_iter().map(function).collect(),
            stacks: stacks.packed,
            processes: (processes.into_iter())
                .map(|(name, pid)| Process { name: printable(name).into_owned(), pid })
                .collect(),
            slices: (slices.into_iter())
                .map(|[start, end]| Span { start: start.as_secs_f64(), end: end.as_secs_f64() })
                .collect(),
            samples,
            latencies,
        }
    }
}

fn bounds(slice: Slice) -> [std::time::Duration; 2] {
    [slice.start, slice.end]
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

/// The distinct stacks, root frames included, sorted.
struct Stacks {
    /// The frames, in the order of their names.
    frames: Vec<FrameKey>,
    /// For each stack: how many frames it shares with the one before, how many follow, and those.
    packed: Vec<u32>,
    of_sample: Vec<u32>,
}

impl Stacks {
    fn new(profile: &Profile, frames: &ShownFrames<'_>, rows: &[Vec<usize>]) -> Self {
        let mut keys = IndexSet::<FrameKey, RandomState>::default();
        let mut unsorted: Vec<Vec<u32>> = Vec::new();
        let mut known = HashMap::default();
        let mut of_sample = Vec::with_capacity(profile.samples.len());
        for sample in &profile.samples {
            let roots = frames.roots(sample.thread);
            of_sample.push(*known.entry((roots, sample.stack)).or_insert_with(|| {
                let rows = profile[sample.stack].iter().flat_map(|id| &rows[id.0 as usize]);
                let code = frames.stack(sample.stack).zip(rows.copied().map(Some));
                let all = roots.iter().map(|&root| (root, None)).chain(code);
                unsorted.push(all.map(|key| keys.insert_full(key).0 as u32).collect());
                unsorted.len() as u32 - 1
            }));
        }

        let mut sorted_keys = Vec::from_iter(keys.iter().copied());
        sorted_keys.sort_unstable();
        let rank = |key| sorted_keys.partition_point(|other| other < key) as u32;
        let ranks: Vec<_> = keys.iter().map(rank).collect();
        unsorted.iter_mut().flatten().for_each(|frame| *frame = ranks[*frame as usize]);

        let mut order = Vec::from_iter(0..unsorted.len());
        order.sort_unstable_by_key(|&index| &unsorted[index]);
        let (mut packed, mut ids) = (Vec::new(), vec![0; unsorted.len()]);
        let mut previous: &[u32] = &[];
        for (id, equal) in (0..).zip(order.chunk_by(|&a, &b| unsorted[a] == unsorted[b])) {
            let stack = &unsorted[equal[0]];
            let shared = previous.iter().zip(stack).take_while(|(a, b)| a == b).count();
            packed.extend([shared as u32, (stack.len() - shared) as u32]);
            packed.extend_from_slice(&stack[shared..]);
            equal.iter().for_each(|&index| ids[index] = id);
            previous = stack;
        }
        of_sample.iter_mut().for_each(|stack| *stack = ids[*stack as usize]);
        Self { frames: sorted_keys, packed, of_sample }
    }
}
