//! Guesses which instructions will run next.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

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
        let instruction =
            Decoder::with_ip(64, &code_at(start)?, start, DecoderOptions::NONE).decode();
        let (end, jump) = (instruction.next_ip(), instruction.near_branch_target());
        let (target, is_taken) = match instruction.flow_control() {
            FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => (None, false),
            FlowControl::UnconditionalBranch => (Some(jump), true),
            FlowControl::ConditionalBranch => (Some(jump), jump <= start),
            _ => return None,
        };
        next = Some(if is_taken { jump } else { end });
        Some(Step { start, end, target, is_taken })
    };
    std::iter::from_fn(step).take(MOST_STEPS)
}
