//! Samples by time slice. Neighbouring slices merge as a run grows, so their number is bounded.

use std::time::Duration;

use foldhash::HashMap;

use crate::profile::{Sample, Slice, SliceId, StackId, Tally, ThreadId};

const MAX_SLICES: usize = 256;

type Tallies = HashMap<(StackId, ThreadId), Tally>;

pub struct Timeline {
    slices: Vec<(Slice, Tallies)>,
    /// The last slice takes more drains while it is shorter than this.
    shortest: Duration,
}

impl Timeline {
    pub fn new(shortest: Duration) -> Self {
        Self { slices: Vec::new(), shortest }
    }

    /// Moves the end of the timeline, and gives the tallies for the time up to it.
    pub fn extend_to(&mut self, end: Duration) -> &mut Tallies {
        if self.slices.last().is_none_or(|(last, _)| last.end - last.start >= self.shortest) {
            if self.slices.len() == MAX_SLICES {
                self.halve();
            }
            let start = self.slices.last().map_or(Duration::ZERO, |(last, _)| last.end);
            self.slices.push((Slice { start, end }, Tallies::default()));
        }
        let (slice, tallies) = self.slices.last_mut().expect("one was just added");
        slice.end = end;
        tallies
    }

    fn halve(&mut self) {
        let mut old = std::mem::take(&mut self.slices).into_iter();
        while let Some((mut slice, mut tallies)) = old.next() {
            if let Some((next, more)) = old.next() {
                slice.end = next.end;
                more.into_iter().for_each(|(key, tally)| *tallies.entry(key).or_default() += tally);
            }
            self.slices.push((slice, tallies));
        }
        // A little under the mean, since a drain may come early.
        let mean = self
            .slices
            .last()
            .map_or(Duration::ZERO, |(last, _)| last.end / self.slices.len() as u32);
        self.shortest = mean.mul_f64(0.9);
    }

    pub fn finish(self) -> (Vec<Slice>, Vec<Sample>) {
        let mut samples =
            Vec::with_capacity(self.slices.iter().map(|(_, tallies)| tallies.len()).sum());
        let slices = self.slices.into_iter().zip(0..).map(|((slice, tallies), index)| {
            let first = samples.len();
            samples.extend(tallies.into_iter().map(|((stack, thread), tally)| Sample {
                stack,
                thread,
                slice: SliceId(index),
                tally,
            }));
            samples[first..].sort_unstable_by_key(|sample| (sample.thread, sample.stack));
            slice
        });
        (slices.collect(), samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_every_sample_in_few_even_slices() {
        let mut timeline = Timeline::new(Duration::from_millis(500));
        let one = Tally { count: 1, weight: 1, longest_ns: 0 };
        for second in 1..=10_000 {
            *timeline
                .extend_to(Duration::from_secs(second))
                .entry((StackId(0), ThreadId(0)))
                .or_default() += one;
        }
        let (slices, samples) = timeline.finish();
        assert!((MAX_SLICES / 2..=MAX_SLICES).contains(&slices.len()));
        assert!(slices.windows(2).all(|pair| pair[0].end == pair[1].start));
        for (slice, sample) in slices.iter().zip(&samples) {
            assert_eq!((slice.end - slice.start).as_secs(), sample.tally.count);
            assert!(sample.tally.count <= 80);
        }
        assert_eq!(slices.last().unwrap().end.as_secs(), 10_000);
    }
}
