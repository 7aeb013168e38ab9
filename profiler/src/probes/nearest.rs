//! The error for a name that matches nothing, with the names that come nearest.

use crate::text::printable;
use crate::usage::UsageError;

const MOST_SHOWN: usize = 5;
const LEAST_LIKENESS: f64 = 0.6;
/// Comparing two names takes time in proportion to the product of their lengths.
const LONGEST_COMPARED: usize = 200;

/// `problem` says what was not found, and `listing` is the command that lists what there is.
pub fn unknown(
    problem: &str,
    wanted: &str,
    known: impl IntoIterator<Item = String>,
    listing: &str,
) -> anyhow::Error {
    let nearest = nearest(wanted, known).join(", ");
    let hint = if nearest.is_empty() { nearest } else { format!("; the nearest: {nearest}") };
    usage(&format!("{problem}{hint}; `{listing}` lists them all"))
}

/// An error that makes the exit code 2.
pub fn usage(message: &str) -> anyhow::Error {
    UsageError(printable(message).into_owned()).into()
}

fn nearest(wanted: &str, known: impl IntoIterator<Item = String>) -> Vec<String> {
    let wanted = wanted.to_lowercase();
    let rate = |name: String| (likeness(&wanted, &name.to_lowercase()), name);
    let mut rated: Vec<_> = (known.into_iter())
        .filter(|name| name.len().max(wanted.len()) <= LONGEST_COMPARED)
        .map(rate)
        .filter(|(likeness, _)| *likeness >= LEAST_LIKENESS)
        .collect();
    rated.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    rated.dedup();
    rated.into_iter().take(MOST_SHOWN).map(|(_, name)| name).collect()
}

/// From 0 to 1. People often leave out a namespace or a subsystem, or get only that wrong.
fn likeness(wanted: &str, name: &str) -> f64 {
    fn last_part(name: &str) -> &str {
        name.rsplit([':', '.']).next().unwrap_or(name)
    }
    let of_last = strsim::normalized_damerau_levenshtein(last_part(wanted), last_part(name));
    let is_inside = wanted.len() >= 3 && name.contains(wanted);
    if is_inside {
        (LEAST_LIKENESS + 0.3 * wanted.len() as f64 / name.len() as f64).max(of_last)
    } else if of_last >= LEAST_LIKENESS {
        of_last - 0.05 * (1.0 - strsim::normalized_levenshtein(wanted, name))
    } else {
        0.0
    }
}
