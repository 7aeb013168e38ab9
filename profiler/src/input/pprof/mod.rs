//! Reads pprof: ours, as [`crate::pprof`] lays it out, and that of other tools.

mod falls;
mod header;
mod wire;

use std::time::Duration;

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};
use prost::Message;

use super::limits::{self, Budget};
use super::{Options, Warnings};
use crate::pprof::{INTERPRETER_MARK, KIND_MARKS, label, proto};
use crate::profile::{
    Accounting, Binary, BinaryId, Call, FrameKind, Function, FunctionId, Line, Location,
    LocationId, Measure, Profile, ProfileBuilder, Sample, Slice, StackId, Tally, Thread, ThreadId,
    bucket_of, file_name,
};
use falls::Falls;
pub use header::nanoseconds_in;
use wire::Entries;
pub use wire::starts;

pub fn read(bytes: &[u8], options: &Options, warnings: &mut Warnings) -> Result<Profile> {
    let entries = Entries::split(bytes)?;
    let notes = header::notes(&entries)?;
    let (mut meta, columns) =
        header::meta(&entries, notes.as_ref(), options.sample_type.as_deref())?;
    let is_ours = notes.is_some();
    let mut reader = Reader {
        entries: &entries,
        is_ours,
        keeps_lines: is_ours || options.lines,
        known: Known::default(),
    };
    reader.tables()?;

    let mut sample = proto::Sample::default();
    let (mut has_even_weights, mut falls) = (true, Falls::default());
    for (index, entry) in entries.samples().enumerate() {
        let mut add = || {
            sample.clear();
            sample.merge(entry)?;
            let (tally, is_negative) = columns.tally(&sample.values, meta.period)?;
            has_even_weights &= tally.count.checked_mul(meta.period) == Some(tally.weight);
            falls.note_signs(&sample.values);
            match reader.sample(&sample, tally)? {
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
    let mut profile = reader.known.builder.finish(meta, Accounting::default());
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
    keeps_lines: bool,
    known: Known,
}

/// What has been read so far, by the file's own ids.
#[derive(Default)]
struct Known {
    builder: ProfileBuilder,
    budget: Budget,
    mappings: HashMap<u64, (BinaryId, proto::Mapping)>,
    functions: HashMap<u64, proto::Function>,
    /// The flag says whether the function has [`INTERPRETER_MARK`].
    function_ids: HashMap<(u64, FrameKind), (FunctionId, bool)>,
    /// Each location comes with the number of frames that it stands for.
    locations: HashMap<u64, (LocationId, usize)>,
    threads: HashMap<ThreadLabels, ThreadId>,
    stacks: HashSet<(StackId, ThreadId)>,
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

impl Reader<'_> {
    fn text(&mut self, index: i64) -> Result<String> {
        self.known.budget.spend_name(self.entries.bytes_of(index)?.len())?;
        self.entries.text(index)
    }

    fn tables(&mut self) -> Result<()> {
        for &entry in &self.entries.mappings {
            let mapping = proto::Mapping::decode(entry)?;
            let binary = Binary {
                path: self.text(mapping.filename)?,
                build_id: self.text(mapping.build_id)?,
            };
            self.known.mappings.insert(mapping.id, (self.known.builder.binary(binary), mapping));
        }
        for &entry in &self.entries.functions {
            let function = proto::Function::decode(entry)?;
            self.known.functions.insert(function.id, function);
        }
        for &entry in &self.entries.locations {
            let entry = proto::Location::decode(entry)?;
            let location =
                self.location(&entry).with_context(|| format!("location {}", entry.id))?;
            let depth = location.lines.len();
            self.known.locations.insert(entry.id, (self.known.builder.location(location), depth));
        }
        Ok(())
    }

    fn location(&mut self, entry: &proto::Location) -> Result<Location> {
        let (binary, mapping) = self.known.mappings.get(&entry.mapping_id).cloned().unzip();
        let mapping = mapping.unwrap_or_default();
        let path = self.text(mapping.filename)?;
        let mut lines = Vec::with_capacity(entry.lines.len());
        let mut is_interpreter = false;
        for line in entry.lines.iter().rev() {
            // Other tools mark no kinds, but the mapping and the line's place imply them.
            let implied = match (self.is_ours, path.starts_with("[kernel"), lines.is_empty()) {
                (false, true, _) => FrameKind::Kernel,
                (false, false, false) => FrameKind::Inlined,
                _ => FrameKind::User,
            };
            let number = if self.keeps_lines { line.number.try_into().unwrap_or(0) } else { 0 };
            let (function, is_marked) = self.function(line.function_id, implied)?;
            is_interpreter |= is_marked;
            lines.push(Line { function, number });
        }
        if lines.is_empty() {
            let offset = entry.address.wrapping_sub(mapping.memory_start);
            let name = match file_name(&path) {
                "" => format!("{:#x}", entry.address),
                file => format!("{file}+{:#x}", offset.wrapping_add(mapping.file_offset)),
            };
            let function = Function { name, kind: FrameKind::Unnamed, source_file: String::new() };
            lines.push(Line { function: self.known.builder.function(function), number: 0 });
        }
        Ok(Location { binary, address: entry.address, lines, is_interpreter })
    }

    /// Also returns whether the function has [`INTERPRETER_MARK`].
    fn function(&mut self, id: u64, implied: FrameKind) -> Result<(FunctionId, bool)> {
        let entry = self.known.functions.get(&id).with_context(|| format!("no function {id}"))?;
        let proto::Function { name, system_name, filename, .. } = *entry;
        let (name_bytes, system_bytes) =
            (self.entries.bytes_of(name)?, self.entries.bytes_of(system_name)?);
        // Views make a copy of the name for each line.
        let file_bytes = self.entries.bytes_of(filename)?;
        self.known
            .budget
            .spend_name(name_bytes.len().max(system_bytes.len()) + file_bytes.len())?;
        if let Some(&known) = self.known.function_ids.get(&(id, implied)) {
            return Ok(known);
        }
        let marks = system_bytes.strip_prefix(name_bytes).unwrap_or_default();
        let before_interpreter = marks.strip_suffix(INTERPRETER_MARK.as_bytes());
        let (mark, is_interpreter) =
            (before_interpreter.unwrap_or(marks), before_interpreter.is_some());
        let marked = KIND_MARKS.iter().find(|(_, known)| mark == known.as_bytes());
        let is_nameless = name_bytes.is_empty() && marked.is_none() && !is_interpreter;
        let kind = marked.map_or(implied, |&(kind, _)| kind);
        let mut name = self.entries.text(if is_nameless { system_name } else { name })?;
        if kind == FrameKind::Waker {
            name.truncate(name.strip_suffix(kind.suffix()).map_or(name.len(), str::len));
        }
        let function = self.known.builder.function(Function {
            name,
            kind,
            source_file: self.entries.text(filename)?,
        });
        self.known.function_ids.insert((id, implied), (function, is_interpreter));
        Ok((function, is_interpreter))
    }

    fn sample(&mut self, entry: &proto::Sample, mut tally: Tally) -> Result<Option<Sample>> {
        if tally == Tally::default() {
            return Ok(None);
        }
        self.known.budget.spend_weight(tally.weight.max(tally.count))?;
        let (mut thread, mut slice) = (ThreadLabels::default(), Slice::default());
        for entry in &entry.labels {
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
                label::LONGEST_WAIT => tally.longest_ns = number,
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
        let thread = self.thread(thread)?;
        let stack = self.stack(&entry.location_ids, thread)?;
        let slice = self.known.builder.slice(slice);
        Ok(Some(Sample { stack, thread, slice, tally }))
    }

    fn thread(&mut self, labels: ThreadLabels) -> Result<ThreadId> {
        if let Some(&known) = self.known.threads.get(&labels) {
            return Ok(known);
        }
        let ThreadLabels { bucket, is_running, .. } = labels;
        let call = Call { name: self.text(labels.call)?.into(), bucket, is_running };
        let thread = Thread {
            pid: labels.pid,
            tid: labels.tid,
            comm: self.text(labels.comm)?.into(),
            name: self.text(labels.name)?.into(),
            cgroup: self.text(labels.cgroup)?.into(),
            call: Some(call).filter(|call| !call.name.is_empty()),
            lock: self.text(labels.lock)?.into(),
        };
        let id = self.known.builder.thread(thread);
        self.known.threads.insert(labels, id);
        Ok(id)
    }

    fn stack(&mut self, innermost_first: &[u64], thread: ThreadId) -> Result<StackId> {
        let known = &mut self.known;
        let (mut locations, mut depth) = (Vec::with_capacity(innermost_first.len()), 0);
        for id in innermost_first.iter().rev() {
            let &(location, frames) =
                known.locations.get(id).with_context(|| format!("no location {id}"))?;
            locations.push(location);
            depth += frames;
        }
        limits::check_depth(depth)?;
        if locations.is_empty() {
            locations.push(known.builder.bare_location("[unknown]", FrameKind::User));
        }
        let stack = known.builder.stack(&locations);
        if known.stacks.insert((stack, thread)) {
            known.budget.spend_frames(depth)?;
        }
        Ok(stack)
    }
}
