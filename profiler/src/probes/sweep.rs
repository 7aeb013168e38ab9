//! Decodes a function from end to end, and chooses where to probe its start.
//!
//! A probe overwrites an instruction's first byte. Anywhere else it would corrupt the target, so
//! any sign that the decoder has lost its way refuses the whole function.

use std::ops::Range;

use crate::arch::{Flow, Instruction, Probing, Reference, instructions};

const LARGEST_FUNCTION_BYTES: usize = 4 << 20;
/// The probe for a function's start is on one of this many first instructions.
const LONGEST_START: usize = 16;

/// Why a function has no safe place for a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    UnknownSize,
    TooLarge,
    Undecodable,
    HoldsData,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::UnknownSize => "neither its symbol nor its unwind rules say where it ends",
            Self::TooLarge => "it is too large",
            Self::Undecodable => "its machine code does not decode cleanly",
            Self::HoldsData => "it has data among its instructions",
        })
    }
}

/// All the instructions of a function, or of a part of one. There is at least one.
pub struct Sweep {
    pub range: Range<u64>,
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Copy)]
pub struct Start {
    pub instruction: Instruction,
    pub pushed_bytes: u16,
    /// Whether a loop passes it too, because the loop starts where the function does.
    pub is_in_loop: bool,
}

impl Sweep {
    /// `code` is the whole function, which is loaded at `address`.
    pub fn new(code: &[u8], address: u64) -> Result<Self, Flaw> {
        if code.len() > LARGEST_FUNCTION_BYTES {
            return Err(Flaw::TooLarge);
        }
        let end = address.checked_add(code.len() as u64).ok_or(Flaw::TooLarge)?;
        let instructions = instructions::decode(code, address).collect();
        let sweep = Self { range: address..end, instructions };
        let decoded_end = sweep.instructions.last().map(|it| it.address + u64::from(it.length));
        let is_astray = |target| sweep.range.contains(&target) && !sweep.is_boundary(target);
        if decoded_end != Some(end) || sweep.branch_targets().any(is_astray) {
            Err(Flaw::Undecodable)
        } else if sweep.holds_data() {
            Err(Flaw::HoldsData)
        } else {
            Ok(sweep)
        }
    }

    pub fn branch_targets(&self) -> impl Iterator<Item = u64> {
        self.instructions.iter().filter_map(|instruction| instruction.flow.target())
    }

    /// The instructions from the one that holds `address`.
    fn onwards(&self, address: u64) -> &[Instruction] {
        let after = self.instructions.partition_point(|it| it.address <= address);
        &self.instructions[after.saturating_sub(1)..]
    }

    pub fn is_boundary(&self, address: u64) -> bool {
        self.onwards(address)
            .first()
            .is_some_and(|it| address.wrapping_sub(it.address) <= it.optional_prefix_bytes.into())
    }

    /// Code takes the address of a place inside itself only to jump there, or to read data.
    fn holds_data(&self) -> bool {
        let is_indirect = |it: &Instruction| matches!(it.flow, Flow::Switch | Flow::IndirectJump);
        let can_jump_there = self.instructions.iter().any(is_indirect);
        self.instructions.iter().any(|instruction| match instruction.reference {
            Some(Reference::Data(address)) => self.range.contains(&address),
            Some(Reference::Pointer(address)) if self.range.contains(&address) => {
                let is_running = [self.range.start, instruction.address].contains(&address);
                !(is_running || can_jump_there && self.is_boundary(address))
            }
            _ => false,
        })
    }

    /// The cheapest place that each call which begins at `address` passes once, straight away.
    pub fn start(&self, address: u64, is_usable: impl Fn(&Start) -> bool) -> Option<Start> {
        let ahead = self.onwards(address);
        ahead.first().filter(|first| first.address == address)?;
        let first_label = self.branch_targets().filter(|&target| target >= address).min();
        let (mut places, mut pushed_bytes) = (Vec::new(), 0u16);
        for &instruction in ahead.iter().take(LONGEST_START) {
            let is_in_loop = first_label.is_some_and(|label| label <= instruction.address);
            if instruction.probing != Probing::Refused {
                places.push(Start { instruction, pushed_bytes, is_in_loop });
            }
            let grown = instruction.stack_growth.and_then(|bytes| pushed_bytes.checked_add(bytes));
            let is_label_next =
                first_label == Some(instruction.address + u64::from(instruction.length));
            match grown {
                Some(grown) if instruction.flow == Flow::Next && !is_label_next => {
                    pushed_bytes = grown
                }
                _ => break,
            }
        }
        places.into_iter().filter(is_usable).min_by_key(|place| {
            let Instruction { flow, probing, is_landing_mark, is_nop, .. } = place.instruction;
            // A return has a probe of its own. The kernel's emulation of a call has missed shadow
            // stacks, and its shortcut for a long nop has overwritten the red zone.
            let is_last_resort =
                matches!(flow, Flow::Return | Flow::Call) || is_nop && probing != Probing::Emulated;
            (place.is_in_loop, is_last_resort, probing != Probing::Emulated, is_landing_mark)
        })
    }

    /// A Go function first checks its stack. If that must grow, the function then starts again.
    pub fn after_stack_check(&self) -> u64 {
        let restarts = |target| {
            let mut flows = self.onwards(target).iter().map(|it| it.flow);
            flows.find(|flow| !matches!(flow, Flow::Next | Flow::Call))
                == Some(Flow::Jump(self.range.start))
        };
        let mut start = self.range.start;
        for instruction in self.instructions.iter().take(LONGEST_START) {
            match instruction.flow {
                Flow::Next if instruction.stack_growth == Some(0) => {}
                Flow::Branch(target) if restarts(target) => {
                    start = instruction.address + u64::from(instruction.length);
                }
                _ => break,
            }
        }
        start
    }
}
