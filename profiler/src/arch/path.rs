//! Guesses which instructions will run next.

use super::{Flow, flow};

const MOST_STEPS: usize = 128;

pub struct Step {
    pub start: u64,
    pub end: u64,
    /// Where it leads, if it is a direct jump.
    pub target: Option<u64>,
    pub is_taken: bool,
}

/// The instructions from `pc` on, until a return. Of conditional jumps, only those of loops are taken.
pub fn likely_path(
    pc: u64,
    mut code_at: impl FnMut(u64) -> Option<[u8; 16]>,
) -> impl Iterator<Item = Step> {
    let mut next = Some(pc);
    let step = move || {
        let start = next.take()?;
        let (flow, end) = flow::of(&code_at(start)?, start);
        let (target, is_taken) = match flow {
            Flow::Next | Flow::Call => (None, false),
            Flow::Jump(target) => (Some(target), true),
            Flow::Branch(target) => (Some(target), target <= start),
            _ => return None,
        };
        next = target.filter(|_| is_taken).or(Some(end));
        Some(Step { start, end, target, is_taken })
    };
    std::iter::from_fn(step).take(MOST_STEPS)
}
