//! Reads the `.cpuprofile` files of V8, which Chrome's DevTools and `node --cpu-prof` write.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::stacks::Stacks;
use super::tree::{Node, Tree};
use super::{Options, limits, slice_at};
use crate::profile::{FrameKind, Function, GroupBy, Measure, Meta, Profile, Slice, Tally, Thread};

/// Times are in microseconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    nodes: Vec<Entry>,
    #[serde(default)]
    start_time: f64,
    #[serde(default)]
    end_time: f64,
    /// The node that was running at each sample.
    #[serde(default)]
    samples: Vec<u64>,
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: u64,
    call_frame: CallFrame,
    #[serde(default)]
    hit_count: u32,
    #[serde(default)]
    children: Vec<u64>,
    parent: Option<u64>,
    /// Which of its own lines the function was running.
    #[serde(default)]
    position_ticks: Vec<LineTicks>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
    /// Where the function starts, counted from 0.
    line_number: i64,
}

#[derive(Deserialize)]
struct LineTicks {
    line: u32,
    ticks: u32,
}

impl CallFrame {
    fn function(&self) -> Function {
        // One file has many functions with no name. A recording of Node names them so too.
        let name = match &*self.function_name {
            "" if self.url.is_empty() => "<anonymous>".to_owned(),
            "" => format!("<anonymous:{}>", self.line_number.saturating_add(1)),
            name => name.to_owned(),
        };
        let source_file = match self.url.strip_prefix("file://") {
            Some(path) => percent_decode_str(path).decode_utf8_lossy().into_owned(),
            None => self.url.clone(),
        };
        let kind = if self.url.is_empty() { FrameKind::User } else { FrameKind::Script };
        Function { name, kind, source_file }
    }
}

pub fn read(json: &str, options: &Options) -> Result<Profile> {
    let file: File = serde_json::from_str(json).context("it is a damaged .cpuprofile")?;
    let index: HashMap<_, _> = file.nodes.iter().enumerate().map(|(at, it)| (it.id, at)).collect();
    let node = |id: &u64| index.get(id).copied().with_context(|| format!("it has no node {id}"));
    let (mut stacks, mut tree) = (Stacks::default(), Tree::default());
    for entry in &file.nodes {
        let is_root = entry.call_frame.function_name == "(root)";
        let location =
            (!is_root).then(|| stacks.location(None, [(entry.call_frame.function(), 0)]));
        let parent = entry.parent.as_ref().map(node).transpose()?;
        tree.nodes.push(Node { parent, location: location.transpose()? });
    }
    for (at, entry) in file.nodes.iter().enumerate() {
        for child in &entry.children {
            tree.nodes[node(child)?].parent = Some(at);
        }
    }

    let micros = |time: f64| {
        Duration::try_from_secs_f64(time / 1e6).unwrap_or_default().min(limits::LONGEST_RECORDING)
    };
    let duration = micros((file.end_time - file.start_time).max(file.time_deltas.iter().sum()));
    let mut hits = Vec::new();
    if file.samples.is_empty() {
        hits.extend(
            file.nodes.iter().enumerate().map(|(at, it)| (at, Slice::default(), it.hit_count)),
        );
    } else {
        let has_times = file.time_deltas.len() == file.samples.len();
        ensure!(
            has_times || file.time_deltas.is_empty(),
            "its samples and its timeDeltas differ in number"
        );
        let (mut deltas, mut time) = (file.time_deltas.iter(), 0.0);
        for id in &file.samples {
            time += deltas.next().unwrap_or(&0.0);
            hits.push((
                node(id)?,
                if has_times { slice_at(micros(time)) } else { Slice::default() },
                1,
            ));
        }
    }
    if options.lines {
        hits = by_line(&file, &hits, &mut tree, &mut stacks)?;
    }

    // V8 aims at an even rate, and a long delta mostly means that its sampling thread was late.
    let count: u64 = hits.iter().map(|&(_, _, count)| u64::from(count)).sum();
    let period = (duration.as_nanos() as u64).checked_div(count).unwrap_or(0);
    let thread = stacks.thread(Thread::default())?;
    let mut known = vec![None; tree.nodes.len()];
    for (node, slice, count) in hits.into_iter().filter(|&(_, _, count)| count > 0) {
        let stack = match known[node] {
            Some(stack) => stack,
            None => *known[node].insert(tree.stack(node, &mut stacks)?),
        };
        let tally =
            Tally { count: count.into(), weight: u64::from(count) * period.max(1), longest_ns: 0 };
        stacks.add(stack, thread, slice, tally)?;
    }
    let measure = if period > 0 { Measure::CpuTime } else { Measure::Count };
    let meta =
        Meta { measure, period, duration, runs: 1, group_by: GroupBy::None, ..Meta::default() };
    Ok(super::ending_on_time(stacks.finish(meta)))
}

/// A node, when it was running, and for how many samples.
type Hits = Vec<(usize, Slice, u32)>;

/// Shares each node's samples out among new nodes for its lines. The file does not say when a line
/// ran, so these have no time slices.
fn by_line(file: &File, hits: &Hits, tree: &mut Tree, stacks: &mut Stacks) -> Result<Hits> {
    let (mut counts, mut split) = (vec![0u32; file.nodes.len()], Hits::new());
    hits.iter().for_each(|&(node, _, count)| counts[node] = counts[node].saturating_add(count));
    let mut names = limits::Budget::default();
    for (node, (entry, mut left)) in file.nodes.iter().zip(counts).enumerate() {
        for &LineTicks { line, ticks } in
            entry.position_ticks.iter().filter(|_| !entry.call_frame.url.is_empty())
        {
            names.spend_name(entry.call_frame.function_name.len() + entry.call_frame.url.len())?;
            let location = Some(stacks.location(None, [(entry.call_frame.function(), line)])?);
            split.push((tree.nodes.len(), Slice::default(), ticks.min(left)));
            tree.nodes.push(Node { parent: tree.nodes[node].parent, location });
            left -= ticks.min(left);
        }
        split.push((node, Slice::default(), left));
    }
    Ok(split)
}
