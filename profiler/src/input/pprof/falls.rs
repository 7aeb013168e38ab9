//! The negative values in a difference of two profiles, such as Go's `heap?seconds=1`.

use foldhash::HashMap;

use super::wire::Entries;
use crate::profile::{Profile, Sample, StackId, Tally, ThreadId};

#[derive(Default)]
pub struct Falls {
    by_stack: HashMap<(StackId, ThreadId), Tally>,
    /// One bit for each sample type that has a negative value.
    negative_types: u64,
}

impl Falls {
    pub fn note_signs(&mut self, values: &[i64]) {
        for (column, _) in values.iter().enumerate().filter(|&(_, &value)| value < 0) {
            self.negative_types |= 1 << column;
        }
    }

    /// The sample's tally is the size of its fall.
    pub fn add(&mut self, sample: Sample) {
        *self.by_stack.entry((sample.stack, sample.thread)).or_default() += sample.tally;
    }

    /// Leaves what each stack gained. Returns a warning if there was any fall.
    pub fn subtract_from(mut self, profile: &mut Profile, entries: &Entries<'_>) -> Option<String> {
        if self.by_stack.is_empty() {
            return None;
        }
        for Sample { stack, thread, tally, .. } in &mut profile.samples {
            if let Some(fall) = self.by_stack.get_mut(&(*stack, *thread)) {
                let (count, weight) = (tally.count.min(fall.count), tally.weight.min(fall.weight));
                for side in [tally, fall] {
                    (side.count, side.weight) = (side.count - count, side.weight - weight);
                }
            }
        }
        profile.samples.retain(|sample| sample.tally.weight > 0);

        let types = entries.header.sample_types.iter().enumerate();
        let others = types.filter(|(column, _)| self.negative_types & (1 << column) == 0);
        let others: Vec<_> = others.filter_map(|(_, it)| entries.word(it.name).ok()).collect();
        let advice = match others.is_empty() {
            true => "to see both, give the two profiles to `profiler diff`".to_owned(),
            false => format!("--sample-type {} has no negative values", others.join(" or ")),
        };
        let fallen = profile.meta.amount(self.by_stack.into_values().sum());
        Some(format!(
            "it is a difference of two profiles; this shows the stacks that grew, and leaves out those that fell, by {fallen}; {advice}"
        ))
    }
}
