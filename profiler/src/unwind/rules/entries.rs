//! Rules for the first instructions of functions that have none, such as musl's. Probes go there,
//! and so their hits have a caller.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};
use profiler_common::arch::Rule;

use super::Elf;
use crate::arch::{Flow, instructions};
use crate::binaries::elf;

const LONGEST_ENTRY: usize = 16;

/// In order. A local symbol may be the cold part of a function, which is entered with a frame.
pub fn find(bytes: &[u8]) -> Vec<u64> {
    let Some(elf) = elf::parse(bytes) else { return Vec::new() };
    let mut functions: Vec<_> = (elf.dynamic_symbols().chain(elf.symbols()))
        .filter(|it| it.kind() == SymbolKind::Text && it.is_global() && it.size() > 0)
        .map(|it| it.address())
        .collect();
    functions.sort_unstable();
    functions.dedup();
    functions
}

/// For the `functions` that start `within`. Until a function has grown its stack it has saved no
/// register, and so has changed none of its caller's.
pub fn rules(
    elf: Elf<'_>,
    functions: &[u64],
    within: Range<u64>,
) -> impl Iterator<Item = (Range<u64>, Rule)> {
    let [first, last] =
        [within.start, within.end].map(|it| functions.partition_point(|&at| at < it));
    functions[first..last].iter().filter_map(move |&start| {
        let mut entry = instructions::decode(elf.code_at(start), start).take(LONGEST_ENTRY);
        let last = entry.find(|it| it.flow != Flow::Next || it.stack_growth != Some(0))?;
        Some((start..last.address.saturating_add(1).min(within.end), Rule::frameless(0)))
    })
}
