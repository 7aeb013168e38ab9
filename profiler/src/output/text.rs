//! The table: self %, total %, samples, function and file, hottest first.

use std::io::{self, Write};

use regex::Regex;

use super::{callers, calls, waits};
use crate::profile::waits::{by_lock, by_place};
use crate::profile::{FlatProfile, Measure, Meta, Profile, Row, RowKey, Tally};

pub const DEFAULT_ROWS: usize = 50;
/// The waits that stand above the functions of a waiting mode.
const LEADING_WAITS: usize = 10;
/// A longer name pushes its own file to the right, rather than everyone's.
const WIDEST_NAME: usize = 60;

/// What the table's rows stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Function,
    Total,
    Line,
    File,
    Comm,
    Pid,
    Thread,
    Wait,
    Lock,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// With none, the table is of functions, and a waiting mode's main waits stand above it.
    pub sort: Option<Sort>,
    /// The callers and callees of the functions that match take the table's place.
    pub callers: Option<&'a Regex>,
    /// Rows past this many become one last line.
    pub rows: usize,
}

impl Default for Layout<'_> {
    fn default() -> Self {
        Self { sort: None, callers: None, rows: DEFAULT_ROWS }
    }
}

pub fn write(profile: &Profile, layout: Layout<'_>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# {}\n# {}", profile.meta.title(), profile.subtitle())?;
    let Layout { sort, callers, rows } = layout;
    let call_rows = if rows > DEFAULT_ROWS { rows } else { calls::ROWS };
    for line in calls::lines(&profile.meta, call_rows) {
        writeln!(out, "#{}", &line[1..])?;
    }
    if let Some(pattern) = callers {
        return callers::write(profile, pattern, rows, out);
    }
    if sort.is_none() && profile.meta.measure.is_wait() {
        waits::write_as_comment(&by_place(profile), rows.min(LEADING_WAITS), out)?;
    }
    let key = match sort.unwrap_or(Sort::Function) {
        Sort::Function | Sort::Total => RowKey::Function,
        Sort::Line => RowKey::Line,
        Sort::File => RowKey::File,
        Sort::Comm => RowKey::Comm,
        Sort::Pid => RowKey::Pid,
        Sort::Thread => RowKey::Thread,
        Sort::Wait => return waits::write(&by_place(profile), &waits::PLACES, rows, out),
        Sort::Lock => return waits::write(&by_lock(profile), &waits::LOCKS, rows, out),
    };
    let mut table = FlatProfile::new(profile, key);
    if sort == Some(Sort::Total) {
        table.rows.sort_by_key(|row| std::cmp::Reverse(row.total.weight));
    }
    write_shares(table, key, &profile.meta, rows, out)
}

fn write_shares(
    FlatProfile { mut rows, total }: FlatProfile,
    key: RowKey,
    meta: &Meta,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    if let Some(rest) = rows.get(limit..).and_then(remainder) {
        rows.truncate(limit);
        rows.push(rest);
    }

    let (name, file) = match key {
        RowKey::Function if rows.iter().any(|row| !row.file.is_empty()) => ("function", "file"),
        RowKey::Function => ("function", ""),
        RowKey::Line => ("function", "line"),
        RowKey::Thread => ("thread-tid", "comm-pid"),
        RowKey::File => ("file", ""),
        RowKey::Comm => ("comm", ""),
        RowKey::Pid => ("comm-pid", ""),
    };
    let names = rows.iter().map(|row| row.name.chars().count());
    let name_width = names.fold(name.len(), usize::max).min(WIDEST_NAME);
    let file_width = rows.iter().map(|row| row.file.chars().count()).fold(file.len(), usize::max);
    let file_width = file_width.min(WIDEST_NAME);
    let count_width = total.count.to_string().len().max("samples".len());
    let mut line = |[own, total, count, name, file, own_time, time]: [&str; 7]| {
        let figures = format!("{own:>7} {total:>7} {count:>count_width$}");
        let line =
            format!("{figures}  {name:name_width$}  {file:file_width$}  {own_time:>9} {time:>10}");
        writeln!(out, "{}", line.trim_end())
    };

    // A count of waits says nothing about their length.
    let [own_time, time] = match meta.measure {
        Measure::Heap(it) if it.is_bytes() => ["self size", "total size"],
        Measure::Heap(_) => ["objects", "in total"],
        _ if meta.shows_time() => ["self time", "total time"],
        _ => [""; 2],
    };
    line(["#  self", "total", "samples", name, file, own_time, time])?;
    for (row, own) in rows.iter().zip(own_hundredths(&rows, total)) {
        let percent = |hundredths: u64| format!("{}.{:02}%", hundredths / 100, hundredths % 100);
        let through = (row.total.percent_of(total) * 100.0).round() as u64;
        let through = if row.total == row.own { own } else { through.max(own) };
        let [own_time, time] = [row.own, row.total].map(|tally| match meta.measure {
            Measure::Heap(it) if !it.is_bytes() => tally.weight.to_string(),
            _ if meta.measure.is_heap() || meta.shows_time() => meta.amount(tally),
            _ => String::new(),
        });
        let count = row.own.count.to_string();
        line([&percent(own), &percent(through), &count, &row.name, &row.file, &own_time, &time])?;
    }
    Ok(())
}

/// One row for the self time of all of `rest`.
fn remainder(rest: &[Row]) -> Option<Row> {
    let own = rest.iter().map(|row| row.own).sum();
    let name = format!("[{} more]", rest.len());
    Some(Row { name, file: String::new(), kind: rest.first()?.kind, own, total: own })
}

/// Self shares in hundredths of a percent. The largest remainders round up, so that they add up
/// to exactly 100%.
fn own_hundredths(rows: &[Row], total: Tally) -> Vec<u64> {
    let total = u128::from(total.weight.max(1));
    let scaled = |row: &Row| u128::from(row.own.weight) * 10_000;
    let mut shares: Vec<_> = rows.iter().map(|row| (scaled(row) / total) as u64).collect();
    let mut inexact: Vec<_> = (0..rows.len()).filter(|&i| scaled(&rows[i]) % total != 0).collect();
    inexact.sort_by_key(|&index| std::cmp::Reverse(scaled(&rows[index]) % total));
    let missing = 10_000u64.saturating_sub(shares.iter().sum());
    inexact.into_iter().take(missing as usize).for_each(|index| shares[index] += 1);
    shares
}
