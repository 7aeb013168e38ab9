//! What a profile's numbers mean, in figures and in words.

use std::time::{Duration, SystemTime};

use jiff::ZonedDateTime;
use thousands::Separable;

use super::{Measure, Meta, Profile, SampleType, Tally};
use crate::text::printable;

const LONGEST_SUBJECT: usize = 80;
pub const MILLION: u64 = 1_000_000;

impl Measure {
    /// The measure of counts with fractions, which rounding would distort.
    pub fn millionths() -> Self {
        Self::Other { name: "Counts".to_owned(), unit: "millionths".to_owned() }
    }

    pub fn weighs_nanoseconds(&self) -> bool {
        matches!(self, Self::Other { unit, .. } if unit == "nanoseconds")
            || self.is_wait()
            || *self == Self::CpuTime
    }

    /// A printable name, such as `CPU time` or `page-faults`.
    pub fn name(&self) -> String {
        match self {
            Self::CpuTime => "CPU time".to_owned(),
            Self::OffCpuTime => "Off-CPU time".to_owned(),
            Self::WallTime => "Wall time".to_owned(),
            Self::LockTime => "Lock wait time".to_owned(),
            Self::Heap(SampleType::InuseSpace) => "Heap in use".to_owned(),
            Self::Heap(SampleType::InuseObjects) => "Heap objects in use".to_owned(),
            Self::Heap(SampleType::AllocSpace) => "Heap allocated".to_owned(),
            Self::Heap(SampleType::AllocObjects) => "Heap objects allocated".to_owned(),
            Self::Count => "Samples".to_owned(),
            Self::Event(name) | Self::Other { name, .. } => printable(name).into_owned(),
        }
    }
}

impl Meta {
    /// Whether amounts are times. Samples taken at different rates cannot be counted side by side.
    pub fn shows_time(&self) -> bool {
        self.measure.weighs_nanoseconds() && (self.measure != Measure::CpuTime || self.period == 0)
    }

    fn shows_bytes(&self) -> bool {
        matches!(self.measure, Measure::Heap(sample_type) if sample_type.is_bytes())
    }

    /// Another tool's nanoseconds stay as they are.
    fn counts_microseconds(&self) -> bool {
        self.shows_time() && !matches!(self.measure, Measure::Other { .. })
    }

    /// The figure of a folded line, in [`Self::unit`]. Sum tallies first: this rounds.
    pub fn value(&self, tally: Tally) -> u64 {
        match self.measure {
            _ if self.counts_microseconds() => tally.weight.saturating_add(500) / 1000,
            Measure::Other { .. } | Measure::Heap(_) => tally.weight,
            _ => tally.count,
        }
    }

    /// The printable unit of [`Self::value`]: `samples`, `microseconds`, or another tool's.
    pub fn unit(&self) -> String {
        match &self.measure {
            _ if self.counts_microseconds() => "microseconds".to_owned(),
            Measure::Other { unit, .. } if unit != "count" => printable(unit).into_owned(),
            Measure::Other { .. } => self.measure.name(),
            Measure::Heap(it) => if it.is_bytes() { "bytes" } else { "objects" }.to_owned(),
            _ => "samples".to_owned(),
        }
    }

    /// A tally for people, as in `1,204 samples` or `35.2 ms`.
    pub fn amount(&self, tally: Tally) -> String {
        if self.shows_time() {
            return time(Duration::from_nanos(tally.weight));
        }
        match (self.value(tally), self.unit()) {
            (value, _) if self.shows_bytes() => bytes(value),
            (1, unit) if unit == "samples" => "1 sample".to_owned(),
            (value, unit) => format!("{} {unit}", value.separate_with_commas()),
        }
    }

    /// A weight for people, as in `35.2 ms` or `1,204 page-faults`.
    pub fn weight(&self, weight: f64) -> String {
        if self.measure.weighs_nanoseconds() {
            return time(Duration::from_nanos(weight.round() as u64));
        }
        if self.shows_bytes() {
            return bytes(weight.round() as u64);
        }
        let unit = if matches!(self.measure, Measure::Event(_)) {
            self.measure.name()
        } else {
            self.unit()
        };
        let decimals = usize::from(weight < 100.0 && weight.fract() != 0.0);
        format!("{} {unit}", format!("{weight:.decimals$}").separate_with_commas())
    }

