//! The table: self %, total %, samples, function and file, hottest first.

use std::io::{self, Write};
use std::time::Duration;

use super::{calls, waits};
use crate::profile::waits::{by_lock, by_place};
use crate::profile::{FlatProfile, Profile, Row, RowKey, Tally, units};

pub const DEFAULT_ROWS: usize = 50;
/// A longer name pushes its own file to the right, rather than everyone's.
const WIDEST_NAME: usize = 60;

/// What the table's rows stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Function,
    File,
    Comm,
    Pid,
    Wait,
    Lock,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub key: Sort,
    /// Rows past this many become one last line.
    pub rows: usize,
}

impl Default for Layout {
    fn default() -> Self {
        Self { key: Sort::default(), rows: DEFAULT_ROWS }
    }
}

pub fn write(profile: &Profile, layout: Layout, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# {}\n# {}", profile.meta.title(), profile.subtitle())?;
    let Layout { key, rows } = layout;
    let call_rows = if rows > DEFAULT_ROWS { rows } else { calls::ROWS };
    for line in calls::lines(&profile.meta, call_rows) {
        writeln!(out, "#{}", &line[1..])?;
    }
    match key {
        Sort::Function => write_shares(profile, RowKey::Function, rows, out),
        Sort::File => write_shares(profile, RowKey::File, rows, out),
        Sort::Comm => write_shares(profile, RowKey::Comm, rows, out),
        Sort::Pid => write_shares(profile, RowKey::Pid, rows, out),
        Sort::Wait => waits::write(&by_place(profile), &waits::PLACES, rows, out),
        Sort::Lock => waits::write(&by_lock(profile), &waits::LOCKS, rows, out),
    }
}

fn write_shares(
    profile: &Profile,
    key: RowKey,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let FlatProfile { mut rows, total } = FlatProfile::new(profile, key);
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
        RowKey::File => ("file", ""),
        RowKey::Comm => ("comm", ""),
        RowKey::Pid => ("comm-pid", ""),
    };
    let names = rows.iter().map(|row| row.name.chars().count());
    let name_width = names.fold(name.len(), usize::max).min(WIDEST_NAME);
    let file_width = rows.iter().map(|row| row.file.chars().count()).fold(file.len(), usize::max);
    let file_width = file_width.min(WIDEST_NAME);
    let count_width = total.count.to_string().len().max("samples".len());
    let mut line = |[own, total, count, name, file, time]: [&str; 6]| {
        let figures = format!("{own:>7} {total:>7} {count:>count_width$}");
        let line = format!("{figures}  {name:name_width$}  {file:file_width$}  {time:>9}");
        writeln!(out, "{}", line.trim_end())
    };

    // A count of waits says nothing about their length.
    let is_wait = profile.meta.measure.is_wait();
    line(["#  self", "total", "samples", name, file, if is_wait { "self time" } else { "" }])?;
    for (row, own) in rows.iter().zip(own_hundredths(&rows, total)) {
        let percent = |hundredths: u64| format!("{}.{:02}%", hundredths / 100, hundredths % 100);
        let through = (row.total.percent_of(total) * 100.0).round() as u64;
        let through = if row.total == row.own { own } else { through.max(own) };
        let time = is_wait.then(|| units::time(Duration::from_nanos(row.own.weight)));
        let (count, time) = (row.own.count.to_string(), time.unwrap_or_default());
        line([&percent(own), &percent(through), &count, &row.name, &row.file, &time])?;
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
