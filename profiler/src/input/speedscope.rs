//! Reads speedscope's file format, with its sampled and its evented profiles.

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use serde::Deserialize;

use super::counts::{Count, Counts, Unit};
use super::pprof::nanoseconds_in;
use super::stacks::Stacks;
use super::tree::{Node, Tree};
use super::{Options, Warnings, labels};
use crate::profile::{
    FrameKind, Function, GroupBy, LocationId, Measure, Meta, Profile, Thread, ThreadId,
};

#[derive(Deserialize)]
struct File {
    exporter: Option<String>,
    shared: Shared,
    profiles: Vec<Part>,
}

#[derive(Deserialize)]
struct Shared {
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<i64>,
}

/// One profile of the file, usually a thread. It has samples and weights, or else events.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    name: String,
    unit: String,
    samples: Vec<Box<[u32]>>,
    weights: Vec<f64>,
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum EventKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub fn read(json: &str, options: &Options, warnings: &mut Warnings) -> Result<Profile> {
    let mut file: File = serde_json::from_str(json).context("it is a damaged speedscope file")?;
    let is_ours = file.exporter.as_ref().is_some_and(|it| it.starts_with("profiler@"));
    if is_ours {
        // The first holds everything, and the others hold it again by thread.
        file.profiles.truncate(1);
    }
    let mut reader = Reader::default();
    for frame in file.shared.frames {
        reader.locations.push(reader.stacks.location(None, [function(frame, options.lines)])?);
    }
    let (first_name, first_unit) =
        file.profiles.first().map_or(("", ""), |it| (&it.name, &it.unit));
    for (number, part) in (1..).zip(&file.profiles) {
        let scale = match (nanoseconds_in(&part.unit), nanoseconds_in(first_unit)) {
            (Some(own), Some(_)) if !is_ours => own as f64,
            _ if part.unit == first_unit => 1.0,
            _ => bail!(
                "its profile 1 is in {first_unit:.20}, and {number} is in {:.20}; save them apart",
                part.unit
            ),
        };
        let comm = if file.profiles.len() > 1 { part.name.as_str() } else { "" }.into();
        let thread = reader.stacks.thread(Thread { comm, ..Thread::default() })?;
        (reader.samples(part, thread, scale).and_then(|()| reader.events(part, thread, scale)))
            .with_context(|| format!("profile {number}"))?;
    }

    let other = |name: &str, unit: &str| {
        Unit::Of(Measure::Other { name: name.into(), unit: unit.into() }, 1)
    };
    let times = [Measure::CpuTime, Measure::OffCpuTime, Measure::WallTime, Measure::LockTime];
    let titled = times.into_iter().find(|time| is_ours && first_name.starts_with(&time.name()));
    let unit = match (nanoseconds_in(first_unit), titled) {
        (Some(scale), Some(time)) => Unit::Of(time, scale),
        (Some(scale), None) if is_ours => Unit::Of(elapsed(), scale),
        (Some(_), None) => Unit::Of(elapsed(), 1),
        (None, _) if first_unit == "bytes" => other("Memory", "bytes"),
        (None, _) => Unit::Unstated,
    };
    let group_by = if file.profiles.len() > 1 { GroupBy::Comm } else { GroupBy::None };
    reader.counts.finish(
        reader.stacks,
        Meta { group_by, runs: 1, ..Meta::default() },
        unit,
        warnings,
    )
}

/// The format does not say whether its times were spent on a CPU.
fn elapsed() -> Measure {
    Measure::Other { name: "Time".into(), unit: "nanoseconds".into() }
}

fn function(frame: Frame, keeps_lines: bool) -> (Function, u32) {
    let Some(source_file) = frame.file.filter(|file| !file.is_empty()) else {
        return labels::parse(&frame.name);
    };
    let kind =
        if labels::is_script_file(&source_file) { FrameKind::Script } else { FrameKind::User };
    let line = frame.line.filter(|_| keeps_lines).and_then(|line| line.try_into().ok());
    (Function { name: frame.name, kind, source_file }, line.unwrap_or(0))
}

#[derive(Default)]
struct Reader {
    stacks: Stacks,
    counts: Counts,
    tree: Tree,
    /// The location of each of the file's frames.
    locations: Vec<LocationId>,
}

impl Reader {
    fn location(&self, frame: u32) -> Result<LocationId> {
        self.locations
            .get(frame as usize)
            .copied()
            .with_context(|| format!("there is no frame {frame}"))
    }

    fn samples(&mut self, part: &Part, thread: ThreadId, scale: f64) -> Result<()> {
        ensure!(
            part.samples.len() == part.weights.len(),
            "its samples and its weights differ in number"
        );
        for (frames, weight) in part.samples.iter().zip(&part.weights) {
            let stack =
                frames.iter().map(|&frame| self.location(frame)).collect::<Result<Vec<_>>>()?;
            self.counts.add(self.stacks.stack(&stack)?, thread, Count::new(weight * scale)?)?;
        }
        Ok(())
    }

    /// The time between two events belongs to the frames that are open then.
    fn events(&mut self, part: &Part, thread: ThreadId, scale: f64) -> Result<()> {
        let first = self.tree.nodes.len();
        let (mut children, mut times) = (HashMap::default(), Vec::new());
        let (mut open, mut since) = (None::<usize>, f64::MIN);
        for (number, event) in (1..).zip(&part.events) {
            ensure!(event.at >= since, "event {number} is earlier than the one before it");
            if let Some(node) = open {
                times[node - first] += event.at - since;
            }
            since = event.at;
            let location = Some(self.location(event.frame)?);
            open = match (&event.kind, open) {
                (EventKind::Open, parent) => {
                    Some(*children.entry((parent, location)).or_insert_with(|| {
                        times.push(0.0);
                        self.tree.nodes.push(Node { parent, location });
                        self.tree.nodes.len() - 1
                    }))
                }
                (EventKind::Close, Some(node)) if self.tree.nodes[node].location == location => {
                    self.tree.nodes[node].parent
                }
                (EventKind::Close, _) => {
                    bail!("event {number} closes a frame that is not the open one")
                }
            };
        }
        for (node, time) in (first..).zip(times).filter(|&(_, time)| time > 0.0) {
            self.counts.add(
                self.tree.stack(node, &mut self.stacks)?,
                thread,
                Count::new(time * scale)?,
            )?;
        }
        Ok(())
    }
}
