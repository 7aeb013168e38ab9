//! What became of every sample.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FrameKind, Profile, SampleType, StackId, Tally};

/// The keys of `--stats`. `samples` is always `whole + truncated + lost`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Accounting {
    /// Ticks or waits that passed the filter.
    pub samples: u64,
    pub whole: u64,
    pub truncated: u64,
    pub lost: u64,
    /// An estimate of the ticks that the kernel skipped. They are not among `samples`.
    pub missed: u64,
    /// Samples that needed no stack copy.
    pub counted_in_kernel: u64,
    /// How often the kernel paused the event to keep its rate down.
    pub throttled: u64,
    /// Samples that `--hide-idle` or `--slower-than` dropped. They are not among `samples`.
    pub filtered: u64,
    /// Truncated and lost samples, by reason.
    pub reasons: BTreeMap<String, u64>,
}

impl Accounting {
    /// `part` as a percentage of the samples.
    pub fn percent(&self, part: u64) -> f64 {
        100.0 * part as f64 / self.samples.max(1) as f64
    }

    /// The same percentage as text, which never rounds to all or to none.
    pub fn share(&self, part: u64) -> String {
        match self.percent(part) {
            _ if part == 0 => "0%".to_owned(),
            _ if part == self.samples => "100%".to_owned(),
            ..0.1 => "<0.1%".to_owned(),
            percent @ ..100.0 => format!("{:.1}%", percent.min(99.9)),
            percent => format!("{percent:.0}%"),
        }
    }
}

impl std::ops::AddAssign<&Self> for Accounting {
    fn add_assign(&mut self, other: &Self) {
        let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
        add(&mut self.samples, other.samples);
        add(&mut self.whole, other.whole);
        add(&mut self.truncated, other.truncated);
        add(&mut self.lost, other.lost);
        add(&mut self.missed, other.missed);
        add(&mut self.counted_in_kernel, other.counted_in_kernel);
        add(&mut self.throttled, other.throttled);
        add(&mut self.filtered, other.filtered);
        for (reason, &count) in &other.reasons {
            add(self.reasons.entry(reason.clone()).or_default(), count);
        }
    }
}

impl Profile {
    /// Derives the accounting from the stacks' markers, for samples that came without one or were
    /// filtered. What only the kernel knew, such as `missed`, becomes 0.
    pub fn recount(&mut self) {
        let allocated = self.ledger_type().map(|_| self.showing(SampleType::AllocSpace));
        self.accounting = allocated.as_ref().unwrap_or(self).account_by(|tally| tally.count);
    }

    /// The accounting that shares are taken from. Waits differ in length a millionfold, so for them
    /// its figures are microseconds.
    pub fn outcomes(&self) -> Accounting {
        if self.meta.measure.is_wait() { self.weights() } else { self.accounting.clone() }
    }

    /// The accounting again, in the unit of the profile's folded counts.
    pub fn weights(&self) -> Accounting {
        self.account_by(|tally| self.meta.value(tally))
    }

    fn account_by(&self, value: impl Fn(Tally) -> u64) -> Accounting {
        let mut by_mark = BTreeMap::<_, Tally>::new();
        for (stack, tally) in (0..).zip(self.tallies_by_stack()) {
            let mark = (self.functions_of(StackId(stack)))
                .filter(|function| function.kind == FrameKind::Marker)
                .find_map(|marker| marker.name.strip_suffix(']')?.split_once(": "));
            *by_mark.entry(mark).or_default() += tally;
        }
        let mut sum = Accounting::default();
        for (mark, tally) in by_mark {
            let samples = value(tally);
            let mut part = Accounting { samples, ..Accounting::default() };
            match mark {
                Some(("[lost", _)) => part.lost = samples,
                Some(_) => part.truncated = samples,
                None => part.whole = samples,
            }
            let reason = mark.filter(|_| samples > 0).map(|(_, reason)| reason.to_owned());
            part.reasons.extend(reason.map(|reason| (reason, samples)));
            sum += &part;
        }
        sum
    }
}
