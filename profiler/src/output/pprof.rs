//! The saved profile: gzipped pprof, laid out as [`crate::pprof`] says.

use std::borrow::Cow;
use std::io::Write;
use std::iter::once;
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, message};
use serde_json::json;

use crate::pprof::proto::{self, field};
use crate::pprof::{
    self, BYTES, COUNT, INTERPRETER_MARK, KIND_MARKS, NANOSECONDS, Notes, SavedCall, label,
};
use crate::profile::{
    Flow, FrameKind, FunctionId, Measure, Profile, SampleType, Thread, bucket_start_ns,
};
use crate::text::printable;

/// The user is waiting, and higher levels are much slower.
const COMPRESSION: Compression = Compression::new(2);
const CHUNK_BYTES: usize = 64 << 10;

pub fn encode(profile: &Profile) -> Vec<u8> {
    encode_labelled(profile, |_| Vec::new())
}

/// As [`encode`], with more labels on each thread's samples. Empty values are left out.
pub fn encode_labelled(
    profile: &Profile,
    more_labels: impl Fn(&Thread) -> Vec<(String, String)>,
) -> Vec<u8> {
    let mut encoder = Encoder {
        profile,
        strings: IndexSet::from_iter([Cow::Borrowed("")]),
        functions: IndexSet::default(),
        chunk: Vec::new(),
        gzip: GzEncoder::new(Vec::new(), COMPRESSION),
    };
    encoder.header();
    encoder.samples(more_labels);
    encoder.mappings();
    encoder.locations();
    encoder.functions();
    encoder.finish()
}

struct Encoder<'a> {
    profile: &'a Profile,
    strings: IndexSet<Cow<'a, str>, RandomState>,
    /// The functions that locations refer to, each with whether it gets [`INTERPRETER_MARK`].
    functions: IndexSet<(FunctionId, bool), RandomState>,
    chunk: Vec<u8>,
    gzip: GzEncoder<Vec<u8>>,
}

fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// pprof's ids start at 1.
fn id(index: u32) -> u64 {
    u64::from(index) + 1
}

impl<'a> Encoder<'a> {
    fn string(&mut self, text: impl Into<Cow<'a, str>>) -> i64 {
        self.strings.insert_full(text.into()).0 as i64
    }

    fn entry(&mut self, field: u32, entry: &impl Message) {
        message::encode(field, entry, &mut self.chunk);
        self.compress_beyond(CHUNK_BYTES);
    }

    fn compress_beyond(&mut self, bytes: usize) {
        if self.chunk.len() > bytes {
            self.gzip.write_all(&self.chunk).expect("writing to memory cannot fail");
            self.chunk.clear();
        }
    }

