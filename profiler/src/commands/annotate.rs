//! `profiler annotate`.

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::cli::annotate::AnnotateArgs;
use crate::output::Destination;
use crate::output::annotated::{self, Annotated};
use crate::output::source::SourceFile;
use crate::probes::nearest;
use crate::profile::{Function, Location, Profile, lines};
use crate::text::{printable, printable_path};
use crate::{input, symbols};

pub fn run(args: AnnotateArgs) -> Result<ExitCode> {
    let mut selection = args.selection.into_selection()?;
    (selection.options.lines, selection.keeps_addresses) = (true, true);
    let loaded = input::load(std::slice::from_ref(&args.profile), &selection)?.into_shown();
    let mut profile = loaded.changed_by(args.frames).unwrap_or(loaded);

    let is_wanted = matcher(&profile, &args.function)?;
    let holds_it = |profile: &Profile, location: &Location| {
        location.lines.iter().any(|line| is_wanted(&profile[line.function]))
    };
    let problems = symbols::saved::add_lines(&mut profile, holds_it, &args.debug_dirs.debug_dir);
    let found = lines::of_functions(&profile, &is_wanted);
    if found.values().all(|lines| lines.by_number.keys().all(|&number| number == 0)) {
        let name = printable(&args.function);
        match problems.first() {
            Some(problem) => bail!("{problem}"),
            None => bail!(
                "the profile has no lines for {name}; record with --lines -o profile.pb.gz, which works for all but the kernel's code"
            ),
        }
    }
    problems.iter().for_each(|problem| log::warn!("{problem}"));

    let annotate = |((name, path), lines)| Annotated {
        name,
        path,
        lines,
        source: source(path, &args.source_dir, &profile),
    };
    let mut functions: Vec<_> = found.into_iter().map(annotate).collect();
    functions.sort_by_key(|it| std::cmp::Reverse(it.lines.whole.total.weight));
    Destination::check("-")?
        .write(|out| annotated::write(&profile, &functions, args.context, out))?;
    Ok(ExitCode::SUCCESS)
}

/// Picks the functions called `wanted`, or else those whose names end in it.
fn matcher<'a>(profile: &Profile, wanted: &'a str) -> Result<impl Fn(&Function) -> bool + use<'a>> {
    let is_exact = move |it: &Function| it.name == wanted || it.shown_name(0) == wanted;
    let is_ending = move |it: &Function| {
        it.name.strip_suffix(wanted).is_some_and(|start| start.ends_with([':', '.', '/']))
    };
    let code = || profile.functions.iter().filter(|it| it.kind.is_code());
    let has_exact = code().any(is_exact);
    if !has_exact && !code().any(is_ending) {
        let nearest = nearest(wanted, code().map(|it| it.name.clone())).join(", ");
        let hint = if nearest.is_empty() { nearest } else { format!("; the nearest: {nearest}") };
        bail!(
            "{}; `profiler report --limit 0` lists them all",
            printable(&format!("no function called {wanted} has samples{hint}"))
        );
    }
    Ok(move |it: &Function| if has_exact { is_exact(it) } else { is_ending(it) })
}

/// The shares are worth showing without their source, so a failure is only a warning.
fn source(path: &str, folders: &[std::path::PathBuf], profile: &Profile) -> Option<SourceFile> {
    if path.is_empty() {
        return None;
    }
    let source = SourceFile::find(path, folders)
        .inspect_err(|error| {
            log::warn!("cannot read {}: {error}; give its folder as --source-dir", printable(path))
        })
        .ok()?;
    let end = profile.meta.start.map(|start| start + profile.meta.duration);
    if source.modified.zip(end).is_some_and(|(modified, end)| modified > end) {
        log::warn!(
            "{} is newer than the recording, so its lines may have moved",
            printable_path(&source.path)
        );
    }
    Some(source)
}
