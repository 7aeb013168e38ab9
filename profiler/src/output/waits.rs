//! The tables of waits and of locks: count, total, mean, longest, and the main waker.

use std::io::{self, Write};
use std::time::Duration;

use thousands::Separable;

use crate::profile::units;
use crate::profile::waits::WaitRow;

/// What differs between the two tables.
pub struct Table {
    name_column: &'static str,
    /// Wakers line up after names no longer than this.
    widest_name: usize,
    if_empty: &'static str,
}

pub const PLACES: Table = Table {
    name_column: "stack",
    widest_name: 0,
    if_empty: "There are no waits; record with --mode off-cpu, wall or lock",
};
pub const LOCKS: Table = Table {
    name_column: "lock",
    widest_name: 40,
    if_empty: "No wait names a lock; record with --mode lock -o profile.pb.gz",
};

/// Rows past `limit` become one last line.
pub fn write(rows: &[WaitRow], table: &Table, limit: usize, out: &mut dyn Write) -> io::Result<()> {
    if rows.is_empty() {
        return writeln!(out, "# {}", table.if_empty);
    }
    let (shown, rest) = rows.split_at(limit.min(rows.len()));
    let rest = (!rest.is_empty()).then(|| WaitRow {
        name: format!("[{} more]", rest.len()),
        tally: rest.iter().map(|row| row.tally).sum(),
        is_idle: false,
        waker: None,
    });
    let width = shown.iter().map(|row| name(row).chars().count()).max().unwrap_or(0);
    writeln!(out, "#{}", &heading(table.name_column)[1..])?;
    (shown.iter().chain(&rest))
        .try_for_each(|row| writeln!(out, "{}", line(row, width.min(table.widest_name))))
}

/// Writes the table of places as comment lines, to stand above another table.
pub fn write_as_comment(rows: &[WaitRow], limit: usize, out: &mut dyn Write) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut table = Vec::new();
    write(rows, &PLACES, limit, &mut table)?;
    for line in String::from_utf8_lossy(&table).lines() {
        writeln!(out, "#{}", line.strip_prefix(['#', ' ']).unwrap_or(line))?;
    }
    writeln!(out, "#")
}

pub fn heading(name_column: &str) -> String {
    columns(["count", "total", "mean", "longest", name_column])
}

/// The name is padded to `name_width`. Figures that the input does not hold are dashes.
pub fn line(row: &WaitRow, name_width: usize) -> String {
    let time =
        |ns: Option<u64>| ns.map_or("-".to_owned(), |ns| units::time(Duration::from_nanos(ns)));
    let tally = row.tally;
    let mean = time(tally.weight.checked_div(tally.count));
    let longest = time(Some(tally.longest_ns).filter(|&ns| ns > 0));
    let text = match &row.waker {
        Some((waker, ended)) => {
            format!("{:name_width$}  {:.0}% {waker}", name(row), ended.percent_of(tally))
        }
        None => name(row),
    };
    columns([
        &tally.count.separate_with_commas(),
        &time(Some(tally.weight)),
        &mean,
        &longest,
        &text,
    ])
}

fn name(row: &WaitRow) -> String {
    if row.is_idle { format!("{} (idle)", row.name) } else { row.name.clone() }
}

fn columns([count, total, mean, longest, text]: [&str; 5]) -> String {
    format!("{count:>10} {total:>9} {mean:>9} {longest:>9}  {text}")
}
