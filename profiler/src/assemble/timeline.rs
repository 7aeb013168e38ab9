//! Samples by time slice. Neighbouring slices merge as a run grows, so their number is bounded.

use std::time::Duration;

use foldhash::HashMap;

use crate::config::Slicing;
use crate::profile::{Sample, Slice, SliceId, StackId, Tally, ThreadId};

type Key = (StackId, ThreadId);
type Tallies = HashMap<Key, Tally>;

/// Time is cut into cells of one length. The stretches whose middles share a cell make one slice.
pub struct Timeline {
    slices: Vec<(Slice, Tallies)>,
    slicing: Slicing,
    cell_length: Duration,
}

impl Timeline {
    pub fn new(slicing: Slicing) -> Self {
        Self { slices: Vec::new(), slicing, cell_length: slicing.first }
    }

    /// Moves the end of the timeline, with the samples of the stretch up to it.
    pub fn add(&mut self, end: Duration, samples: impl IntoIterator<Item = (Key, Tally)>) {
        let start = self.slices.last().map_or(Duration::ZERO, |(last, _)| last.end);
        let stretch = Slice { start, end };
        let length = self.slicing.length_at(stretch.middle());
        if std::mem::replace(&mut self.cell_length, length) != length {
            for (slice, tallies) in std::mem::take(&mut self.slices) {
                self.append(slice, tallies);
            }
        }
        self.append(stretch, samples);
    }

    fn append(&mut self, stretch: Slice, samples: impl IntoIterator<Item = (Key, Tally)>) {
        let cell = |slice: Slice| slice.middle().as_nanos() / self.cell_length.as_nanos();
        if self.slices.last().is_none_or(|&(last, _)| cell(last) != cell(stretch)) {
            self.slices.push((stretch, Tallies::default()));
        }
        let (slice, tallies) = self.slices.last_mut().expect("one was just added");
        slice.end = stretch.end;
        samples.into_iter().for_each(|(key, tally)| *tallies.entry(key).or_default() += tally);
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
    fn a_run_of_any_length_keeps_every_sample_in_128_to_256_even_slices() {
        const STEP: Duration = Duration::from_millis(5);
        let one = Tally { count: 1, weight: 1, longest_ns: 0 };
        for steps in [400, 799, 801, 3333, 200_000] {
            let mut timeline = Timeline::new(Slicing::TIMELINE);
            (1..=steps).for_each(|it| timeline.add(STEP * it, [((StackId(0), ThreadId(0)), one)]));
            let (slices, samples) = timeline.finish();
            assert!((128..=256).contains(&slices.len()), "{steps}: {}", slices.len());
            assert!(slices.windows(2).all(|pair| pair[0].end == pair[1].start));
            for (slice, sample) in slices.iter().zip(&samples) {
                assert_eq!(slice.end - slice.start, STEP * sample.tally.count as u32);
                assert!(sample.tally.count <= u64::from(steps / 128 + 2));
            }
            assert_eq!(slices.last().unwrap().end, STEP * steps);
        }
    }
}
