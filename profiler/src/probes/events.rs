//! Resolves what `-e` takes.

use anyhow::Result;

use super::nearest::{unknown, usage};
use super::scope::Scope;
use super::{EventSource, counters, functions, kprobes, names, tracepoints, usdt};
use crate::config::Targets;

/// Replaces an alias, and refuses a name that can mean nothing on any machine.
pub fn canonical_event(name: &str) -> Result<String> {
    let is_whole = |(kind, rest): (&str, &str)| !kind.is_empty() && !rest.is_empty();
    match counters::find(name) {
        Some((usual, _)) => Ok(usual),
        None if name.split_once(':').is_some_and(is_whole) => Ok(name.to_owned()),
        None => Err(unknown_event(name)),
    }
}

pub fn resolve_event(name: &str, targets: &Targets) -> Result<EventSource> {
    match name.split_once(':') {
        None => counters::find(name).map(|(_, source)| source).ok_or_else(|| unknown_event(name)),
        Some(("uprobe", place)) => {
            let (path, function) = names::split_path(place);
            let scope = Scope::new(path, targets, &format!("uprobe:PATH:{function}"))?;
            let entries = functions::entries(&functions::find(function, &scope)?, function)?;
            Ok(EventSource::Uprobes(entries.into_iter().map(|entry| entry.site).collect()))
        }
        Some(("usdt", place)) => {
            let mut parts = place.rsplitn(3, ':');
            let (Some(probe), Some(provider)) = (parts.next(), parts.next()) else {
                return Err(usage("a USDT probe is written usdt:PATH:PROVIDER:NAME"));
            };
            let scope = Scope::new(parts.next(), targets, "usdt:PATH:PROVIDER:NAME")?;
            usdt::sites(provider, probe, &scope).map(EventSource::Uprobes)
        }
        Some(("kprobe", function)) => kprobes::resolve(function),
        Some(("uretprobe" | "kretprobe", _)) => {
            Err(usage("return probes are not supported; to time a function, use --call"))
        }
        Some((event, _)) if counters::find(event).is_some() => Err(usage(&format!(
            "events take no modifiers; use -e {event}, and --stacks to keep half of each stack"
        ))),
        Some((subsystem, name)) => tracepoints::resolve(subsystem, name),
    }
}

fn unknown_event(name: &str) -> anyhow::Error {
    let counters = counters::all().into_iter().map(|(name, _)| name);
    let known = counters.chain(tracepoints::all().unwrap_or_default());
    unknown(&format!("there is no event {name}"), name, known, "profiler events")
}