    fn value_type(&mut self, (name, unit): (&'a str, &'a str)) -> proto::ValueType {
        proto::ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn header(&mut self) {
        let meta = &self.profile.meta;
        let weight = pprof::weight_type(&meta.measure);
        let count = pprof::count_type(&meta.measure).map(|name| (name, COUNT));
        let types = match meta.ledger {
            Some(_) => SampleType::ALL.map(pprof::heap_type).into(),
            None => Vec::from_iter(count.into_iter().chain([weight])),
        };
        let notes = Notes {
            format_version: pprof::format_version(self.profile),
            subject: meta.subject.clone(),
            group_by: meta.group_by.name().to_owned(),
            sampled_event: matches!(meta.measure, Measure::Event(_)),
            accounting: self.profile.accounting.clone(),
            runs: Some(meta.runs),
            gaps_ns: meta.gaps.as_nanos().try_into().ok().filter(|&ns| ns > 0),
            runtimes: meta.runtimes.clone(),
            slower_than: meta.slower_than.clone(),
            heap_recording: meta.ledger.map(|ledger| ledger.recording),
            calls: Vec::new(),
        };
        let calls = meta.calls.iter().map(|stats| json!({ "calls": [SavedCall::from(stats)] }));
        let notes =
            once(json!(notes)).chain(calls).map(|it| format!("{}{it}", pprof::NOTES_PREFIX));
        let start = meta.start.and_then(|start| start.duration_since(SystemTime::UNIX_EPOCH).ok());
        let header = proto::Header {
            sample_types: types.into_iter().map(|it| self.value_type(it)).collect(),
            time_nanos: signed(start.unwrap_or_default().as_nanos()),
            duration_nanos: signed(meta.duration.as_nanos()),
            period_type: Some(self.value_type(pprof::period_type(&meta.measure))),
            period: signed(meta.period),
            comments: once(meta.title()).chain(notes).map(|it| self.string(it)).collect(),
            default_sample_type: self.string(weight.0),
        };
        self.chunk.extend(header.encode_to_vec());
    }

    fn thread_labels(
        &mut self,
        thread: &'a Thread,
        more: Vec<(String, String)>,
    ) -> Vec<proto::Label> {
        let mut labels = Vec::new();
        for (key, number) in [(label::PID, thread.pid), (label::TID, thread.tid)] {
            if number != 0 {
                let key = self.string(key);
                labels.push(proto::Label { key, number: number.into(), ..Default::default() });
            }
        }
        let call = thread.call.as_ref();
        if let Some(call) = call {
            let (key, number_unit) = (self.string(label::LATENCY), self.string(NANOSECONDS));
            let number = signed(bucket_start_ns(call.bucket));
            labels.push(proto::Label { key, text: 0, number, number_unit });
        }
        let own = [
            (label::COMM, &*thread.comm),
            (label::THREAD_NAME, &thread.name),
            (label::CGROUP, &thread.cgroup),
            (label::CALL, call.map_or("", |call| &call.name)),
            (
                label::CALL_RUNNING,
                if call.is_some_and(|call| call.is_running) { "true" } else { "" },
            ),
            (label::LOCK, &thread.lock),
        ];
        let own = own.map(|(key, text)| (Cow::from(key), printable(text)));
        for (key, text) in
            own.into_iter().chain(more.into_iter().map(|(k, v)| (k.into(), v.into())))
        {
            if !text.is_empty() {
                let (key, text) = (self.string(key), self.string(text));
                labels.push(proto::Label { key, text, ..Default::default() });
            }
        }
        labels
    }

    fn samples(&mut self, more_labels: impl Fn(&Thread) -> Vec<(String, String)>) {
        let profile = self.profile;
        let by_thread: Vec<_> =
            profile.threads.iter().map(|it| self.thread_labels(it, more_labels(it))).collect();
        let time_keys =
            [label::SLICE_START, label::SLICE_END, label::LONGEST_WAIT].map(|key| self.string(key));
        let number_unit = self.string(NANOSECONDS);
        let has_count = pprof::count_type(&profile.meta.measure).is_some();

        let mut entry = proto::Sample::default();
        for sample in &profile.samples {
            let (slice, tally) = (profile[sample.slice], sample.tally);
            entry.clear();
            entry.location_ids.extend(profile[sample.stack].iter().rev().map(|it| id(it.0)));
            entry.labels.extend(&by_thread[sample.thread.0 as usize]);
            let flow = profile[sample.thread].flow;
            if profile.meta.ledger.is_some() {
                let value = |it: SampleType| if flow == Some(it.flow()) { it.of(tally) } else { 0 };
                entry.values.extend(SampleType::ALL.map(value).map(signed));
            } else {
                entry.values.extend(has_count.then_some(signed(tally.count)));
                entry.values.push(signed(tally.weight));
            }
            if flow == Some(Flow::Freed) {
                let objects = (label::FREED_OBJECTS, tally.count, COUNT);
                for (key, number, unit) in [objects, (label::FREED_SPACE, tally.weight, BYTES)] {
                    let (key, number_unit) = (self.string(key), self.string(unit));
                    entry.labels.push(proto::Label {
                        key,
                        text: 0,
                        number: signed(number),
                        number_unit,
                    });
                }
            }
            let times = [slice.start, slice.end, Duration::from_nanos(tally.longest_ns)];
            for (key, time) in time_keys.into_iter().zip(times).filter(|(_, it)| !it.is_zero()) {
                let number = signed(time.as_nanos());
                entry.labels.push(proto::Label { key, text: 0, number, number_unit });
            }
            self.entry(field::SAMPLE, &entry);
        }
    }

    /// Addresses are those of the ELF file, so each file is mapped at 0.
    fn mappings(&mut self) {
        let profile = self.profile;
        let mut mappings: Vec<_> = ((0..).zip(&profile.binaries))
            .map(|(index, binary)| proto::Mapping {
                id: id(index),
                filename: self.string(printable(&binary.path)),
                build_id: self.string(printable(&binary.build_id)),
                has_functions: true,
                ..Default::default()
            })
            .collect();
        for location in &profile.locations {
            let Some(binary) = location.binary else { continue };
            let mapping = &mut mappings[binary.0 as usize];
            let has_lines = location.lines.iter().any(|line| line.number != 0);
            mapping.memory_limit = mapping.memory_limit.max(location.address.saturating_add(1));
            mapping.has_filenames |=
                location.lines.iter().any(|line| !profile[line.function].source_file.is_empty());
            mapping.has_line_numbers |= has_lines;
            mapping.has_inline_frames |= location.lines.len() > 1;
        }
        // pprof takes the first mapping for the main program.
        mappings.sort_by_key(|mapping| {
            let path = &self.strings[mapping.filename as usize];
            path.starts_with('[') || path.contains(".so")
        });
        mappings.iter().for_each(|mapping| self.entry(field::MAPPING, mapping));
    }

    fn locations(&mut self) {
        for (index, location) in (0..).zip(&self.profile.locations) {
            let lines = location.lines.iter().enumerate().rev().map(|(depth, line)| {
                let is_marked = location.is_interpreter && depth == 0;
                let (function, _) = self.functions.insert_full((line.function, is_marked));
                proto::Line { function_id: id(function as u32), number: line.number.into() }
            });
            let entry = proto::Location {
                id: id(index),
                mapping_id: location.binary.map_or(0, |binary| id(binary.0)),
                address: location.address,
                lines: lines.collect(),
            };
            self.entry(field::LOCATION, &entry);
        }
    }

    /// Names are made printable, since pprof's tools pass them to a terminal as they are.
    fn functions(&mut self) {
        for (index, (function, is_interpreter)) in (0..).zip(std::mem::take(&mut self.functions)) {
            let function = &self.profile[function];
            let mut name = printable(&function.name);
            if function.kind == FrameKind::Waker {
                // Other tools go by the name, and must not add a waker to the waiter's own function.
                name += function.kind.suffix();
            }
            let kind_mark = KIND_MARKS.iter().find(|(kind, _)| *kind == function.kind);
            let kind_mark = kind_mark.map_or("", |(_, mark)| mark);
            let system_name = match (kind_mark, is_interpreter) {
                ("", false) => String::new(),
                (_, false) => format!("{name}{kind_mark}"),
                (_, true) => format!("{name}{kind_mark}{INTERPRETER_MARK}"),
            };
            let entry = proto::Function {
                id: id(index),
                system_name: self.string(system_name),
                name: self.string(name),
                filename: self.string(printable(&function.source_file)),
            };
            self.entry(field::FUNCTION, &entry);
        }
    }

    fn finish(mut self) -> Vec<u8> {
        for text in std::mem::take(&mut self.strings) {
            encode_key(field::STRING, WireType::LengthDelimited, &mut self.chunk);
            encode_varint(text.len() as u64, &mut self.chunk);
            self.chunk.extend_from_slice(text.as_bytes());
            self.compress_beyond(CHUNK_BYTES);
        }
        self.compress_beyond(0);
        self.gzip.finish().expect("writing to memory cannot fail")
    }
}
