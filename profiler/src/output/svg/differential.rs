//! The differential flame graph. A box is as wide as the mean of its two shares, so a stack that
//! vanished is as visible as one that appeared.

use std::io::{self, Write};

use super::colours::{Colour, SCRIPT_OUTLINE};
use super::layout::{self, Node};
use super::page::{Page, Paint};
use super::search::{SearchData, Side};
use crate::output::diff;
use crate::profile::ShownFrames;
use crate::profile::compare::{Change, Comparison, Pair};

/// Widths are whole numbers, in this many parts of a percent.
const PARTS: f64 = 1e9;

const UNCHANGED: Colour = Colour([216, 216, 216]);
const GREW: Colour = Colour([252, 134, 112]);
const NEW: Colour = Colour([240, 72, 72]);
const SHRANK: Colour = Colour([130, 184, 250]);
const GONE: Colour = Colour([70, 130, 240]);

pub fn write(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let frames = ShownFrames::new(&comparison.both);
    let stacks = frames.merged(|sample| comparison.pair(sample));
    let layout = layout::place(&frames, &stacks, |&pair| {
        let Change { before, after, .. } = comparison.noise.judge(pair);
        ((before + after) * PARTS) as u64
    });
    let paint = |node: &Node<'_, Pair>| {
        let mut pair = Pair::default();
        node.stacks.iter().for_each(|&(_, part)| pair += part);
        let change = comparison.noise.judge(pair);
        Paint {
            name: super::name(&frames, node.frame),
            details: details(change),
            colour: colour(change),
            outline: super::script_outline(&frames, node.frame),
        }
    };
    let [before, after] = &comparison.descriptions;
    let mut legend = vec![
        (NEW, "new"),
        (GREW, "grew"),
        (UNCHANGED, "within noise"),
        (SHRANK, "shrank"),
        (GONE, "gone"),
    ];
    if comparison.both.has_script_frames() {
        legend.push((SCRIPT_OUTLINE, "outline: script"));
    }
    let side = |weight: fn(&Pair) -> u64, percent| Side {
        values: stacks.iter().map(|(_, pair)| weight(pair)).collect(),
        percent,
    };
    let sides = vec![
        side(|pair| pair.before.weight, 100.0),
        side(|pair| pair.after.weight, diff::later_percent(comparison)),
    ];
    Page {
        title: format!("{}; total {}", diff::title(comparison), diff::total(comparison)),
        subtitle: format!("{before} → {after}"),
        legend,
        search: SearchData::new(&frames, &stacks, sides, String::new()),
    }
    .write(&layout, paint, out)
}

fn details(change: Change) -> String {
    let Change { before, after, is_noise } = change;
    let status = match (before > 0.0, after > 0.0) {
        (false, _) => ", new",
        (_, false) => ", gone",
        _ => "",
    };
    let noise = if is_noise { ", within noise" } else { "" };
    format!("{before:.2}% → {after:.2}%, {:+.2} points{status}{noise}", change.points())
}

fn colour(change: Change) -> Colour {
    let Change { before, after, is_noise } = change;
    let (tint, extreme) = if after > before { (GREW, NEW) } else { (SHRANK, GONE) };
    let relative = change.points().abs() / before.max(after);
    if is_noise {
        UNCHANGED.towards(tint, 0.2 * relative)
    } else if before.min(after) > 0.0 {
        UNCHANGED.towards(tint, (0.4 + relative).min(1.0))
    } else {
        extreme
    }
}
