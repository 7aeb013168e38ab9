//! Tells which of a file's code is the evaluation loop, and which is not the interpreter's at all.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{BaseAddresses, UnwindSection};

use super::is_pythons;
use crate::arch::{ELF_MACHINE, jumps::far_jump_targets};
use crate::binaries::Layout;
use crate::binaries::frames::{Bytes, Fde, FdeVisitor, FrameIndex};
use crate::runtimes::symbols::Function;

const EVAL_LOOP: &[u8] = b"_PyEval_EvalFrameDefault";
/// Real ones have under 100 KiB.
const LARGEST_EVAL_LOOP: u64 = 1 << 20;
const MOST_EVAL_LOOP_PARTS: usize = 8;
/// A tail call enters another function at one place, and chance adds one or two.
const FEWEST_COLD_ENTRIES: usize = 8;
/// The `main` of the `python` program only calls `Py_BytesMain`.
const LARGEST_PYTHON_MAIN: u64 = 64;

pub struct Code<'a> {
    pub bytes: &'a [u8],
    pub segments: &'a Layout,
    pub machine: u16,
    /// By address.
    pub functions: &'a [Function<'a>],
}

impl Code<'_> {
    pub fn eval_loop(&self) -> Option<Vec<Range<u64>>> {
        let hot = self.functions.iter().find(|function| function.name == EVAL_LOOP)?;
        let is_part = |function: &&Function<'_>| {
            function.name.strip_prefix(EVAL_LOOP).is_some_and(|suffix| suffix.starts_with(b"."))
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

    /// The compiler moves a function's unlikely paths far away, and `strip` removes their name.
    /// They keep their own call frame information, and the function jumps to many places in them.
    fn unnamed_cold_part(&self, hot: &Range<u64>) -> Option<Range<u64>> {
        let code = self.bytes.get(self.segments.bytes_from(hot.start, self.bytes.len())?)?;
        let code = code.get(..(hot.end - hot.start).min(LARGEST_EVAL_LOOP) as usize)?;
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

    /// The linker keeps each object file's functions together, and every global function of CPython
    /// starts with `Py` or `_Py`. So those cut the code into runs, and a run with any other global
    /// function is the program's.
    pub fn foreign(&self) -> Vec<Range<u64>> {
        let runs = || self.functions.split(|function| is_pythons(function.name));
        let has_entry =
            |run: &[Function<'_>]| run.iter().any(|it| matches!(it.name, b"main" | b"_start"));
        // A program's object files come first, beside its entry point. Libraries come later.
        if !runs().any(|run| has_entry(run) && run.iter().any(is_programs_global)) {
            return Vec::new();
        }
        let is_foreign =
            |run: &[Function<'_>]| has_entry(run) || run.iter().any(is_programs_global);
        // Such a run can start or end with static functions of the interpreter. They come from
        // source files whose functions are mostly in other runs.
        let mut votes = HashMap::<usize, i64>::default();
        for run in runs() {
            let vote = if is_foreign(run) { 1 } else { -1 };
            for file in run.iter().filter_map(|function| function.source_file) {
                *votes.entry(file).or_default() += vote;
            }
        }
        let is_interpreters = |function: &Function<'_>| {
            function.source_file.is_some_and(|file| votes.get(&file).is_some_and(|&sum| sum < 0))
        };
        let stretches =
            runs().filter(|run| is_foreign(run)).flat_map(|run| run.split(is_interpreters));
        stretches
            .filter_map(|it| Some(it.first()?.addresses.start..it.last()?.addresses.end))
            .collect()
    }
}

/// Leaves out what the C library and the compiler add to every program, `python` included.
fn is_programs_global(function: &Function<'_>) -> bool {
    let size = function.addresses.end - function.addresses.start;
    function.source_file.is_none()
        && match function.name {
            b"main" => size > LARGEST_PYTHON_MAIN,
            // CPython's `_struct` module does not make this one static.
            b"unpackiter_new" => false,
            // These start the mangled names of C++ and Rust.
            [b'_', b'Z' | b'R', ..] => true,
            name => !name.starts_with(b"_"),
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
