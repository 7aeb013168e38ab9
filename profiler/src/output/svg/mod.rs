//! The flame graph.

mod colours;
pub mod differential;
mod layout;
mod page;
mod search;

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::embed::Unit;
use crate::profile::{FrameKind, Measure, Profile, ShownFrameId, ShownFrames, Tally};
use colours::{Activity, Colour, Hue, SCRIPT_OUTLINE};
use layout::Node;
use page::{Page, Paint};
use search::{SearchData, Side};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frames = ShownFrames::new(profile);
    let stacks = frames.merged(|sample| sample.tally);
    let layout = layout::place(&frames, &stacks, |tally| tally.weight);
    let hue = |node: &Node<'_, Tally>| {
        let frame = node.frame.map(|frame| &frames[frame]);
        Hue::of(frame, activity(&profile.meta.measure, &frames, node))
    };
    let hues: BTreeSet<_> = layout.nodes.iter().map(hue).collect();
    let legend = hues.into_iter().filter(|&hue| hue != Hue::Root).map(Hue::legend).collect();

    let total = profile.total();
    let paint = |node: &Node<'_, Tally>| {
        let name = name(&frames, node.frame);
        let tally: Tally = node.stacks.iter().map(|&(_, tally)| tally).sum();
        let details = format!("{}, {:.2}%", profile.meta.amount(tally), tally.percent_of(total));
        let hue = hue(node);
        let outline = script_outline(&frames, node.frame).filter(|_| hue == Hue::Both);
        Paint { name, details, colour: hue.shade(name), outline }
    };
    let unit = Unit::of(&profile.meta);
    let values = stacks.iter().map(|&(_, tally)| unit.value(tally)).collect();
    let search =
        SearchData::new(&frames, &stacks, vec![Side { values, percent: 100.0 }], unit.name);
    Page { title: profile.meta.title(), subtitle: profile.subtitle(), legend, search }
        .write(&layout, paint, out)
}

fn name<'a>(frames: &'a ShownFrames<'_>, frame: Option<ShownFrameId>) -> &'a str {
    frame.map_or("all", |frame| &frames[frame].name)
}

fn script_outline(frames: &ShownFrames<'_>, frame: Option<ShownFrameId>) -> Option<Colour> {
    (frames[frame?].kind == Some(FrameKind::Script)).then_some(SCRIPT_OUTLINE)
}

fn activity(measure: &Measure, frames: &ShownFrames<'_>, node: &Node<'_, Tally>) -> Activity {
    match measure {
        Measure::OffCpuTime | Measure::LockTime => return Activity::Waiting,
        Measure::WallTime => {}
        _ => return Activity::Running,
    }
    let is_wait = |leaf: &ShownFrameId| frames[*leaf].kind.is_some_and(FrameKind::ends_wait);
    let waits = node.stacks.iter().filter(|(stack, _)| stack.last().is_some_and(is_wait));
    let waited: Tally = waits.map(|&(_, tally)| tally).sum();
    // Any busy function is preempted now and then, and any sleeper runs a little.
    match waited.weight as f64 / node.width as f64 {
        ..0.05 => Activity::Running,
        ..0.95 => Activity::Both,
        _ => Activity::Waiting,
    }
}
