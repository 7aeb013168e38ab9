//! Writes a comparison: as a table, a differential flame graph, a page, or folded text with two counts.

use std::io::{self, Write};

use super::{Format, folded, html, svg};
use crate::profile::ShownFrames;
use crate::profile::compare::{Amounts, Basis, Change, Comparison, Per};

pub const FORMATS: [Format; 4] = [Format::Text, Format::Svg, Format::Html, Format::Folded];

/// `format` is one of [`FORMATS`]. The table has at most `rows` rows.
pub fn write(
    comparison: &Comparison,
    format: Format,
    rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Svg => svg::differential::write(comparison, out),
        Format::Html => html::write_comparison(comparison, out),
        Format::Folded => write_folded(comparison, out),
        _ => write_table(comparison, rows, out),
    }
}

fn write_folded(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let (frames, meta) = (ShownFrames::new(&comparison.both), &comparison.both.meta);
    let lines = frames.merged(|sample| comparison.pair(sample)).into_iter().map(|(stack, pair)| {
        (stack, format!("{} {}", meta.value(pair.before), meta.value(pair.after)))
    });
    folded::write_lines(&frames, lines, out)
}

fn write_table(comparison: &Comparison, rows: usize, out: &mut dyn Write) -> io::Result<()> {
    let [before, after] = &comparison.descriptions;
    writeln!(out, "# before: {before}\n# after:  {after}")?;
    writeln!(out, "# total:  {}", total(comparison))?;
    let unit = match comparison.basis {
        Basis::Share => "Changes are in percentage points",
        Basis::Time => "Figures are percentages of the earlier total",
    };
    writeln!(out, "# {unit}; ~ marks those that sampling noise could explain.")?;
    if comparison.basis == Basis::Share && !comparison.total.is_noise {
        writeln!(
            out,
            "# The total changed, so a share can move while its time stays: see --by time."
        )?;
    }
    writeln!(out, "#      callees included         self")?;
    writeln!(out, "# change   before    after    change   function")?;
    let mut is_past_own_changes = false;
    for function in comparison.functions.iter().take(rows) {
        if function.passes_on && !std::mem::replace(&mut is_past_own_changes, true) {
            writeln!(out, "# These only pass on the change of a function that they call:")?;
        }
        let Change { before, after, .. } = function.total;
        let (total, own) = (points(function.total), points(function.own));
        writeln!(out, "{total:>9} {before:6.2}%  {after:6.2}%  {own:>9}  {}", function.name)?;
    }
    if let Some(rest @ [_, ..]) = comparison.functions.get(rows..) {
        let real = rest.iter().filter(|it| it.is_real() && !it.passes_on).count();
        let passing = match rest.iter().filter(|it| it.passes_on).count() {
            0 => String::new(),
            count => format!(", and {count} only pass on a callee's change"),
        };
        writeln!(
            out,
            "# {} more, of which {real} changed by more than noise{passing}",
            rest.len()
        )?;
    }
    Ok(())
}

/// A picture's title, which says what its percentages are of.
pub fn title(comparison: &Comparison) -> String {
    let measure = comparison.both.meta.measure.name();
    match comparison.basis {
        Basis::Share => format!("{measure}: change in share"),
        Basis::Time => format!("{measure}: change, in percent of the earlier total"),
    }
}

/// The percentage that the whole later side makes.
pub fn later_percent(comparison: &Comparison) -> f64 {
    match comparison.basis {
        Basis::Share => 100.0,
        Basis::Time => comparison.total.after,
    }
}

/// How the total changed, as in `+101.3%, from 1.00 s to 2.01 s per run`.
pub fn total(comparison: &Comparison) -> String {
    let Amounts { per, before, after } = comparison.amounts;
    let [before, after] = [before, after].map(|amount| comparison.both.meta.weight(amount));
    let per = if per == Per::Run { "run" } else { "second" };
    let noise = if comparison.total.is_noise { ", within noise" } else { "" };
    format!("{:+.1}%, from {before} to {after} per {per}{noise}", comparison.total.points())
}

fn points(change: Change) -> String {
    match format!("{:+.2}", change.points()) {
        text if change.is_noise && text[1..] == *"0.00" => "0.00 ".to_owned(),
        text => text + if change.is_noise { "~" } else { " " },
    }
}
