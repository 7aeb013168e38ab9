//! A function's source, with each line's share.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::source::SourceFile;
use crate::profile::lines::{Shares, SourceLines};
use crate::profile::{Profile, Tally};
use crate::text::printable;

pub struct Annotated<'a> {
    pub name: &'a str,
    /// The source file's path as it was recorded, or empty.
    pub path: &'a str,
    pub lines: SourceLines,
    pub source: Option<SourceFile>,
}

/// `context` is how many lines are shown on each side of one that has samples.
pub fn write(
    profile: &Profile,
    functions: &[Annotated<'_>],
    context: u32,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "# {}\n# {}", profile.meta.title(), profile.subtitle())?;
    let whole = profile.total();
    for function in functions {
        let Annotated { name, path, lines, source } = function;
        let path = source.as_ref().map_or((*path).into(), |source| source.path.to_string_lossy());
        let place =
            if path.is_empty() { String::new() } else { format!(" in {}", printable(&path)) };
        let [own, total] = [lines.whole.own, lines.whole.total].map(|it| it.percent_of(whole));
        writeln!(out, "#\n# {}{place}: {own:.2}% self, {total:.2}% total", printable(name))?;
        writeln!(out, "#  self   total   line")?;
        write_lines(function, whole, context, out)?;
    }
    Ok(())
}

fn write_lines(
    function: &Annotated<'_>,
    whole: Tally,
    context: u32,
    out: &mut dyn Write,
) -> io::Result<()> {
    let text = |number| function.source.as_ref()?.line(number);
    let mut numbers = BTreeSet::from_iter(function.lines.by_number.keys().copied());
    let mut reached = 1;
    for &number in function.lines.by_number.keys().filter(|&&number| number > 0) {
        let around = number.saturating_sub(context).max(reached)..=number.saturating_add(context);
        reached = *around.end();
        numbers.extend(around.take_while(|&number| text(number).is_some()));
    }
    let mut previous = None;
    for number in numbers {
        if previous.replace(number).is_some_and(|it| it > 0 && it + 1 < number)
            && function.source.is_some()
        {
            writeln!(out, "#{:>21}", "...")?;
        }
        let percent = |tally: Tally| format!("{:.2}%", tally.percent_of(whole));
        let shares = function.lines.by_number.get(&number);
        let [own, total] =
            shares.map(|&Shares { own, total }| [own, total].map(percent)).unwrap_or_default();
        let (number, text) = match number {
            0 => ("?".to_owned(), "[no line]"),
            _ => (number.to_string(), text(number).unwrap_or_default()),
        };
        writeln!(out, "{}", format!("{own:>7} {total:>7} {number:>6}  {text}").trim_end())?;
    }
    Ok(())
}
