//! All that `-e` and `--call` can take, each as it must be written.

use std::collections::BTreeSet;

use anyhow::Result;

use super::binary::{Binary, Kind};
use super::names::is_fragment;
use super::scope::Scope;
use super::{counters, tracepoints, usdt};
use crate::arch::system_calls;
use crate::symbols::demangle::demangle;

const EVENT: &str = "-e";
const CALL: &str = "--call";

/// A flag and its value.
pub type Choice = (&'static str, String);

/// The counters, tracepoints and system calls.
pub fn of_machine() -> Vec<Choice> {
    let tracepoints = tracepoints::all().inspect_err(|error| log::warn!("{error:#}"));
    let counters = counters::all().into_iter().map(|(name, _)| name);
    let events = counters.chain(tracepoints.unwrap_or_default()).map(|name| (EVENT, name));
    let calls = BTreeSet::from_iter(system_calls::all().map(|(name, _)| name));
    events.chain(calls.into_iter().map(|name| (CALL, format!("sys:{name}")))).collect()
}

/// The USDT probes and the functions of each file that the process maps.
pub fn of_process(pid: u32) -> Result<Vec<Choice>> {
    let scope = Scope::of_process(pid)?;
    Ok(scope.binaries.into_iter().flat_map(|binary| of_binary(&binary)).collect())
}

fn of_binary(binary: &Binary) -> Vec<Choice> {
    let path = binary.code.path().display();
    let probes = BTreeSet::from_iter(usdt::live_notes(binary).into_iter().map(|note| note.name));
    let (mut functions, mut resolvers) = (BTreeSet::new(), BTreeSet::new());
    for function in binary.functions() {
        let name = demangle(&function.symbol);
        let place = format!("{path}:{name}");
        match function.kind {
            Kind::Go => functions.insert((EVENT, format!("uprobe:{place}"))),
            _ if is_fragment(&function.symbol) => continue,
            Kind::Plain => functions.insert((CALL, place)),
            Kind::Resolver => resolvers.insert((CALL, place)),
        };
    }
    let probes = probes.into_iter().map(|name| (EVENT, format!("usdt:{path}:{name}")));
    probes.chain(functions.difference(&resolvers).cloned()).collect()
}
