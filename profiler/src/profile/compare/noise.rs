//! Measures a change, and says whether chance explains it.

use serde::Serialize;

use super::{Change, Pair};
use crate::profile::{Profile, Sample};

/// The chance that two profiles of one unchanged program show any change as real, at most.
const FALSE_ALARMS: f64 = 0.05;
/// Waits are measured, not sampled. They count as one sample per this many nanoseconds.
const WAIT_PER_SAMPLE: f64 = 1e6;

/// A likelihood-ratio test (G-test) of two shares or two amounts. It stays sound for rare functions.
///
/// `page/src/sides.js` repeats [`Self::judge`] for the frames that the page merges.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Noise {
    #[serde(skip)]
    totals: Pair,
    sample_sizes: [f64; 2],
    threshold: f64,
    /// When amounts are compared, the later total over the earlier one.
    growth: Option<f64>,
}

impl Noise {
    pub(super) fn of_shares(before: &Profile, after: &Profile, functions: usize) -> Self {
        Self {
            totals: Pair { before: before.total(), after: after.total() },
            sample_sizes: [before, after].map(sample_size),
            // Chance takes G past 2 ln(1/p) less often than p, and each function is one more try.
            threshold: 2.0 * (functions.max(1) as f64 / FALSE_ALARMS).ln(),
            growth: None,
        }
    }

    pub(super) fn of_amounts(self, growth: f64) -> Self {
        Self { growth: Some(growth), ..self }
    }

    pub fn judge(&self, pair: Pair) -> Change {
        let before = pair.before.percent_of(self.totals.before);
        let after = pair.after.percent_of(self.totals.after);
        let [m, n] = self.sample_sizes;
        let term = |seen: f64, expected: f64| {
            if seen > 0.0 && expected > 0.0 { seen / 100.0 * (seen / expected).ln() } else { 0.0 }
        };
        let (after, g) = match self.growth {
            None => {
                let pooled = (m * before + n * after) / (m + n);
                let divergence = |share| term(share, pooled) + term(100.0 - share, 100.0 - pooled);
                (after, 2.0 * (m * divergence(before) + n * divergence(after)))
            }
            // Each side is a Poisson count, of which `m` or `n` make up the earlier total.
            Some(growth) => {
                let (after, n) = (after * growth, n / growth);
                let pooled = (m * before + n * after) / (m + n);
                (after, 2.0 * (m * term(before, pooled) + n * term(after, pooled)))
            }
        };
        Change { before, after, is_noise: g <= self.threshold }
    }
}

/// The number of equal samples that would be as precise as these, whatever their weights (Kish).
fn sample_size(profile: &Profile) -> f64 {
    let total = profile.total().weight as f64;
    if profile.meta.measure.is_wait() {
        return (total / WAIT_PER_SAMPLE.max(profile.meta.period as f64)).max(1.0);
    }
    let square =
        |Sample { tally, .. }: &Sample| (tally.weight as f64).powi(2) / tally.count.max(1) as f64;
    (total * total / profile.samples.iter().map(square).sum::<f64>()).max(1.0)
}
