//! Finds all the code of an evaluation loop, which the compiler may have split.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{BaseAddresses, UnwindSection};

use super::symbols::Function;
use crate::arch::{ELF_MACHINE, jumps::far_jump_targets};
use crate::binaries::Layout;
use crate::binaries::frames::{Bytes, Fde, FdeVisitor, FrameIndex};

/// Real ones have under 100 KiB.
const LARGEST_EVAL_LOOP: u64 = 1 << 20;
const MOST_EVAL_LOOP_PARTS: usize = 8;
/// A tail call enters another function at one place, and chance adds one or two.
const FEWEST_COLD_ENTRIES: usize = 8;

pub struct Code<'a> {
    pub bytes: &'a [u8],
    pub segments: &'a Layout,
    pub machine: u16,
    /// By address.
    pub functions: &'a [Function<'a>],
}

impl<'a> Code<'a> {
    /// The function of that name, then the parts that the compiler moved out of it.
    pub fn parts_of(&self, name: &str) -> Option<Vec<Range<u64>>> {
        let name = name.as_bytes();
        let hot = self.functions.iter().find(|function| function.name == name)?;
        let is_part = |function: &&Function<'_>| {
            function.name.strip_prefix(name).is_some_and(|suffix| suffix.starts_with(b"."))
                && function.addresses != hot.addresses
        };
        let parts = [hot].into_iter().chain(self.functions.iter().filter(is_part));
        let mut parts: Vec<_> =
            parts.take(MOST_EVAL_LOOP_PARTS).map(|part| part.addresses.clone()).collect();
        if parts.len() == 1 && self.machine == ELF_MACHINE {
            parts.extend(self.unnamed_cold_part(&hot.addresses));
        }
        Some(parts)
    }

    /// The machine code of a function.
    pub fn at(&self, function: &Range<u64>) -> Option<&'a [u8]> {
        let code = self.bytes.get(self.segments.bytes_from(function.start, self.bytes.len())?)?;
        code.get(..function.end.checked_sub(function.start)?.min(LARGEST_EVAL_LOOP) as usize)
    }

    /// The addresses of all the file's code.
    pub fn extent(&self) -> Range<u64> {
        let code = || self.segments.segments.iter().filter(|segment| segment.is_code);
        let end = code().map(|segment| segment.address + segment.size).max();
        code().map(|segment| segment.address).min().unwrap_or(0)..end.unwrap_or(0)
    }

    /// The compiler moves a function's unlikely paths far away, and `strip` removes their name.
    /// They keep their own call frame information, and the function jumps to many places in them.
    fn unnamed_cold_part(&self, hot: &Range<u64>) -> Option<Range<u64>> {
        let code = self.at(hot)?;
        let targets = far_jump_targets(code, hot.start).filter(|target| !hot.contains(target));
        let frames = FrameIndex::new(self.bytes, self.segments);
        let mut entries = Entries::default();
        for target in targets.collect::<BTreeSet<_>>() {
            entries.target = target;
            frames.visit(self.bytes, target..target.saturating_add(1), &mut entries);
        }
        let most = entries.counts.into_iter().max_by_key(|(range, count)| (*count, range.start));
        let (cold, count) = most?;
        // Some builds move nearly all of the loop away, and what stays has only a few jumps.
        let is_most_of_it = cold.end - cold.start > hot.end - hot.start;
        (count >= if is_most_of_it { 2 } else { FEWEST_COLD_ENTRIES }).then_some(cold)
    }
}

/// Counts the places at which each function is entered.
#[derive(Default)]
struct Entries {
    target: u64,
    counts: HashMap<Range<u64>, usize>,
}

impl FdeVisitor for Entries {
    fn visit<'a>(&mut self, _: &impl UnwindSection<Bytes<'a>>, _: &BaseAddresses, fde: &Fde<'a>) {
        if fde.contains(self.target) {
            *self.counts.entry(fde.initial_address()..fde.end_address()).or_default() += 1;
        }
    }
}
