//! Reads the samples of a saved ledger of the heap.

use anyhow::{Result, bail};

use super::{Labels, Reader};
use crate::pprof::{label, proto};
use crate::profile::{Flow, Sample, Tally, Thread};

impl Reader<'_> {
    /// Another tool may have merged samples, so one can have several flows.
    pub(super) fn add_to_ledger(&mut self, entry: &proto::Sample) -> Result<()> {
        let &[alloc_objects, alloc_space, inuse_objects, inuse_space] = &entry.values[..] else {
            bail!("{} values for 4 types", entry.values.len())
        };
        let number = |key| {
            let has_key = |it: &&proto::Label| self.entries.word(it.key).is_ok_and(|it| it == key);
            entry.labels.iter().find(has_key).map_or(0, |it| it.number)
        };
        let flows = [
            (Flow::Allocated, [alloc_objects, alloc_space]),
            (Flow::Freed, [label::FREED_OBJECTS, label::FREED_SPACE].map(number)),
            (Flow::Held, [inuse_objects, inuse_space]),
        ];
        let Labels { thread, slice, .. } = self.labels(&entry.labels)?;
        let stack = self.stack(&entry.location_ids, thread)?;
        for (flow, figures) in flows {
            let [count, weight] = figures.map(|it| u64::try_from(it).unwrap_or(0));
            if count != 0 || weight != 0 {
                self.known.budget.spend_weight(weight.max(count))?;
                let builder = &mut self.known.builder;
                let thread = Thread { flow: Some(flow), ..builder.thread_at(thread).clone() };
                let (thread, tally) =
                    (builder.thread(thread), Tally { count, weight, longest_ns: 0 });
                builder.add(Sample { stack, thread, slice, tally });
            }
        }
        Ok(())
    }
}
