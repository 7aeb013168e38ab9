//! `profiler diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};

use crate::cli::report::DiffArgs;
use crate::input::{self, Selection, Side};
use crate::output::{Format, Outputs, diff};
use crate::profile::Profile;
use crate::profile::compare::{Basis, Comparison, FunctionChange};
use crate::profile::span::Span;
use crate::profile::units::local_times;
use crate::usage::UsageError;

const ROSE_TOO_FAR: u8 = 3;
const FUNCTIONS_NAMED: usize = 5;

pub fn run(args: DiffArgs) -> Result<ExitCode> {
    let mut selection = args.selection.into_selection()?;
    let outputs = Outputs::prepare(args.output.into_request(), "-")?;
    if !outputs.formats().all(|format| diff::FORMATS.contains(&format)) {
        bail!(UsageError(
            "diff writes text (.txt), svg (.svg), html (.html) or folded (.folded)".into()
        ));
    }
    let spans = [args.before_span, args.after_span];
    let [(before, first), (after, second)] = load(args.before, args.after, spans, &mut selection)?;
    let (sides, names) = ([before, after], [first, second]);
    let compare = |sides: [Profile; 2], format: Format| {
        let view = format.frame_view(args.frames);
        let [before, after] = sides.map(|side| side.changed_by(view).unwrap_or(side));
        Comparison::new([(before, &names[0]), (after, &names[1])], args.by, args.per)
    };
    // Folded text can get other frames than the table, the picture and the gate.
    let folded_differs = outputs.formats().any(|format| format == Format::Folded)
        && sides.iter().any(Profile::has_script_frames);
    let for_folded = folded_differs.then(|| compare(sides.clone(), Format::Folded)).transpose()?;
    let comparison = compare(sides, Format::Text)?;

    let written = outputs.write_with(|format, out| {
        let own = for_folded.as_ref().filter(|_| format == Format::Folded);
        diff::write(own.unwrap_or(&comparison), format, args.limit.rows(), out)
    })?;
    written.iter().for_each(|path| log::info!("Wrote {}", path.display()));
    let rose = args.fail_above.is_some_and(|points| share_rose(&comparison, points));
    let slowed = args.fail_slower.is_some_and(|percent| got_slower(&comparison, percent));
    Ok(if rose || slowed { ExitCode::from(ROSE_TOO_FAR) } else { ExitCode::SUCCESS })
}

/// Both sides, each with its name. One path alone has two spans, or else two counts on each line.
fn load(
    mut before: PathBuf,
    after: Option<PathBuf>,
    spans: [Option<Span>; 2],
    selection: &mut Selection,
) -> Result<[(Profile, String); 2]> {
    let is_pair = after.is_none() && spans == [None; 2];
    if after.is_none() && !is_pair && spans.contains(&None) {
        bail!(UsageError(
            "to compare a profile with itself, give both --before and --after".into()
        ));
    }
    let names =
        [&before, after.as_ref().unwrap_or(&before)].map(|it| it.to_string_lossy().into_owned());
    let _copy = if after.is_none() { input::make_rereadable(&mut before)? } else { None };
    let paths = [before.clone(), after.unwrap_or(before)];
    let common_span = selection.span;
    let mut load = |index: usize, side| {
        selection.span = spans[index].unwrap_or(common_span);
        selection.options.side = is_pair.then_some(side);
        let (profile, name) = (input::load(&paths[index..=index], selection)?, &names[index]);
        let profile = profile.into_shown();
        // A gate must not pass because a recording was empty.
        ensure!(profile.total().weight > 0, "{name} has no samples to compare");
        let name = match spans[index].and(profile.meta.start) {
            Some(start) => format!("{name}, {}", local_times(start, start + profile.meta.duration)),
            None => name.clone(),
        };
        Ok((profile, name))
    };
    Ok([load(0, Side::Before)?, load(1, Side::After)?])
}

fn share_rose(comparison: &Comparison, points: f64) -> bool {
    log_risen(
        &comparison.risen_above(Basis::Share, points),
        |FunctionChange { name, total, .. }| {
            let (rise, before, after) = (total.points(), total.before, total.after);
            format!(
                "{name} rose by {rise:.2} points, from {before:.2}% to {after:.2}%; the limit is {points}"
            )
        },
    )
}

fn got_slower(comparison: &Comparison, percent: f64) -> bool {
    let total_grew = comparison.total.rose_above(percent);
    if total_grew {
        log::error!("the total grew by {}; the limit is {percent}%", diff::total(comparison));
    }
    let weight = |part: f64| comparison.both.meta.weight(part / 100.0 * comparison.amounts.before);
    let any_grew = log_risen(
        &comparison.risen_above(Basis::Time, percent),
        |FunctionChange { name, total, .. }| {
            let (rise, before, after) = (total.points(), weight(total.before), weight(total.after));
            format!(
                "{name} grew by {rise:.1}% of the earlier total, from {before} to {after}; the limit is {percent}%"
            )
        },
    );
    total_grew || any_grew
}

/// Names the first few, with those that only pass a change on last. Returns whether there are any.
fn log_risen(risen: &[FunctionChange], describe: impl Fn(&FunctionChange) -> String) -> bool {
    risen.iter().take(FUNCTIONS_NAMED).for_each(|function| log::error!("{}", describe(function)));
    if risen.len() > FUNCTIONS_NAMED {
        log::error!("{} more functions rose past the limit", risen.len() - FUNCTIONS_NAMED);
    }
    !risen.is_empty()
}
