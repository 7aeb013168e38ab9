//! Reads pprof: ours, as [`crate::pprof`] lays it out, and that of other tools.

mod by_id;
mod code;
mod falls;
mod header;
mod ledger;
mod wire;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::limits::{self, Budget};
use super::{Options, Warnings};
use crate::pprof::{label, proto};
use crate::profile::{
    Accounting, Call, LocationId, Measure, Profile, ProfileBuilder, Sample, Slice, SliceId,
    StackId, Tally, Thread, ThreadId, bucket_of,
};
use code::Code;
use falls::Falls;
pub use header::nanoseconds_in;
pub use wire::starts;
use wire::{Entries, split_ending};

/// Each wait can have labels of its own, so only this many sets of them are remembered.
const MOST_LABEL_SETS: usize = 4096;

pub fn read(bytes: &[u8], options: &Options, warnings: &mut Warnings) -> Result<Profile> {
    let entries = Entries::split(bytes)?;
    let notes = header::notes(&entries)?;
    let (mut meta, columns) =
        header::meta(&entries, notes.as_ref(), options.sample_type.as_deref())?;
    let is_ours = notes.is_some();
    let code = Code::read(&entries, is_ours, options)?;
    let mut reader = Reader { entries: &entries, is_ours, code, known: Known::default() };

    let mut sample = proto::Sample::default();
    let (mut has_even_weights, mut falls) = (true, Falls::default());
    for (index, entry) in entries.samples().enumerate() {
        let mut add = || {
            if meta.ledger.is_some() {
                return reader.add_to_ledger(&proto::Sample::decode(entry)?);
            }
            let (start, labels) = split_ending(entry, proto::SAMPLE_LABELS);
            sample.clear();
            sample.merge(start)?;
            let (tally, is_negative) = columns.tally(&sample.values, meta.period)?;
            has_even_weights &= tally.count.checked_mul(meta.period) == Some(tally.weight);
            falls.note_signs(&sample.values);
            match reader.sample(&mut sample, labels, tally)? {
                Some(sample) if is_negative => falls.add(sample),
                Some(sample) => reader.known.builder.add(sample),
                None => {}
            }
            anyhow::Ok(())
        };
        add().with_context(|| format!("sample {}", index + 1))?;
    }
    // Counts can stand in for time only if every sample weighs one period.
    if meta.measure == Measure::CpuTime && !has_even_weights && !is_ours {
        meta.period = 0;
    }
    let mut profile =
        reader.code.complete(reader.known.builder.finish(meta, Accounting::default()));
    warnings.extend(falls.subtract_from(&mut profile, &entries));
    match notes {
        Some(notes) => profile.accounting = notes.accounting,
        None => profile.recount(),
    }
    Ok(profile)
}

struct Reader<'a> {
    entries: &'a Entries<'a>,
    is_ours: bool,
    code: Code<'a>,
    known: Known<'a>,
}

/// What the samples so far refer to.
#[derive(Default)]
struct Known<'a> {
    builder: ProfileBuilder,
    budget: Budget,
    unknown_location: Option<LocationId>,
    /// The keys are labels as the file encodes them.
    label_sets: HashMap<&'a [u8], Labels>,
    threads: HashMap<ThreadLabels, ThreadId>,
    stacks: HashSet<(StackId, ThreadId)>,
}

/// What a sample's labels say.
#[derive(Clone, Copy)]
struct Labels {
    thread: ThreadId,
    slice: SliceId,
    longest_ns: u64,
}

/// A [`Thread`] whose text is still in the string table.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct ThreadLabels {
    pid: u32,
    tid: u32,
    comm: i64,
    name: i64,
    cgroup: i64,
    call: i64,
    bucket: u16,
    is_running: bool,
    lock: i64,
}

