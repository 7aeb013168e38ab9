//! Reads what `perf script` prints: a heading for each sample, then its frames, innermost first.
//!
//! inferno can fold this text, but it drops the number of samples, the pids, the times and the
//! files, and it has no limits.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Result, bail};
use regex::Regex;

use super::lines::{self, Skipped};
use super::stacks::Stacks;
use super::{Options, Warnings, limits, slice_at};
use crate::profile::{
    FrameKind, Function, Measure, Meta, Profile, Slice, Tally, Thread, ThreadId, file_name,
};

const KIND: &str = "a sample or a frame of `perf script`";
const CLOCKS: [&str; 2] = ["cpu-clock", "task-clock"];
/// What perf can append to an event's name, as in `cycles:u`.
const MODIFIERS: &str = "ukhIGHpPSDWebR";
const FIRST_KERNEL_ADDRESS: u64 = 0xff00 << 48;
const LONGEST_HEADING: usize = 1024;
const MOST_EVENTS_NAMED: usize = 16;

/// `perf script -F` can leave fields out, but a heading needs a time or an event. A thread's name
/// can hold spaces and numbers.
static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"^ *(?<comm>[^ \t].*?) +(?<pid>-1|[0-9]+)(?:/(?<tid>-1|[0-9]+))?(?: +\[[0-9]+\])?",
        r"(?: +(?<time>[0-9]+\.[0-9]+):(?: +(?<period>[0-9]+))?(?: +(?<event>[A-Za-z][^ ]*):)?",
        r"|(?: +(?<bare_period>[0-9]+))? +(?<bare_event>[A-Za-z][^ ]*):)(?: +|$)",
    );
    Regex::new(pattern).expect("the pattern is valid")
});

struct Heading<'a> {
    comm: &'a str,
    pid: u32,
    tid: u32,
    time: Option<Duration>,
    period: Option<u64>,
    event: &'a str,
    /// A tracepoint's fields, or the one frame of a sample that has no stack.
    rest: &'a str,
}

impl<'a> Heading<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let fields = HEADING.captures(&line[..line.floor_char_boundary(LONGEST_HEADING)])?;
        let text = |name| fields.name(name).map(|it| it.as_str());
        let id = |name| text(name).map(|it| it.parse().unwrap_or(0));
        let event = text("event").or(text("bare_event")).unwrap_or_default();
        let is_modifiers = |end: &str| end.chars().all(|c| MODIFIERS.contains(c));
        Some(Self {
            comm: text("comm")?,
            pid: id("pid")?,
            tid: id("tid").or(id("pid"))?,
            time: text("time").and_then(|it| Duration::try_from_secs_f64(it.parse().ok()?).ok()),
            period: text("period").or(text("bare_period")).and_then(|it| it.parse().ok()),
            event: event.rsplit_once(':').filter(|it| is_modifiers(it.1)).map_or(event, |it| it.0),
            rest: &line[fields.get(0)?.end()..],
        })
    }
}

struct Frame {
    address: u64,
    name: String,
    binary: String,
    is_inlined: bool,
    source: Option<(String, u32)>,
}

