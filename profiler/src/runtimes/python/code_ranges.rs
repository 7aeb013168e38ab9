//! Tells which code of a program that embeds the interpreter is not the interpreter's.

use std::ops::Range;

use foldhash::HashMap;

use super::is_pythons;
use crate::runtimes::symbols::Function;

/// The `main` of the `python` program only calls `Py_BytesMain`.
const LARGEST_PYTHON_MAIN: u64 = 64;

/// The linker keeps each object file's functions together, and every global function of CPython
/// starts with `Py` or `_Py`. So those cut the code into runs, and a run with any other global
/// function is the program's.
pub fn foreign(functions: &[Function<'_>]) -> Vec<Range<u64>> {
    let runs = || functions.split(|function| is_pythons(function.name));
    let has_entry =
        |run: &[Function<'_>]| run.iter().any(|it| matches!(it.name, b"main" | b"_start"));
    // A program's object files come first, beside its entry point. Libraries come later.
    if !runs().any(|run| has_entry(run) && run.iter().any(is_programs_global)) {
        return Vec::new();
    }
    let is_foreign = |run: &[Function<'_>]| has_entry(run) || run.iter().any(is_programs_global);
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
    let stretches = runs().filter(|run| is_foreign(run)).flat_map(|run| run.split(is_interpreters));
    stretches.filter_map(|it| Some(it.first()?.addresses.start..it.last()?.addresses.end)).collect()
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
