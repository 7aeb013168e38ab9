//! `profiler diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::cli::report::DiffArgs;
use crate::input;
use crate::output::{Outputs, diff};
use crate::profile::compare::Comparison;
use crate::usage::UsageError;

const ROSE_TOO_FAR: u8 = 3;
const FUNCTIONS_NAMED: usize = 5;

pub fn run(args: DiffArgs) -> Result<ExitCode> {
    let selection = args.selection.into_selection()?;
    let outputs = Outputs::prepare(args.output.into_request(), "-")?;
    if !outputs.formats().all(|format| diff::FORMATS.contains(&format)) {
        bail!(UsageError("diff writes text (.txt), svg (.svg) or folded (.folded)".into()));
    }
    let load = |path: &PathBuf| {
        let profile = input::load(std::slice::from_ref(path), &selection)?;
        // A gate must not pass because a recording was empty.
        ensure!(profile.total().weight > 0, "{} has no samples to compare", path.display());
        Ok(profile)
    };
    let comparison = Comparison::new([
        (load(&args.before)?, &args.before.to_string_lossy()),
        (load(&args.after)?, &args.after.to_string_lossy()),
    ])?;

    let rows = args.limit.rows();
    let written = outputs.write_with(|format, out| diff::write(&comparison, format, rows, out))?;
    written.iter().for_each(|path| log::info!("Wrote {}", path.display()));
    Ok(args.fail_above.map_or(ExitCode::SUCCESS, |points| gate(&comparison, points)))
}

fn gate(comparison: &Comparison, points: f64) -> ExitCode {
    let risen: Vec<_> = comparison.risen_above(points).collect();
    for function in risen.iter().take(FUNCTIONS_NAMED) {
        let (name, change) = (&function.name, function.total);
        log::error!(
            "{name} rose by {:.2} points, from {:.2}% to {:.2}%; the limit is {points}",
            change.points(),
            change.before,
            change.after
        );
    }
    if risen.len() > FUNCTIONS_NAMED {
        log::error!("{} more functions rose past the limit", risen.len() - FUNCTIONS_NAMED);
    }
    if risen.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(ROSE_TOO_FAR) }
}
