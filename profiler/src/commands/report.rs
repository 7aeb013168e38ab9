//! `profiler report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;

use crate::cli::report::ReportArgs;
use crate::output::text::{self, Sort};
use crate::output::{Format, Outputs, html};
use crate::profile::{Profile, Slices};
use crate::usage::UsageError;
use crate::{input, symbols};

/// A whole machine has many binaries with no debug info.
const MOST_PROBLEMS: usize = 3;

pub fn run(args: ReportArgs) -> anyhow::Result<ExitCode> {
    let mut selection = args.selection.into_selection()?;
    let outputs = Outputs::prepare(args.output.into_request(), "-")?;
    if args.embed_source && !outputs.formats().any(|it| it == Format::Html) {
        bail!(UsageError("--embed-source is for the HTML page; add -o page.html".into()));
    }
    let wants_lines = args.lines || args.embed_source || args.sort == Some(Sort::Line);
    selection.options.lines = wants_lines;
    selection.keeps_addresses = wants_lines || outputs.formats().any(|it| it == Format::Pprof);
    selection.slices = outputs.formats().map(Format::slices).max().unwrap_or(Slices::None);

    let mut profile = input::load(&args.files, &selection)?;
    profile.meta.group_by = args.group_by.unwrap_or(profile.meta.group_by);
    if wants_lines {
        add_lines(&mut profile, &args.debug_dirs.debug_dir);
    }

    let sort = args.sort.or(args.lines.then_some(Sort::Line));
    let layout = text::Layout { sort, callers: args.callers.as_ref(), rows: args.limit.rows() };
    let written = outputs.write_with(|format, out| {
        let viewed = profile.view(format.frame_view(args.frames));
        match format {
            Format::Text => text::write(&viewed.shown(), layout, out),
            Format::Html if args.embed_source => {
                html::write_with_source(&viewed, &args.source_dir, out)
            }
            format => format.write(&viewed, out),
        }
    })?;
    written.iter().for_each(|path| log::info!("Wrote {}", path.display()));
    Ok(ExitCode::SUCCESS)
}

fn add_lines(profile: &mut Profile, debug_dirs: &[PathBuf]) {
    let problems = symbols::saved::add_lines(profile, |_, _| true, debug_dirs);
    problems.iter().take(MOST_PROBLEMS).for_each(|problem| log::warn!("{problem}"));
    if problems.len() > MOST_PROBLEMS {
        log::warn!("{} more files give no lines", problems.len() - MOST_PROBLEMS);
    }
    let has_lines = profile.locations.iter().flat_map(|it| &it.lines).any(|it| it.number != 0);
    let lacks_script_lines = (profile.locations.iter().flat_map(|it| &it.lines))
        .filter(|line| profile[line.function].script_file().is_some())
        .map(|line| line.number)
        .max()
        == Some(0);
    if lacks_script_lines || (!has_lines && problems.is_empty() && !profile.samples.is_empty()) {
        log::warn!(
            "some lines cannot be looked up afterwards; record with --lines -o profile.pb.gz"
        );
    }
}
