//! `profiler report`.

use std::process::ExitCode;

use crate::cli::report::ReportArgs;
use crate::input;
use crate::output::{Format, Outputs, text};

pub fn run(args: ReportArgs) -> anyhow::Result<ExitCode> {
    let mut selection = args.selection.into_selection()?;
    let outputs = Outputs::prepare(args.output.into_request(), "-")?;
    selection.options.lines = args.lines;
    selection.keeps_slices = outputs.needs_threads();

    let mut profile = input::load(&args.files, &selection)?;
    profile.meta.group_by = args.group_by.unwrap_or(profile.meta.group_by);

    let layout = text::Layout { key: args.sort, rows: args.limit.rows() };
    let written = outputs.write_with(|format, out| match format {
        Format::Text => text::write(&profile, layout, out),
        format => format.write(&profile, out),
    })?;
    written.iter().for_each(|path| log::info!("Wrote {}", path.display()));
    Ok(ExitCode::SUCCESS)
}
