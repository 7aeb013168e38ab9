//! `profiler events`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use regex::RegexBuilder;

use crate::cli::events::EventsArgs;
use crate::output::Destination;
use crate::probes::listing;
use crate::text::printable;

pub fn run(args: EventsArgs) -> Result<ExitCode> {
    let pattern = args.pattern.unwrap_or_default();
    let parts = Vec::from_iter(pattern.split('*').map(regex::escape));
    let wanted = RegexBuilder::new(&parts.join(".*")).case_insensitive(true).build()?;

    let mut choices = listing::of_machine();
    choices.extend(args.pid.map(listing::of_process).transpose()?.unwrap_or_default());
    choices.retain(|(_, name)| wanted.is_match(name));
    ensure!(
        !choices.is_empty(),
        "nothing matches {}; try a shorter pattern{}",
        printable(&pattern),
        if args.pid.is_none() { ", or add --pid for a process's functions and probes" } else { "" }
    );
    Destination::check("-")?.write(|stdout| {
        choices.iter().try_for_each(|(flag, name)| {
            // Only a NUL cannot be quoted, and that is not printable.
            writeln!(stdout, "{flag} {}", shlex::try_quote(&printable(name)).unwrap_or_default())
        })
    })?;
    Ok(ExitCode::SUCCESS)
}
