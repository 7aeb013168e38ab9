//! Widens the time slices of a merged profile as it grows, so that a day fits in a page.

use std::time::Duration;

use foldhash::HashMap;

use super::{ProfileBuilder, Slice};

/// A timeline has no room for more bars than this.
const MOST_SLICES: usize = 1024;
/// Past this many samples, each a stack in a thread in a slice, the timeline gives way to memory.
pub(super) const MOST_SAMPLES: usize = 500_000;
/// Memory alone never halves a timeline that has fewer slices than this.
const FEW_SLICES: usize = 48;
const FIRST_WIDTH: Duration = Duration::from_millis(20);

/// Cells of one width, counted from the epoch. A slice goes whole to the cell that has its middle.
#[derive(Default)]
pub struct Grid {
    /// While the width is zero, each slice is its own cell.
    width: Duration,
    /// The time that the slices in each cell cover.
    covered: HashMap<Slice, Slice>,
}

impl Grid {
    pub fn place(&mut self, slice: Slice) -> Slice {
        self.cover(self.cell_of(slice), slice)
    }

    pub fn covered_by(&self, cell: Slice) -> Slice {
        self.covered.get(&cell).copied().unwrap_or(cell)
    }

    /// Doubles the cells of `builder` until it is within the limits.
    pub fn fit(&mut self, builder: &mut ProfileBuilder) {
        loop {
            let (samples, slices) = (builder.sample_count(), self.covered.len());
            // Wider slices save nothing where stacks seldom come again.
            let is_heavy = samples > MOST_SAMPLES.max(2 * builder.stack_count());
            if slices <= MOST_SLICES && !(is_heavy && slices >= FEW_SLICES) {
                return;
            }
            while self.covered.len() > slices * 2 / 3 {
                self.width = self.width.saturating_mul(2).max(FIRST_WIDTH);
                for (cell, covered) in std::mem::take(&mut self.covered) {
                    self.cover(self.cell_of(cell), covered);
                }
            }
            builder.move_slices(|cell| self.cell_of(cell));
        }
    }

    fn cell_of(&self, slice: Slice) -> Slice {
        let (middle, width) = (slice.middle().as_nanos(), self.width.as_nanos());
        let Some(past_start) = middle.checked_rem(width) else { return slice };
        let start = Duration::from_nanos_u128(middle - past_start);
        Slice { start, end: start + self.width }
    }

    fn cover(&mut self, cell: Slice, slice: Slice) -> Slice {
        let covered = self.covered.entry(cell).or_insert(slice);
        *covered = Slice { start: covered.start.min(slice.start), end: covered.end.max(slice.end) };
        cell
    }
}
