//! What a pprof file measures, and which of its values hold that.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::wire::Entries;
use crate::pprof::proto::ValueType;
use crate::pprof::{self, COUNT, FORMAT_VERSION, NOTES_PREFIX, Notes};
use crate::profile::{GroupBy, Ledger, Measure, Meta, SampleType, Tally};

const MOST_SAMPLE_TYPES: usize = 64;

/// Where a sample's figures are among its values.
pub struct Columns {
    width: usize,
    weight: usize,
    count: Option<usize>,
    /// Turns another unit of time into nanoseconds.
    scale: u64,
}

impl Columns {
    /// Also returns whether the weight is negative, as it can be in a difference of two profiles.
    pub fn tally(&self, values: &[i64], period: u64) -> Result<(Tally, bool)> {
        ensure!(values.len() == self.width, "{} values for {} types", values.len(), self.width);
        let is_negative = values[self.weight] < 0;
        let weight = values[self.weight].unsigned_abs().saturating_mul(self.scale);
        let count = match self.count.map(|column| values[column]) {
            Some(count) if (count < 0) == is_negative => count.unsigned_abs(),
            Some(_) => 0,
            None => weight.checked_div(period).unwrap_or(0),
        };
        Ok((Tally { count, weight, longest_ns: 0 }, is_negative))
    }
}

/// Reads our notes, if we wrote the file. Where pprof merged several, they are added up.
pub fn notes(entries: &Entries<'_>) -> Result<Option<Notes>> {
    let mut all: Option<Notes> = None;
    let mut comments = entries.header.comments.clone();
    comments.sort_unstable();
    comments.dedup();
    for comment in comments {
        let comment = entries.bytes_of(comment)?;
        let Some(json) = comment.strip_prefix(NOTES_PREFIX.as_bytes()) else { continue };
        // The version comes first, since a later one may change the rest.
        let json: serde_json::Value = serde_json::from_slice(json).context("damaged notes")?;
        if let Some(version) = json["format_version"].as_u64()
            && version > FORMAT_VERSION.into()
        {
            bail!(
                "it has format version {version}, and we read up to {FORMAT_VERSION}; upgrade profiler"
            );
        }
        let notes: Notes = serde_json::from_value(json).context("damaged notes")?;
        match &mut all {
            Some(all) => {
                all.accounting += &notes.accounting;
                all.runtimes.extend(notes.runtimes);
                all.heap_recording = all.heap_recording.or(notes.heap_recording);
                all.calls.extend(notes.calls);
                all.slower_than = all.slower_than.take().or(notes.slower_than);
            }
            None => all = Some(notes),
        }
    }
    Ok(all)
}

pub fn meta(
    entries: &Entries<'_>,
    notes: Option<&Notes>,
    sample_type: Option<&str>,
) -> Result<(Meta, Columns)> {
    let header = &entries.header;
    let texts = |it: &ValueType| anyhow::Ok((entries.text(it.name)?, entries.text(it.unit)?));
    let width = header.sample_types.len();
    ensure!((1..=MOST_SAMPLE_TYPES).contains(&width), "the pprof data has {width} sample types");
    let types = header.sample_types.iter().map(texts).collect::<Result<Vec<_>>>()?;
    let column = |wanted: &str| types.iter().rposition(|(name, _)| name == wanted);
    let weight = match sample_type {
        Some(wanted) => column(wanted).with_context(|| {
            let names: Vec<_> = types.iter().map(|(name, _)| name.as_str()).collect();
            format!("it has no sample type {wanted}; choose from {}", names.join(", "))
        })?,
        None => column(&entries.text(header.default_sample_type)?).unwrap_or(width - 1),
    };
    let (name, unit) = &types[weight];
    let is_event = notes.is_some_and(|notes| notes.sampled_event) && weight > 0;
    let ledger = (notes.and_then(|notes| notes.heap_recording))
        .filter(|_| types.iter().map(|(name, _)| name).eq(SampleType::ALL.map(SampleType::name)))
        .map(|recording| Ledger { recording, ..Ledger::default() });
    let (measure, scale) = match ledger {
        Some(_) => (Measure::Heap(SampleType::ALL[weight]), 1),
        None => measure(name, unit, is_event),
    };

    // The count stands before the weight, as `inuse_objects` does before `inuse_space`.
    let is_count = |column: &usize| types[*column].1 == COUNT;
    let samples = column("samples").filter(is_count);
    let count = samples.or_else(|| (0..=weight).rev().find(is_count));
    let period_unit = header.period_type.as_ref().map(texts).transpose()?.unwrap_or_default().1;
    let period_scale = match measure {
        Measure::Event(_) | Measure::Heap(_) => Some(1),
        Measure::CpuTime | Measure::OffCpuTime | Measure::WallTime | Measure::LockTime => {
            nanoseconds_in(&period_unit)
        }
        Measure::Count | Measure::Other { .. } => None,
    };

    let natural = |number: i64| u64::try_from(number).unwrap_or(0);
    let start = Some(Duration::from_nanos(natural(header.time_nanos))).filter(|it| !it.is_zero());
    let group_by =
        notes.and_then(|notes| GroupBy::ALL.into_iter().find(|it| it.name() == notes.group_by));
    let mut meta = Meta {
        subject: notes.map(|notes| notes.subject.clone()).unwrap_or_default(),
        measure,
        period: natural(header.period).saturating_mul(period_scale.unwrap_or(0)),
        start: start.map(|start| SystemTime::UNIX_EPOCH + start),
        duration: Duration::from_nanos(natural(header.duration_nanos)),
        gaps: Duration::from_nanos(notes.and_then(|notes| notes.gaps_ns).unwrap_or(0)),
        runs: notes.map_or(1, |it| it.runs.unwrap_or_else(|| is_command(&it.subject).into())),
        group_by: group_by.unwrap_or_default(),
        runtimes: Vec::new(),
        calls: Vec::new(),
        slower_than: notes.and_then(|notes| notes.slower_than.clone()),
        ledger,
    };
    meta.add_runtimes(notes.into_iter().flat_map(|notes| notes.runtimes.iter().cloned()));
    meta.add_calls(notes.into_iter().flat_map(|notes| notes.calls.iter().map(Into::into)));
    Ok((meta, Columns { width, weight, count, scale }))
}

/// Release 0.1 says what it recorded only in words. A lone word is taken for a process's name.
fn is_command(subject: &str) -> bool {
    let targets = ["pid ", "thread ", "cgroup ", "the whole machine"];
    !targets.iter().any(|it| subject.starts_with(it))
        && subject.replace(", ", "").contains([' ', '/'])
}

fn measure(name: &str, unit: &str, is_event: bool) -> (Measure, u64) {
    let times = [Measure::CpuTime, Measure::OffCpuTime, Measure::WallTime, Measure::LockTime];
    let time = times.into_iter().find(|time| pprof::weight_type(time).0 == name);
    time.zip(nanoseconds_in(unit)).unwrap_or_else(|| match (name, unit) {
        (_, COUNT) if is_event => (Measure::Event(name.to_owned()), 1),
        ("samples", COUNT) => (Measure::Count, 1),
        _ => (Measure::Other { name: name.to_owned(), unit: unit.to_owned() }, 1),
    })
}

pub fn nanoseconds_in(unit: &str) -> Option<u64> {
    match unit {
        "nanoseconds" | "ns" => Some(1),
        "microseconds" | "us" => Some(1000),
        "milliseconds" | "ms" => Some(1_000_000),
        "seconds" | "s" => Some(1_000_000_000),
        _ => None,
    }
}
