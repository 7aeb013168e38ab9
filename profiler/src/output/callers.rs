//! The table of a function's callers and callees.

use std::io::{self, Write};

use regex::Regex;

use crate::profile::{CallGraph, FlatProfile, Profile, Relation, Row, RowKey, Tally};

/// A loose pattern can match thousands.
const MOST_FUNCTIONS: usize = 10;

/// Writes one block for each function that matches, with at most `limit` callers and callees each.
pub fn write(
    profile: &Profile,
    pattern: &Regex,
    limit: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let FlatProfile { mut rows, total } = FlatProfile::new(profile, RowKey::Function);
    rows.retain(|row| pattern.is_match(&row.name) || pattern.is_match(&row.full_name()));
    rows.sort_by_key(|row| std::cmp::Reverse(row.total.weight));
    if rows.is_empty() {
        return writeln!(
            out,
            "# No function matches; `--limit 0` without --callers lists them all"
        );
    }
    let most = if limit == usize::MAX { limit } else { MOST_FUNCTIONS };
    let graph = CallGraph::new(profile);
    for function in rows.iter().take(most) {
        writeln!(out, "#\n# of all   of it {:>14}  role      function", "amount")?;
        let mut line = |tally: Tally, role: &str, name: &str| {
            let (of_all, of_it) = (tally.percent_of(total), tally.percent_of(function.total));
            let line = format!(
                "{of_all:7.2}% {of_it:6.2}% {:>14}  {role:8}  {name}",
                profile.meta.amount(tally)
            );
            writeln!(out, "{}", line.trim_end())
        };
        let is_it = |row: &Row| {
            (&row.name, &row.file, row.kind) == (&function.name, &function.file, function.kind)
        };
        for (relation, role) in [(Relation::Callers, "caller"), (Relation::Callees, "callee")] {
            if relation == Relation::Callees {
                line(function.total, "total", &function.full_name())?;
                line(function.own, "self", &function.full_name())?;
            }
            let neighbours = graph.neighbours(is_it, relation);
            let (shown, rest) = neighbours.split_at(limit.min(neighbours.len()));
            shown.iter().try_for_each(|(row, tally)| line(*tally, role, &row.full_name()))?;
            if !rest.is_empty() {
                line(
                    rest.iter().map(|&(_, tally)| tally).sum(),
                    role,
                    &format!("[{} more]", rest.len()),
                )?;
            }
        }
    }
    match rows.len().saturating_sub(most) {
        0 => Ok(()),
        more => {
            writeln!(out, "# {more} more functions match; narrow the pattern, or add --limit 0")
        }
    }
}
