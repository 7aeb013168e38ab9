//! How long the calls took: as a table, in words, and for `--stats`.

use std::time::Duration;

use serde::Serialize;
use thousands::Separable;

use crate::profile::{CallStats, Meta, bucket_start_ns, shortened, units};
use crate::text::printable;

/// `sys:all` meets a hundred calls or more.
pub const ROWS: usize = 10;
const PERCENTILES: [f64; 3] = [50.0, 90.0, 99.0];
const HISTOGRAM_COLUMNS: usize = 36;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// One entry of `calls` in `--stats`. The lengths are 0 if no call finished.
#[derive(Serialize)]
pub struct Figures {
    count: u64,
    total_us: f64,
    p50_us: f64,
    p90_us: f64,
    p99_us: f64,
    max_us: f64,
    running: u64,
}

impl From<&CallStats> for Figures {
    fn from(stats: &CallStats) -> Self {
        let micros = |ns: u64| ns as f64 / 1000.0;
        let [p50_us, p90_us, p99_us] =
            PERCENTILES.map(|percent| micros(stats.percentile_ns(percent).unwrap_or(0)));
        let (total_us, max_us) = (micros(stats.total_ns), micros(stats.max_ns));
        Self {
            count: stats.count(),
            total_us,
            p50_us,
            p90_us,
            p99_us,
            max_us,
            running: stats.running,
        }
    }
}

/// The table of the `limit` calls that took the most time. Each line starts with two spaces.
pub fn lines(meta: &Meta, limit: usize) -> Vec<String> {
    let calls = meta.calls_by_time();
    if calls.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![columns(["calls", "p50", "p90", "p99", "longest", "total", "call"])];
    let (shown, rest) = calls.split_at(limit.min(calls.len()));
    let rest = (!rest.is_empty())
        .then(|| CallStats::together(&format!("[{} more]", rest.len()), rest.iter().copied()));
    for stats in shown.iter().copied().chain(&rest) {
        let [p50, p90, p99, longest] = lengths(stats).unwrap_or_else(|| ["-"; 4].map(Into::into));
        let (count, total) = (stats.count().separate_with_commas(), time(stats.total_ns));
        let name = shortened(&printable(&stats.name));
        lines.push(columns([&count, &p50, &p90, &p99, &longest, &total, &name]));
        let details = histogram(stats).into_iter().chain(running(stats));
        lines.extend(details.map(|detail| format!("{:14}{detail}", "")));
    }
    lines.extend(meta.slower_than.as_deref().map(|threshold| {
        format!(
            "  These figures cover all calls; the stacks, those slower than {}",
            printable(threshold)
        )
    }));
    lines
}

/// The same figures on one line.
pub fn in_words(stats: &CallStats) -> String {
    let count = stats.count();
    let plural = if count == 1 { "" } else { "s" };
    let mut parts = vec![format!("{} call{plural}", count.separate_with_commas())];
    let named = ["p50", "p90", "p99", "longest"].iter().zip(lengths(stats).into_iter().flatten());
    parts.extend(named.map(|(name, length)| format!("{name} {length}")));
    parts.extend(running(stats));
    parts.join(" · ")
}

fn columns([count, p50, p90, p99, longest, total, name]: [&str; 7]) -> String {
    format!("  {count:>10} {p50:>9} {p90:>9} {p99:>9} {longest:>9} {total:>9}  {name}")
}

fn time(ns: u64) -> String {
    units::time(Duration::from_nanos(ns))
}

/// The percentiles and the longest call, if any call finished.
fn lengths(stats: &CallStats) -> Option<[String; 4]> {
    let [p50, p90, p99] = PERCENTILES.map(|percent| stats.percentile_ns(percent));
    Some([p50?, p90?, p99?, stats.max_ns].map(time))
}

fn running(stats: &CallStats) -> Option<String> {
    let (count, so_far) = (stats.running.separate_with_commas(), time(stats.longest_running_ns));
    match stats.running {
        0 => None,
        1 => Some(format!("1 still running, for {so_far}")),
        _ => Some(format!("{count} still running, the longest for {so_far}")),
    }
}

/// Bars between the shortest and the longest length. Both axes are logarithmic, so that one slow
/// call shows beside a million fast ones.
fn histogram(stats: &CallStats) -> Option<String> {
    let (&first, &last) = (stats.buckets.keys().next()?, stats.buckets.keys().next_back()?);
    let span = usize::from(last - first) + 1;
    let width = span.min(HISTOGRAM_COLUMNS);
    let mut counts = vec![0.0; width];
    for (&bucket, &count) in &stats.buckets {
        counts[usize::from(bucket - first) * width / span] += count as f64;
    }
    let most = counts.iter().copied().fold(2.0, f64::max);
    let bar = |&count: &f64| match count {
        ..1.0 => '·',
        _ => BARS[(count.log(most) * (BARS.len() - 1) as f64).round() as usize],
    };
    let bars: String = counts.iter().map(bar).collect();
    (span > 1).then(|| format!("{} {bars} {}", time(bucket_start_ns(first)), time(stats.max_ns)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::bucket_of;

    #[test]
    fn the_table_is_bounded_and_loses_no_call() {
        let mut meta = Meta::default();
        meta.add_calls((1..=300).map(|n| CallStats {
            name: format!("call{n}"),
            buckets: [(bucket_of(1000), 1_000_000), (bucket_of(n * 10_000), 1)].into(),
            total_ns: n,
            max_ns: n * 10_000,
            running: u64::from(n == 1),
            longest_running_ns: 0,
        }));
        let lines = lines(&meta, 2);
        assert_eq!(lines.len(), 8, "{lines:#?}");
        assert!(lines[1].ends_with("call300") && lines[3].ends_with("call299"));
        assert_eq!(lines[2].trim(), format!("992 ns █{}▁ 3.00 ms", "·".repeat(34)));
        assert!(lines[5].contains("298,000,298") && lines[5].ends_with("[298 more]"));
        assert!(lines[7].contains("1 still running"));
    }
}
