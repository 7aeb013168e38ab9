//! Finds the instructions by which a call of a function can return.
//!
//! A return probe would rewrite the return address, which breaks exceptions, coroutines and Go.

use std::collections::BTreeMap;
use std::ops::Range;

use super::binary::Binary;
use super::names::owner_of_cold_part;
use super::sweep::{Flaw, Sweep};
use crate::arch::{Flow, Instruction, Probing};

/// The most cold parts and tail calls that are followed from one function.
const MOST_PARTS: usize = 128;
/// Each check runs the function's unwind rules from their start.
const MOST_JUMPS_CHECKED: usize = 512;

#[derive(Default)]
pub struct Exits {
    /// The key is the address.
    pub returns: BTreeMap<u64, Instruction>,
    /// Whether a call can also end in code that was not followed.
    pub has_others: bool,
    /// All the code that was followed.
    pub parts: Vec<Range<u64>>,
}

/// Decodes the function, or the part of one, that holds `address`.
pub fn sweep_around(binary: &Binary, address: u64) -> Result<Sweep, Flaw> {
    let Range { start, end } = binary.range_around(address).ok_or(Flaw::UnknownSize)?;
    let code = binary.code_from(start).and_then(|code| code.get(..(end - start) as usize));
    let sweep = Sweep::new(code.ok_or(Flaw::Undecodable)?, start)?;
    if sweep.is_boundary(address) { Ok(sweep) } else { Err(Flaw::Undecodable) }
}

/// The exits of the function at `address`, of its cold parts, and of all that it tail-calls.
pub fn find(binary: &Binary, address: u64) -> Result<Exits, Flaw> {
    find_through(binary, address, |target| target)
}

/// As [`find`], where `follow` says where a jump to an address really leads.
pub fn find_through(
    binary: &Binary,
    address: u64,
    follow: impl Fn(u64) -> u64,
) -> Result<Exits, Flaw> {
    let plt = binary.plt_ranges();
    let mut cold_parts = BTreeMap::<_, Vec<_>>::new();
    for function in binary.functions() {
        if let Some(owner) = owner_of_cold_part(&function.symbol) {
            cold_parts.entry(owner).or_default().push(function.address);
        }
    }
    let (mut exits, mut parts) = (Exits::default(), vec![sweep_around(binary, address)?]);
    let (mut next, mut tried) = (0, 0);
    while let Some(part) = parts.get(next) {
        next += 1;
        let mut targets = exits.add(binary, part);
        // Only a jump table may lead to a cold part, so those are found by name too.
        let names = binary.functions_before(part.range.start);
        let own = names.iter().filter(|function| function.address == part.range.start);
        targets.extend(own.filter_map(|function| cold_parts.get(&*function.symbol)).flatten());
        for target in targets.into_iter().map(&follow) {
            if let Some(known) = parts.iter().find(|part| part.range.contains(&target)) {
                known.is_boundary(target).then_some(()).ok_or(Flaw::Undecodable)?;
                continue;
            }
            tried += 1;
            let can_follow = tried <= MOST_PARTS && !plt.iter().any(|it| it.contains(&target));
            match can_follow.then(|| sweep_around(binary, target)) {
                Some(Ok(part)) => parts.push(part),
                _ => exits.has_others = true,
            }
        }
    }
    Ok(Exits { parts: parts.into_iter().map(|part| part.range).collect(), ..exits })
}

impl Exits {
    /// Returns the addresses outside `part` that it jumps to.
    fn add(&mut self, binary: &Binary, part: &Sweep) -> Vec<u64> {
        for instruction in &part.instructions {
            match instruction.flow {
                Flow::Return if instruction.probing == Probing::Refused => self.has_others = true,
                Flow::Return => drop(self.returns.insert(instruction.address, *instruction)),
                _ => {}
            }
        }
        // With a frame still on the stack, the jump stays in the function, as a computed goto does.
        let indirect = part.instructions.iter().filter(|it| it.flow == Flow::IndirectJump);
        self.has_others |=
            indirect.take(MOST_JUMPS_CHECKED).any(|it| !binary.has_frame_at(it.address));
        let mut targets: Vec<_> = part.branch_targets().collect();
        // Assembly can run on into the next function.
        let last = part.instructions.last().filter(|last| !last.is_nop);
        if last.is_some_and(|last| last.flow == Flow::Next && !binary.has_frame_at(last.address)) {
            targets.push(part.range.end);
        }
        targets.retain(|target| !part.range.contains(target));
        targets.sort_unstable();
        targets.dedup();
        targets
    }
}
