//! Finds the functions that a name stands for, and where their calls begin.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::Entry;
use super::binary::{Binary, Function, Kind};
use super::exits::sweep_around;
use super::names::{Pattern, is_fragment, without_generics};
use super::nearest::{unknown, usage};
use super::scope::Scope;
use super::sweep::Start;
use crate::arch::{Probing, Reference};
use crate::symbols::demangle::demangle;
use crate::symbols::inlined::{self, FunctionName};
use crate::symbols::search::DebugFileSearch;
use crate::text::printable;

/// The most entries, and the most returns, that one name can have.
pub const MOST_SITES: usize = 64;

#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub binary: &'a Binary,
    pub function: &'a Function,
}

/// Each overload, instance and clone, once. There is at least one.
pub fn find<'a>(name: &str, scope: &'a Scope) -> Result<Vec<Found<'a>>> {
    if name.trim().is_empty() {
        return Err(usage("the function's name is empty"));
    }
    let pattern = Pattern::new(name);
    let (mut found, mut has_fragment) = (Vec::<Found<'_>>::new(), false);
    for binary in &scope.binaries {
        let mut last_address = None;
        for function in binary.functions().iter().filter(|it| pattern.matches(&it.symbol)) {
            if function.kind != Kind::Go && is_fragment(&function.symbol) {
                has_fragment = true;
            } else if last_address.replace(function.address) != Some(function.address) {
                found.push(Found { binary, function });
            }
        }
    }
    if let Some(resolver) = found.iter().find(|it| it.function.kind == Kind::Resolver) {
        return Err(refuse_resolver(name, *resolver));
    }
    if found.is_empty() {
        return Err(not_found(name, scope, has_fragment));
    }
    ensure!(
        found.len() <= MOST_SITES,
        "{} stands for {} functions, and at most {MOST_SITES} can be probed; add its file, template arguments or parameters",
        printable(name),
        found.len()
    );
    Ok(found)
}

pub fn entries(found: &[Found<'_>], name: &str) -> Result<Vec<Entry>> {
    let (name, mut entries, mut has_loop) = (printable(name), Vec::new(), false);
    for &Found { binary, function } in found {
        let start = start(binary, function, |_| true).with_context(|| {
            format!(
                "{name} in {} starts with instructions that the kernel cannot probe; choose a function that calls it",
                binary.shown_path()
            )
        })?;
        has_loop |= start.is_in_loop;
        let site = binary.site(&start.instruction)?;
        entries.push(Entry { site, pushed_bytes: start.pushed_bytes });
    }
    if has_loop {
        log::warn!("{name} starts with a loop, so each round of it can count as a call");
    }
    Ok(entries)
}

pub fn start(
    binary: &Binary,
    function: &Function,
    is_usable: impl Fn(&Start) -> bool,
) -> Option<Start> {
    match sweep_around(binary, function.address) {
        Ok(sweep) if function.kind == Kind::Go => sweep.start(sweep.after_stack_check(), is_usable),
        Ok(sweep) => sweep.start(function.address, is_usable),
        // Whatever follows, a function starts with an instruction.
        Err(_) => (binary.instruction_at(function.address))
            .filter(|first| first.probing != Probing::Refused)
            .map(|instruction| Start { instruction, pushed_bytes: 0, is_in_loop: false }),
    }
}

fn not_found(name: &str, scope: &Scope, has_fragment: bool) -> anyhow::Error {
    let plain = without_generics(name.split('(').next().unwrap_or(name));
    let functions = scope.binaries.iter().flat_map(Binary::functions);
    let known: Vec<_> = (functions.filter(|function| !is_fragment(&function.symbol)))
        .map(|function| without_generics(&demangle(&function.symbol)))
        .collect();
    if !known.contains(&plain) && (has_fragment || is_inlined(&plain, scope)) {
        return usage(&format!(
            "{name} exists only inlined into its callers, so it has no calls to probe; choose a caller, or build it with the attribute noinline"
        ));
    }
    let mut problem = format!("there is no function {name} in {}", scope.description);
    if let Some(program) = scope.binaries.first().filter(|binary| binary.is_stripped()) {
        let path = program.shown_path();
        problem += &format!(" ({path} is stripped; install its debug symbols, or add --debug-dir)");
    }
    unknown(&problem, &plain, known, &scope.listing)
}

fn is_inlined(name: &str, scope: &Scope) -> bool {
    // DWARF has no namespace in the name of a function that only its own file can call.
    let [whole, last] = [name, name.rsplit("::").next().unwrap_or(name)].map(Pattern::new);
    let is_wanted = |found: &FunctionName| {
        if found.is_qualified { &whole } else { &last }.matches_demangled(&found.text)
    };
    let files = scope.binaries.iter().map(|binary| &*binary.code);
    let mut search = DebugFileSearch::new(&scope.debug_dirs, Arc::default());
    inlined::is_in_any(files, &mut search, &is_wanted)
}

fn refuse_resolver(name: &str, Found { binary, function }: Found<'_>) -> anyhow::Error {
    let resolver = sweep_around(binary, function.address).map(|sweep| sweep.instructions);
    let mut choices: Vec<_> = (resolver.iter().flatten())
        .filter_map(|instruction| {
            let Reference::Pointer(address) = instruction.reference? else { return None };
            let choice = binary.functions_before(address).first()?;
            (choice.address == address).then(|| demangle(&choice.symbol))
        })
        .take(MOST_SITES)
        .collect();
    choices.sort_unstable();
    choices.dedup();
    let fix = match &choices[..] {
        [] => "install the file's debug symbols, and name the one that a profile shows".to_owned(),
        _ => format!("name the one that a profile shows: {}", choices.join(", ")),
    };
    let message = format!(
        "{name} in {} is an ifunc, which picks an implementation to suit the CPU; {fix}",
        binary.shown_path()
    );
    anyhow!("{}", printable(&message))
}