    /// A printable title that says what was measured, as in `CPU time: cargo build`.
    pub fn title(&self) -> String {
        let (measure, subject) = (self.measure.name(), printable(&self.subject));
        match subject.char_indices().nth(LONGEST_SUBJECT) {
            _ if subject.is_empty() => measure,
            Some((cut, _)) => format!("{measure}: {}…", &subject[..cut]),
            None => format!("{measure}: {subject}"),
        }
    }
}

impl Profile {
    /// Turns whole counts into millionths, if that is what `other` is in.
    pub(super) fn match_fractions(&mut self, other: &Measure) {
        if self.meta.measure == Measure::Count && *other == Measure::millionths() {
            self.samples
                .iter_mut()
                .for_each(|it| it.tally.weight = it.tally.weight.saturating_mul(MILLION));
            self.meta.measure = other.clone();
        }
    }

    /// The total, the rate and the duration, as in `2,991 samples at 997 Hz over 3.00 s`.
    pub fn subtitle(&self) -> String {
        let (meta, total) = (&self.meta, self.total());
        let rate = match (&meta.measure, meta.period) {
            (Measure::CpuTime, 0) => format!(" in {} samples", total.count.separate_with_commas()),
            (Measure::CpuTime, period @ ..=1_000_000_000) => {
                format!(" at {} Hz", ((1e9 / period as f64).round() as u64).separate_with_commas())
            }
            (Measure::CpuTime, period) => {
                format!(", one per {},", time(Duration::from_nanos(period)))
            }
            (Measure::Event(_), period) => {
                let events =
                    format!(" of {} {}", total.weight.separate_with_commas(), meta.measure.name());
                match period {
                    0 => events,
                    _ => format!("{events} (period {})", period.separate_with_commas()),
                }
            }
            (Measure::OffCpuTime | Measure::LockTime, _) if total.count > 0 => {
                format!(" in {} waits", total.count.separate_with_commas())
            }
            (Measure::Heap(_), period @ 1..) => format!(", sampled every {},", bytes(period)),
            _ => String::new(),
        };
        let span = Some(meta.duration).filter(|span| !span.is_zero());
        let span = span.map(|span| format!(" over {}", time(span))).unwrap_or_default();
        format!("{}{rate}{span}", meta.amount(total))
    }
}

/// Formats a span in the local zone, as in `2030-01-31 06:31:30 to 06:31:35 CET`.
pub fn local_times(start: SystemTime, end: SystemTime) -> String {
    let (Ok(start), Ok(end)) = (ZonedDateTime::try_from(start), ZonedDateTime::try_from(end))
    else {
        return "a time out of range".to_owned();
    };
    let is_brief = end.timestamp().as_second() - start.timestamp().as_second() < 10;
    let clock = if is_brief { "%T%.1f" } else { "%T" };
    let day = if start.date() == end.date() { "" } else { "%F " };
    format!(
        "{} to {}",
        start.strftime(&format!("%F {clock}")),
        end.strftime(&format!("{day}{clock} %Z"))
    )
}

/// Formats a time with three digits or more, as in `850 µs`, `35.2 ms` or `1204 s`.
pub fn time(duration: Duration) -> String {
    let nanos = duration.as_nanos() as f64;
    let (value, unit) = match nanos {
        ..1e3 => return format!("{nanos} ns"),
        ..1e6 => (nanos / 1e3, "µs"),
        ..1e9 => (nanos / 1e6, "ms"),
        _ => (nanos / 1e9, "s"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Formats a size with three digits or more, as in `850 B`, `35.2 MiB` or `1023 KiB`.
pub fn bytes(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let value = bytes as f64 / (1u64 << (10 * power)) as f64;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    let decimals = if value.fract() == 0.0 { 0 } else { decimals };
    format!("{value:.decimals$} {}", ["B", "KiB", "MiB", "GiB", "TiB"][power as usize])
}

/// How much longer one thread takes if, of `elapsed`, it spends `cost` in probes.
pub fn slowdown_percent(cost: Duration, elapsed: Duration) -> u64 {
    // An estimate can exceed the time that there was.
    let own = elapsed.saturating_sub(cost).max(elapsed / 100);
    let cost = elapsed - own;
    (100 * cost.as_nanos() / own.as_nanos().max(1)) as u64
}
