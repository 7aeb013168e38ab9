//! Adds a sample to the count map in use.

use profiler_common::count::{Circumstances, Labels, Leaf, State};
use profiler_common::reason::Reason;

use crate::calls;
use crate::capture::{self, Source};
use crate::cpu::{Cpu, Guard};
use crate::sys::{maps, setting};
use crate::task::{Ids, Task};

/// Admits one sample of the current task, unless it falls outside the timed calls.
#[inline(always)]
pub fn admit_moment(cpu: &Cpu, task: Task, ids: Ids) -> bool {
    admit(cpu, 1);
    calls::covers(cpu, task, ids.tid())
}

/// The samples in a call are admitted only when it ends, and has turned out to be wanted.
#[inline(always)]
pub fn admit(cpu: &Cpu, count: u64) {
    if setting!(times_calls) == 0 {
        cpu.admit(count);
    }
}

/// Counts samples that passed [`admit`], and then found no scratch space.
#[inline(always)]
pub fn lose_nested(cpu: &Cpu, count: u64, weight: u64) {
    if setting!(times_calls) != 0 {
        cpu.admit(count);
    }
    cpu.lose(Reason::Nested, count, weight);
}

/// Adds the scratch space's sample now, or when its call ends.
#[inline(always)]
pub fn add_or_hold(guard: &mut Guard<'_>) {
    if setting!(times_calls) != 0 { calls::hold(guard) } else { add(guard) }
}

#[inline(always)]
pub fn hash(labels: &Labels) -> u64 {
    let has_circumstances =
        setting!(times_calls) | setting!(labels_locks) | setting!(labels_wakers) != 0;
    labels.hash() ^ if has_circumstances { labels.circumstances.hash() } else { 0 }
}

pub struct Moment {
    pub weight: u64,
    /// Time that was taken from the task. It goes under the same stack.
    pub stolen: u64,
    pub may_be_in_call: bool,
}

/// Counts one admitted sample of the current task, under the stack that it has now.
#[inline(always)]
pub fn moment(source: &impl Source, cpu: &Cpu, task: Task, ids: Ids, moment: Moment) {
    let Moment { weight, stolen, may_be_in_call } = moment;
    let Some(mut guard) = cpu.enter() else { return lose_nested(cpu, 1, weight + stolen) };
    let stack = capture::stack_id(source, &mut guard, task, ids);
    let scratch = &mut *guard.scratch;
    (scratch.key.pid, scratch.key.tid, scratch.key.stack) = (ids.pid(), ids.tid(), stack);
    (scratch.count.count, scratch.count.weight, scratch.count.longest_ns) = (1, weight, 0);
    label(task, &mut scratch.count.labels);
    if may_be_in_call {
        add_or_hold(&mut guard)
    } else {
        add(&mut guard)
    };
    if stolen != 0 {
        let sample = &mut guard.scratch.count;
        (sample.count, sample.weight, sample.labels.leaf.state) = (0, stolen, State::Stolen as u64);
        add(&mut guard);
    }
}

#[inline(always)]
fn label(task: Task, labels: &mut Labels) {
    labels.process_name = task.leader().name();
    labels.thread_name = task.name();
    labels.cgroup = if setting!(labels_cgroups) != 0 { task.cgroup().id() } else { 0 };
    (labels.leaf, labels.circumstances) = (Leaf::default(), Circumstances::default());
}

/// Adds the scratch space's count under its key.
#[inline(never)]
pub fn add(guard: &mut Guard<'_>) {
    if !try_add(guard) {
        let sample = &guard.scratch.count;
        guard.cpu.lose(Reason::CountsFull, sample.count, sample.weight);
    }
}

/// Returns false if the count map is full.
#[inline(always)]
pub fn try_add(guard: &mut Guard<'_>) -> bool {
    let scratch = &mut *guard.scratch;
    scratch.key.labels = hash(&scratch.count.labels);
    let (side, key, sample) = (scratch.phase.side(), &scratch.key, &scratch.count);
    let mut totals = maps::find_count(side, key);
    if totals.is_none() {
        if maps::insert_count(side, key, sample) {
            if guard.cpu.shared.control.entries.0[side].add(1) == setting!(early_drain_entries) {
                maps::wake_user_space();
            }
            return true;
        }
        // Another CPU may have just inserted it.
        totals = maps::find_count(side, key);
    }
    let Some([count, weight, longest]) = totals else { return false };
    count.add(sample.count);
    weight.add(sample.weight);
    if setting!(heap_period) != 0 {
        longest.add(sample.longest_ns);
    } else if sample.longest_ns > longest.peek() {
        // Only this thread's waits have this key, and they end one at a time.
        longest.put(sample.longest_ns);
    }
    true
}
