//! The page's samples, and the threads, time slices and calls that they refer to.

use std::collections::BTreeSet;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::output::embed::Unit;
use crate::profile::{Call, Flow, Profile, Sample, Tally};
use crate::text::printable;

/// A process or a thread. An id of 0 is not known.
#[derive(Serialize)]
pub struct Task {
    name: String,
    id: u32,
    /// A thread's index among the processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<usize>,
}

#[derive(Serialize)]
pub struct Span {
    start: f64,
    end: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    stack: u32,
    thread: u32,
    slice: u32,
    /// An index into [`Samples::groups`].
    group: u32,
    is_fall: bool,
}

#[derive(Serialize)]
pub struct Samples<'a> {
    processes: Vec<Task>,
    threads: Vec<Task>,
    slices: Vec<Span>,
    samples: Columns<'a>,
    /// The calls that the samples were taken in.
    #[serde(skip)]
    pub groups: Vec<Option<&'a Call>>,
}

impl<'a> Samples<'a> {
    /// `stacks` has the page's stack for each of the profile's samples.
    pub fn new(profile: &'a Profile, stacks: Vec<u32>) -> Self {
        let bounds = |sample: &Sample| [profile[sample.slice].start, profile[sample.slice].end];
        let mut slices = BTreeSet::new();
        slices.extend(profile.samples.iter().map(bounds));
        let slices = Vec::from_iter(slices);

        let mut processes = IndexSet::<_, RandomState>::default();
        let mut threads = IndexSet::<_, RandomState>::default();
        let mut groups = IndexSet::<_, RandomState>::default();
        let row = |(sample, stack): (&'a Sample, u32)| {
            let (comm, thread) = (profile.comm(sample), &profile[sample.thread]);
            let process = processes.insert_full((comm, thread.pid)).0;
            let name = if thread.name.is_empty() { comm } else { &thread.name };
            let key = Key {
                stack,
                thread: threads.insert_full((name, thread.tid, process)).0 as u32,
                slice: slices.partition_point(|&other| other < bounds(sample)) as u32,
                group: groups.insert_full(thread.call.as_ref()).0 as u32,
                is_fall: thread.flow == Some(Flow::Freed),
            };
            (key, sample.tally)
        };
        let mut rows: Vec<_> = profile.samples.iter().zip(stacks).map(row).collect();
        rows.sort_unstable_by_key(|&(key, _)| key);
        rows.dedup_by(|(key, tally), (kept_key, kept)| {
            if key == kept_key {
                *kept += *tally;
            }
            key == kept_key
        });

        let task = |name, id, process| Task { name: printable(name).into_owned(), id, process };
        Self {
            processes: processes.into_iter().map(|(name, pid)| task(name, pid, None)).collect(),
            threads: threads.into_iter().map(|(name, tid, of)| task(name, tid, Some(of))).collect(),
            slices: (slices.into_iter())
                .map(|[start, end]| Span { start: start.as_secs_f64(), end: end.as_secs_f64() })
                .collect(),
            samples: Columns { profile, rows },
            groups: Vec::from_iter(groups),
        }
    }
}

/// The samples are written in columns, which compress well. A column with no use is empty.
struct Columns<'a> {
    profile: &'a Profile,
    rows: Vec<(Key, Tally)>,
}

type Field<'a> = &'a dyn Fn(Key, Tally) -> u64;

impl Serialize for Columns<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let meta = &self.profile.meta;
        let (unit, has_waits) = (Unit::of(meta), meta.measure.is_wait());
        let columns: [(&str, bool, Field<'_>); 8] = [
            ("stack", true, &|key, _| key.stack.into()),
            ("thread", true, &|key, _| key.thread.into()),
            ("slice", true, &|key, _| key.slice.into()),
            ("value", true, &|_, tally| unit.value(tally)),
            ("group", !meta.calls.is_empty(), &|key, _| key.group.into()),
            ("isFall", meta.measure.is_heap(), &|key, _| key.is_fall.into()),
            ("count", has_waits, &|_, tally| tally.count),
            ("longest", has_waits, &|_, tally| tally.longest_ns),
        ];
        let mut map = serializer.serialize_map(None)?;
        for (name, is_used, field) in columns {
            let rows = self.rows.iter().filter(|_| is_used);
            map.serialize_entry(name, &Vec::from_iter(rows.map(|&(key, it)| field(key, it))))?;
        }
        map.end()
    }
}
