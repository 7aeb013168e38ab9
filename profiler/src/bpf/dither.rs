//! Keeps the clock's ticks from locking to a workload's own period.
//!
//! A loop that repeats in step with the ticks is always caught at the same point. So the period
//! changes now and then: each stretch has a few ticks more or fewer than its share, which sweeps the
//! ticks through any such loop a whole number of times. Stretches come in pairs that cancel.

/// A stretch has at least this many ticks, and lasts at least this long.
const FEWEST_TICKS: u64 = 100;
const SHORTEST_NS: u64 = 250_000_000;
const MOST_EXTRA_TICKS: i64 = 3;

pub struct Dither {
    nominal_ns: u64,
    nominal_ticks: u64,
    extra_ticks: i64,
    is_second_of_pair: bool,
    random: fastrand::Rng,
}

impl Dither {
    pub fn new(nominal_ns: u64, random: fastrand::Rng) -> Self {
        let nominal_ticks = FEWEST_TICKS.max(SHORTEST_NS / nominal_ns.max(1));
        let mut dither =
            Self { nominal_ns, nominal_ticks, extra_ticks: 0, is_second_of_pair: true, random };
        dither.advance();
        dither
    }

    pub fn advance(&mut self) {
        self.is_second_of_pair = !self.is_second_of_pair;
        self.extra_ticks = match self.is_second_of_pair {
            true => -self.extra_ticks,
            false => {
                self.random.i64(1..=MOST_EXTRA_TICKS) * if self.random.bool() { 1 } else { -1 }
            }
        };
    }

    pub fn stretch_ns(&self) -> u64 {
        self.nominal_ns.saturating_mul(self.nominal_ticks)
    }

    pub fn period_ns(&self) -> u64 {
        self.stretch_ns() / self.nominal_ticks.saturating_add_signed(self.extra_ticks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_in_step_with_the_rate_is_sampled_evenly_and_the_rate_holds() {
        for (seed, nominal_ns) in (0..200).zip([10_000_000, 1_003_009, 100_000].into_iter().cycle())
        {
            let mut dither = Dither::new(nominal_ns, fastrand::Rng::with_seed(seed));
            let (mut start, mut ticks, mut early) = (seed * 77_777, 0, 0);
            for _ in 0..4 {
                let times = (1..=dither.stretch_ns() / dither.period_ns())
                    .map(|n| start + n * dither.period_ns());
                for time in times {
                    ticks += 1;
                    early += u64::from(time % nominal_ns < nominal_ns * 3 / 10);
                }
                start += dither.stretch_ns();
                dither.advance();
            }
            assert_eq!(ticks, 4 * dither.nominal_ticks);
            assert!((28..=32).contains(&(100 * early / ticks)), "{early} of {ticks}, seed {seed}");
        }
    }
}
