//! Resolves what `--call` takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use super::binary::Kind;
use super::functions::{self, Found, MOST_SITES};
use super::names::split_path;
use super::nearest::unknown;
use super::scope::Scope;
use super::{CallTarget, exits};
use crate::arch::system_calls;
use crate::config::Targets;
use crate::text::printable;

/// Each target comes with the name to show for it. A name that is given twice counts once.
pub fn resolve_calls(names: &[String], targets: &Targets) -> Result<Vec<(String, CallTarget)>> {
    let (mut calls, mut seen) = (Vec::new(), BTreeSet::new());
    for name in names.iter().filter(|name| seen.insert(*name)) {
        let (path, bare) = split_path(name);
        let system_call = system_calls::find(bare).filter(|_| matches!(path, None | Some("sys")));
        let as_target = |(name, number): (&str, _)| (name.into(), CallTarget::SystemCall(number));
        match (path, system_call) {
            (_, Some(call)) => calls.push(as_target(call)),
            (Some("sys"), _) if bare == "all" => calls.extend(system_calls::all().map(as_target)),
            (Some("sys"), _) => return Err(unknown_system_call(bare)),
            _ => {
                let target = function(path, bare, targets)?;
                calls.push((printable(name).into_owned(), target));
            }
        }
    }
    let mut numbers = BTreeSet::new();
    calls.retain(|(_, target)| match target {
        CallTarget::SystemCall(number) => numbers.insert(*number),
        CallTarget::Function { .. } => true,
    });
    Ok(calls)
}

fn unknown_system_call(name: &str) -> anyhow::Error {
    let known = system_calls::all().map(|(name, _)| name.to_owned());
    unknown(&format!("there is no system call {name}"), name, known, "profiler events sys:")
}

fn function(path: Option<&str>, name: &str, targets: &Targets) -> Result<CallTarget> {
    let scope = Scope::new(path, targets, &format!("PATH:{name}"))?;
    let found = functions::find(name, &scope)?;
    let shown = printable(name);
    let (mut returns, mut has_other_exits) = (Vec::new(), false);
    for &Found { binary, function } in &found {
        let path = binary.shown_path();
        ensure!(
            function.kind != Kind::Go,
            "{shown} is a Go function, and calls are timed by thread, but goroutines move between threads; count its calls with -e uprobe:{path}:{shown}, or time a system call"
        );
        let exits = exits::find(binary, function.address).map_err(|flaw| {
            anyhow!(
                "cannot safely probe the returns of {shown} in {path}: {flaw}; time a function that calls it"
            )
        })?;
        has_other_exits |= exits.has_others;
        for instruction in exits.returns.values() {
            returns.push(binary.site(instruction)?);
        }
    }
    returns.sort_by_key(|site| (Arc::as_ptr(&site.file), site.offset));
    returns.dedup_by_key(|site| (Arc::as_ptr(&site.file), site.offset));
    ensure!(
        returns.len() <= MOST_SITES,
        "{shown} returns from {} places, and at most {MOST_SITES} can be probed; time a function that calls it, or one that it calls",
        returns.len()
    );
    let entries = functions::entries(&found, name)?;
    if has_other_exits {
        log::warn!(
            "{shown} can end by jumping to code that cannot be followed; such calls are timed only to within a tick"
        );
    }
    Ok(CallTarget::Function { entries, returns })
}
