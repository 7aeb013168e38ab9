//! Parsers for flag values.

use std::path::PathBuf;
use std::time::Duration;

use crate::profile::SlowerThan;

const LONGEST_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const MAX_CPUS: u32 = 8192;

/// Parses `30`, `0.5`, `500ms` or `2m`: a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.strip_suffix('s').unwrap_or(text).parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST_DURATION)
        .ok_or_else(|| "expected a time above zero, such as 30, 0.5, 500ms or 2m".to_owned())
}

/// As [`duration`], for flags where a bare number would be a guess.
pub fn duration_with_unit(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        return Err(format!("needs a unit, as in {text}us, {text}ms or {text}s"));
    }
    duration(text)
}

/// As [`duration`], for the time between two cuts of a recording.
pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|&interval| interval >= SHORTEST_INTERVAL)
        .ok_or_else(|| format!("expected at least {SHORTEST_INTERVAL:?}"))
}

/// Parses a length such as `10ms`, or a percentile such as `p99` or `p99.9`.
pub fn slower_than(text: &str) -> Result<SlowerThan, String> {
    let expected = || "expected a time such as 10ms, or a percentile such as p99 or p99.9".into();
    match text.strip_prefix(['p', 'P']) {
        Some(percent) => (percent.parse().ok().filter(|it| (0.0..=100.0).contains(it)))
            .map(SlowerThan::Percentile)
            .ok_or_else(expected),
        None if text.parse::<f64>().is_ok_and(|number| number > 0.0) => {
            duration_with_unit(text).map(SlowerThan::Length)
        }
        None => duration(text).map(SlowerThan::Length).map_err(|_| expected()),
    }
}

/// Parses bytes, as in `4096`, `64K`, `16MB` or `1.5GiB`. Every multiple is a power of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        "t" | "tb" | "tib" => Some(40),
        _ => None,
    };
    (number.trim().parse::<f64>().ok().zip(shift))
        .map(|(number, shift)| (number * (1u64 << shift) as f64) as u64)
        .filter(|&bytes| bytes > 0)
        .ok_or_else(|| "expected a size above zero, such as 64K, 16M or 1G".to_owned())
}

pub fn folder(text: &str) -> Result<PathBuf, String> {
    Some(PathBuf::from(text))
        .filter(|path| path.is_dir())
        .ok_or_else(|| "expected a folder that exists".to_owned())
}

/// CPU numbers, in the kernel's list format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CpuList(pub Vec<u32>);

/// Parses a list such as `0,2-3`.
pub fn cpu_list(text: &str) -> Result<CpuList, String> {
    let mut cpus = Vec::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
            (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => cpus.extend(first..=last),
            _ => return Err("expected CPU numbers, such as 0,2-3".to_owned()),
        }
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(CpuList(cpus))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, millis) in [("30", 30_000), ("0.5", 500), ("500ms", 500), ("2m", 120_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        assert_eq!(duration("0.2500000001s"), Ok(Duration::from_millis(250)));
        for text in ["0", "-1", "nan", "inf", "1e300", "soon", ""] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert_eq!(duration_with_unit("5"), Err("needs a unit, as in 5us, 5ms or 5s".to_owned()));
    }

    #[test]
    fn sizes() {
        for (text, bytes) in [
            ("4096", 4096),
            ("64K", 65_536),
            ("1.5 MiB", 3 << 19),
            ("16mb", 16 << 20),
            (".5G", 1 << 29),
        ] {
            assert_eq!(size(text), Ok(bytes));
        }
        for text in ["0", "-4K", "K", "4 parsecs", ""] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn cpu_lists() {
        assert_eq!(cpu_list("3,0,2-3"), Ok(CpuList(vec![0, 2, 3])));
        for text in ["", "3-1", "0-4000000000", "one"] {
            assert!(cpu_list(text).is_err(), "{text}");
        }
    }
}
