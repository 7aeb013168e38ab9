//! Places the boxes of a flame graph, widest first, for as long as they are worth drawing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::profile::{ShownFrameId, ShownFrames};

/// Narrower boxes are a tenth of a pixel on a common screen.
const NARROWEST_SHARE: u64 = 10_000;
/// Browsers get slow with a larger file.
const MOST_BYTES: usize = 12 << 20;
/// The size of the markup around a box's name.
const BYTES_PER_BOX: usize = 200;

pub struct Node<'a, T> {
    /// The frame is `None` for the box under all others.
    pub frame: Option<ShownFrameId>,
    pub depth: usize,
    pub x: u64,
    pub width: u64,
    /// The stacks that pass through this box.
    pub stacks: &'a [(Box<[ShownFrameId]>, T)],
    /// Where those start among all stacks.
    pub first_stack: usize,
}

pub struct Layout<'a, T> {
    /// The first box spans the whole width. There are none if there is nothing to draw.
    pub nodes: Vec<Node<'a, T>>,
    /// The width of the widest box that was left out to keep the file small.
    pub cut_at: Option<u64>,
}

/// `stacks` is sorted, as [`ShownFrames::merged`] returns it.
pub fn place<'a, T>(
    frames: &ShownFrames<'_>,
    stacks: &'a [(Box<[ShownFrameId]>, T)],
    width: impl Fn(&T) -> u64,
) -> Layout<'a, T> {
    let mut edges = vec![0u64; stacks.len() + 1];
    for (index, (_, value)) in stacks.iter().enumerate() {
        edges[index + 1] = edges[index].saturating_add(width(value));
    }
    let narrowest = (edges[stacks.len()] / NARROWEST_SHARE).max(1);
    let candidate = |depth: usize, start: usize, end: usize| {
        let width = edges[end] - edges[start];
        (width >= narrowest).then_some((width, Reverse(depth), start, end))
    };

    let mut layout = Layout { nodes: Vec::new(), cut_at: None };
    let mut candidates = BinaryHeap::from_iter(candidate(0, 0, stacks.len()));
    let mut bytes = 0;
    while let Some((width, Reverse(depth), start, end)) = candidates.pop() {
        if bytes > MOST_BYTES {
            layout.cut_at = Some(width);
            break;
        }
        let frame = depth.checked_sub(1).map(|level| stacks[start].0[level]);
        bytes += BYTES_PER_BOX + frame.map_or(0, |frame| frames[frame].name.len());
        layout.nodes.push(Node {
            frame,
            depth,
            x: edges[start],
            width,
            stacks: &stacks[start..end],
            first_stack: start,
        });

        let mut next = start;
        while next < end {
            let callee = stacks[next].0.get(depth);
            let count = stacks[next..end].partition_point(|(stack, _)| stack.get(depth) == callee);
            candidates.extend(callee.and_then(|_| candidate(depth + 1, next, next + count)));
            next += count;
        }
    }
    layout
}