impl<'a> Reader<'a> {
    /// `entry` still lacks `encoded_labels`.
    fn sample(
        &mut self,
        entry: &mut proto::Sample,
        encoded_labels: &'a [u8],
        tally: Tally,
    ) -> Result<Option<Sample>> {
        if tally == Tally::default() {
            return Ok(None);
        }
        self.known.budget.spend_weight(tally.weight.max(tally.count))?;
        let key = entry.labels.is_empty().then_some(encoded_labels);
        let Labels { thread, slice, longest_ns } =
            match key.and_then(|it| self.known.label_sets.get(it)) {
                Some(&known) => known,
                None => {
                    entry.merge(encoded_labels)?;
                    let labels = self.labels(&entry.labels)?;
                    if self.known.label_sets.len() == MOST_LABEL_SETS {
                        self.known.label_sets.clear();
                    }
                    self.known.label_sets.extend(key.zip(Some(labels)));
                    labels
                }
            };
        let stack = self.stack(&entry.location_ids, thread)?;
        Ok(Some(Sample { stack, thread, slice, tally: Tally { longest_ns, ..tally } }))
    }

    fn labels(&mut self, labels: &[proto::Label]) -> Result<Labels> {
        let (mut thread, mut slice, mut longest_ns) =
            (ThreadLabels::default(), Slice::default(), 0);
        for entry in labels {
            let number = u64::try_from(entry.number).unwrap_or(0);
            let id = || match entry.text {
                0 => number.try_into().ok(),
                text => self.entries.word(text).ok()?.parse().ok(),
            };
            match self.entries.word(entry.key)? {
                label::PID => thread.pid = id().unwrap_or(0),
                label::TID => thread.tid = id().unwrap_or(0),
                label::COMM => thread.comm = entry.text,
                label::THREAD_NAME => thread.name = entry.text,
                label::CGROUP => thread.cgroup = entry.text,
                label::SLICE_START => slice.start = Duration::from_nanos(number),
                label::SLICE_END => slice.end = Duration::from_nanos(number),
                label::LONGEST_WAIT => longest_ns = number,
                // Other tools' users choose their own labels.
                _ if !self.is_ours => {}
                label::CALL => thread.call = entry.text,
                label::LATENCY => thread.bucket = bucket_of(number),
                label::CALL_RUNNING => thread.is_running = true,
                label::LOCK => thread.lock = entry.text,
                _ => {}
            }
        }
        slice.end = slice.end.max(slice.start);
        Ok(Labels {
            thread: self.thread(thread)?,
            slice: self.known.builder.slice(slice),
            longest_ns,
        })
    }

    fn thread(&mut self, labels: ThreadLabels) -> Result<ThreadId> {
        if let Some(&known) = self.known.threads.get(&labels) {
            return Ok(known);
        }
        let ThreadLabels { bucket, is_running, .. } = labels;
        let call = Call { name: self.code.text(labels.call)?.into(), bucket, is_running };
        let thread = Thread {
            pid: labels.pid,
            tid: labels.tid,
            comm: self.code.text(labels.comm)?.into(),
            name: self.code.text(labels.name)?.into(),
            cgroup: self.code.text(labels.cgroup)?.into(),
            call: Some(call).filter(|call| !call.name.is_empty()),
            lock: self.code.text(labels.lock)?.into(),
            flow: None,
        };
        let id = self.known.builder.thread(thread);
        self.known.threads.insert(labels, id);
        Ok(id)
    }

    fn stack(&mut self, innermost_first: &[u64], thread: ThreadId) -> Result<StackId> {
        let known = &mut self.known;
        let (mut locations, mut depth) = (Vec::with_capacity(innermost_first.len()), 0);
        for &id in innermost_first.iter().rev() {
            let Some((location, frames)) = self.code.location(id) else {
                bail!("no location {id}")
            };
            locations.push(location);
            depth += frames as usize;
        }
        limits::check_depth(depth)?;
        if locations.is_empty() {
            locations.push(*known.unknown_location.get_or_insert_with(|| self.code.add_unknown()));
        }
        let stack = known.builder.own_stack(locations);
        if known.stacks.insert((stack, thread)) {
            known.budget.spend_frames(depth)?;
        }
        Ok(stack)
    }
}
