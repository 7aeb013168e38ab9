//! Merges the lightest processes and threads of a merged profile by name, so that a day of
//! short-lived ones fits in a page.

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::grid::MOST_SAMPLES;
use super::{ProfileBuilder, Thread};

/// This many processes keep their ids, and as many threads.
const HEAVIEST_KEPT: usize = 200;

/// An id that is dropped once stays dropped, so that every id that is left has all its samples.
#[derive(Default)]
pub struct Crowd {
    processes: HashSet<(u32, Arc<str>)>,
    threads: HashSet<(u32, u32)>,
    /// The number of samples that the last merge left.
    settled: usize,
}

impl Crowd {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty() && self.threads.is_empty()
    }

    /// The thread, without the ids that were dropped.
    pub fn place(&self, thread: &Thread) -> Thread {
        let thread = thread.clone();
        if self.is_empty() {
            thread
        } else if self.processes.contains(&process_key(&thread)) {
            Thread { pid: 0, tid: 0, cgroup: Arc::default(), ..thread }
        } else if self.threads.contains(&thread_key(&thread)) {
            Thread { tid: 0, ..thread }
        } else {
            thread
        }
    }

    /// Drops ids if `builder` is too large. The `latest` threads keep theirs: they may yet grow.
    pub fn fit(&mut self, builder: &mut ProfileBuilder, latest: &[Thread]) {
        if builder.sample_count() <= MOST_SAMPLES.max(self.settled + self.settled / 4) {
            return;
        }
        let weights = builder.thread_weights();
        let known =
            |id: fn(&Thread) -> u32| weights.iter().copied().filter(move |it| id(it.0) != 0);
        let dropped = (self.processes.len(), self.threads.len());
        self.processes.extend(lightest(known(|it| it.pid), latest, process_key));
        self.threads.extend(lightest(known(|it| it.tid), latest, thread_key));
        if dropped != (self.processes.len(), self.threads.len()) {
            builder.move_threads(|thread| self.place(thread));
        }
        self.settled = builder.sample_count();
    }
}

fn process_key(thread: &Thread) -> (u32, Arc<str>) {
    (thread.pid, thread.comm.clone())
}

fn thread_key(thread: &Thread) -> (u32, u32) {
    (thread.pid, thread.tid)
}

/// The keys of all but the heaviest and the `latest`.
fn lightest<'a, K: Hash + Ord>(
    weights: impl Iterator<Item = (&'a Thread, u64)>,
    latest: &[Thread],
    key: fn(&Thread) -> K,
) -> Vec<K> {
    let mut sums = HashMap::<K, u64>::default();
    for (thread, weight) in weights {
        let sum = sums.entry(key(thread)).or_default();
        *sum = sum.saturating_add(weight);
    }
    let mut ranked = Vec::from_iter(sums.into_iter().map(|(key, sum)| (Reverse(sum), key)));
    ranked.sort_unstable();
    let latest = HashSet::from_iter(latest.iter().map(key));
    let light = ranked.into_iter().skip(HEAVIEST_KEPT).map(|(_, key)| key);
    light.filter(|key| !latest.contains(key)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{FrameKind, Merger, Profile, Sample, Slices, Tally};

    const STACKS: u64 = 500;
    const WINDOWS: u32 = 1500;

    /// A new compiler, and a server that has a new thread.
    fn window(index: u32) -> Profile {
        let mut builder = ProfileBuilder::default();
        let slice = builder.slice(Default::default());
        let threads = [("cc", 100 + index, 100 + index), ("server", 7, 9000 + index)].map(
            |(comm, pid, tid)| {
                builder.thread(Thread { pid, tid, comm: comm.into(), ..Thread::default() })
            },
        );
        for name in 0..STACKS {
            let location = builder.bare_location(&name.to_string(), FrameKind::User);
            let (stack, tally) =
                (builder.stack(&[location]), Tally { count: 1, weight: 1, longest_ns: 0 });
            threads.iter().for_each(|&thread| builder.add(Sample { stack, thread, slice, tally }));
        }
        builder.finish(Default::default(), Default::default())
    }

    #[test]
    fn short_lived_processes_merge_by_name_and_no_share_changes() {
        let mut merger = Merger::keeping(Slices::Bounded);
        (0..WINDOWS).for_each(|index| merger.add(window(index), "window").unwrap());
        let merged = merger.finish();
        assert!(merged.samples.len() <= MOST_SAMPLES, "{}", merged.samples.len());

        let weight = |is_wanted: &dyn Fn(&Thread) -> bool| -> u64 {
            let samples = merged.samples.iter().filter(|it| is_wanted(&merged[it.thread]));
            samples.map(|it| it.tally.weight).sum()
        };
        let each = STACKS * u64::from(WINDOWS);
        assert_eq!(weight(&|it| &*it.comm == "cc"), each);
        assert_eq!(weight(&|it| it.pid == 7), each);
        assert_eq!(weight(&|it| it.pid == 100 + WINDOWS - 1), STACKS);
    }
}