impl Frame {
    /// Parses `ADDRESS NAME+0xOFFSET (FILE)`, where the name and the file can hold parentheses.
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_start();
        let (address, rest) = line.split_once(' ').unwrap_or((line, ""));
        let address = u64::from_str_radix(address, 16).ok()?;
        let opening = [" (/", " ([", " (inlined"].iter().filter_map(|it| rest.rfind(it)).max();
        let opening = opening.or_else(|| rest.rfind(" (")).filter(|_| rest.ends_with(')'));
        let (name, binary) =
            opening.map_or((rest, ""), |at| (&rest[..at], &rest[at + 2..rest.len() - 1]));
        let is_offset = |hex: &str| u64::from_str_radix(hex, 16).is_ok();
        let name = name.rsplit_once("+0x").filter(|it| is_offset(it.1)).map_or(name, |it| it.0);
        let is_inlined = binary == "inlined";
        let binary = if is_inlined || binary == "[unknown]" { "" } else { binary };
        let binary = binary.trim_end_matches(" (deleted)").to_owned();
        Some(Self { address, name: name.trim().to_owned(), binary, is_inlined, source: None })
    }

    fn is_in_kernel(&self) -> bool {
        self.address >= FIRST_KERNEL_ADDRESS || self.binary.starts_with("[kernel")
    }

    fn function(&self, is_outermost: bool) -> (Function, u32) {
        let (file, is_named) = (file_name(&self.binary), !["", "[unknown]"].contains(&&*self.name));
        let is_jit =
            (file.starts_with("perf-") && file.ends_with(".map")) || file.starts_with("jitted-");
        let (name, kind) = match () {
            () if !is_named && self.is_in_kernel() => {
                ("[unnamed kernel code]".into(), FrameKind::Unnamed)
            }
            () if !is_named && is_jit => ("[unnamed jit code]".into(), FrameKind::Unnamed),
            () if !is_named && file.is_empty() => ("[unknown]".into(), FrameKind::Unnamed),
            () if !is_named => (format!("{file}+{:#x}", self.address), FrameKind::Unnamed),
            () if self.is_in_kernel() => (self.name.clone(), FrameKind::Kernel),
            () if is_jit => (self.name.clone(), FrameKind::Jit),
            () if is_outermost => (self.name.clone(), FrameKind::User),
            () => (self.name.clone(), FrameKind::Inlined),
        };
        let (source_file, line) = self.source.clone().unwrap_or_default();
        (Function { name, kind, source_file }, line)
    }
}

/// Whether text that begins with `head` is `perf script`'s. A few warnings may come first.
pub fn starts(head: &str) -> bool {
    let lines =
        head.split(['\n', '\r']).filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let lines: Vec<_> = lines.take(20).collect();
    let is_frame = |line: &&str| line.starts_with([' ', '\t']) && Frame::parse(line).is_some();
    lines.iter().enumerate().any(|(index, line)| {
        Heading::parse(line.trim_end()).is_some_and(|heading| {
            let has_frame = lines.get(index + 1).is_some_and(is_frame)
                || Frame::parse(heading.rest).is_some_and(|it| !it.binary.is_empty());
            has_frame || (heading.time.is_some() && !heading.event.is_empty())
        })
    })
}

pub fn read(source: impl BufRead, options: &Options, warnings: &mut Warnings) -> Result<Profile> {
    let mut reader = Reader {
        event: options.sample_type.clone(),
        keeps_lines: options.lines,
        ..Reader::default()
    };
    lines::for_each(source, |number, line| reader.line(number, line))?;
    reader.end_sample()?;
    reader.finish(warnings)
}

#[derive(Default)]
struct Reader {
    keeps_lines: bool,
    /// The event that is read: the one asked for, or else the first.
    event: Option<String>,
    other_events: BTreeSet<String>,
    stacks: Stacks,
    skipped: Skipped,
    lines: u64,
    samples: u64,
    /// The least and the greatest period, if the text has any.
    periods: Option<(u64, u64)>,
    first_time: Option<Duration>,
    duration: Duration,
    is_in_sample: bool,
    /// The sample that is being read, unless it is of another event.
    sample: Option<(ThreadId, Slice, Tally)>,
    own_frame: Option<Frame>,
    frames: Vec<Frame>,
}

impl Reader {
    fn line(&mut self, number: u64, line: &str) -> Result<()> {
        if line.is_empty() {
            return Ok(());
        }
        // Without stacks a heading is indented too, and a name such as `dd` passes for an address.
        let is_indented = self.is_in_sample && line.starts_with([' ', '\t']);
        let heading =
            if is_indented && line.starts_with('\t') { None } else { Heading::parse(line) };
        match heading {
            Some(heading) => self.start_sample(&heading)?,
            None if line.starts_with('#') => return Ok(()),
            None if is_indented && self.add_frame(line)? => {}
            None => return self.skipped.add(number, line, || format!("expected {KIND}")),
        }
        self.lines += 1;
        Ok(())
    }

