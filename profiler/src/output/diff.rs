//! Writes a comparison: as a table, a differential flame graph, or folded text with two counts.

use std::io::{self, Write};

use super::{Format, folded, svg};
use crate::profile::ShownFrames;
use crate::profile::compare::{Change, Comparison};

pub const FORMATS: [Format; 3] = [Format::Text, Format::Svg, Format::Folded];

/// `format` is one of [`FORMATS`]. The table has at most `rows` rows.
pub fn write(
    comparison: &Comparison,
    format: Format,
    rows: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Svg => svg::differential::write(comparison, out),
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
    writeln!(
        out,
        "# Changes are in percentage points; ~ marks those that sampling noise could explain."
    )?;
    writeln!(out, "#      callees included         self")?;
    writeln!(out, "# change   before    after    change   function")?;
    for function in comparison.functions.iter().take(rows) {
        let Change { before, after, .. } = function.total;
        let (total, own) = (points(function.total), points(function.own));
        writeln!(out, "{total:>9} {before:6.2}%  {after:6.2}%  {own:>9}  {}", function.name)?;
    }
    if let Some(rest @ [_, ..]) = comparison.functions.get(rows..) {
        let real = rest.iter().filter(|it| !(it.own.is_noise && it.total.is_noise)).count();
        writeln!(out, "# {} more, of which {real} changed by more than noise", rest.len())?;
    }
    Ok(())
}

fn points(change: Change) -> String {
    match format!("{:+.2}", change.points()) {
        text if change.is_noise && text[1..] == *"0.00" => "0.00 ".to_owned(),
        text => text + if change.is_noise { "~" } else { " " },
    }
}