    fn start_sample(&mut self, heading: &Heading<'_>) -> Result<()> {
        self.end_sample()?;
        self.is_in_sample = true;
        let &Heading { comm, pid, tid, time, period, event, rest } = heading;
        if event.starts_with("PERF_RECORD") || rest.starts_with("PERF_RECORD") {
            return Ok(());
        }
        if self.event.get_or_insert_with(|| event.to_owned()) != event {
            if self.other_events.len() < MOST_EVENTS_NAMED {
                self.other_events.insert(format!("{event:.80}"));
            }
            return Ok(());
        }
        let thread =
            self.stacks.thread(Thread { pid, tid, comm: comm.into(), ..Thread::default() })?;
        let offset = time.map(|time| time.saturating_sub(*self.first_time.get_or_insert(time)));
        let offset = offset.map(|offset| offset.min(limits::LONGEST_RECORDING));
        self.duration = self.duration.max(offset.unwrap_or_default());
        if let Some(period) = period {
            let (least, most) = self.periods.unwrap_or((period, period));
            self.periods = Some((least.min(period), most.max(period)));
        }
        let tally = Tally { count: 1, weight: period.unwrap_or(1), longest_ns: 0 };
        self.sample = Some((thread, offset.map(slice_at).unwrap_or_default(), tally));
        self.own_frame = Frame::parse(rest).filter(|_| rest.ends_with(')'));
        Ok(())
    }

    /// Returns whether the line was a frame, or the source line of the frame before it.
    fn add_frame(&mut self, line: &str) -> Result<bool> {
        if let Some(frame) = Frame::parse(line) {
            self.frames.push(frame);
            return limits::check_depth(self.frames.len()).map(|()| true);
        }
        let Some(frame) = self.frames.last_mut().or(self.own_frame.as_mut()) else {
            return Ok(false);
        };
        let place = line.trim_start().trim_end_matches(" (inlined)");
        let source = place
            .rsplit_once(':')
            .and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
        // Code with no line is written as in `libc.so.6[27249]`.
        let is_source = source.is_some() || place.ends_with(']');
        frame.is_inlined |= line.ends_with(" (inlined)");
        frame.source = source.filter(|&(_, line)| self.keeps_lines && line != 0);
        Ok(is_source)
    }

    fn end_sample(&mut self) -> Result<()> {
        let (mut frames, own_frame) = (std::mem::take(&mut self.frames), self.own_frame.take());
        let Some((thread, slice, tally)) = self.sample.take() else { return Ok(()) };
        frames.extend(own_frame.filter(|_| frames.is_empty()));
        let mut stack = Vec::new();
        for at_address in
            frames.chunk_by(|inner, outer| inner.is_inlined && inner.address == outer.address).rev()
        {
            let outermost = &at_address[at_address.len() - 1];
            let binary = if outermost.is_in_kernel() { "[kernel]" } else { &outermost.binary };
            let functions =
                at_address.iter().rev().enumerate().map(|(depth, it)| it.function(depth == 0));
            stack.push(self.stacks.location(Some(binary).filter(|it| !it.is_empty()), functions)?);
        }
        self.samples += 1;
        let stack = self.stacks.stack(&stack)?;
        self.stacks.add(stack, thread, slice, tally)
    }

    fn finish(self, warnings: &mut Warnings) -> Result<Profile> {
        self.skipped.finish(KIND, self.lines, warnings)?;
        let (event, others) =
            (self.event.unwrap_or_default(), Vec::from_iter(self.other_events).join(", "));
        if !others.is_empty() {
            if self.samples == 0 {
                bail!("it has no sample type {event}; choose from {others}");
            }
            warnings.push(format!(
                "this shows {event}; --sample-type chooses from its other events: {others}"
            ));
        }
        // Terms can follow the name, as in `cpu-clock/period=1000000/`.
        let is_clock = event.split('/').next().is_some_and(|name| CLOCKS.contains(&name));
        let (measure, period) = match self.periods {
            None if is_clock || event.is_empty() => (Measure::Count, 0),
            None => (Measure::Event(event), 1),
            Some((least, most)) => {
                let event = if event.is_empty() { "events".to_owned() } else { event };
                let measure = if is_clock { Measure::CpuTime } else { Measure::Event(event) };
                (measure, if least == most { least } else { 0 })
            }
        };
        let meta = Meta { measure, period, duration: self.duration, runs: 1, ..Meta::default() };
        Ok(super::ending_on_time(self.stacks.finish(meta)))
    }
}
