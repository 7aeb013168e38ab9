//! Opens and closes waits in the thread table.

use profiler_common::count::{Name, State};
use profiler_common::stack::StackId;
use profiler_common::wait::{Bucket, LONG_WAIT_NS, THREADS_PER_BUCKET, Thread};
use profiler_common::word::Word;

use crate::cpu::Cpu;
use crate::sys::{maps, read_opaque, setting};
use crate::task::{Ids, Task};
use crate::{count, late};

#[inline(always)]
fn bucket(global_tid: u32) -> Option<&'static Bucket> {
    // Every CPU's idle task has the id 0, which also marks a free slot.
    (global_tid != 0).then_some(())?;
    maps::thread_bucket(global_tid & setting!(thread_bucket_mask))
}

/// The slot that holds `global_tid`, or one past the last.
///
/// It has no branch for each slot: the verifier would check the rest of the program for each.
#[inline(always)]
fn slot_of(bucket: &Bucket, global_tid: u32) -> usize {
    let mut slot = THREADS_PER_BUCKET as u64;
    for (index, held) in bucket.global_tids.iter().enumerate().rev() {
        let matches = (held.get() ^ u64::from(global_tid)).wrapping_sub(1) >> 63;
        slot ^= (slot ^ index as u64) * read_opaque(&matches);
    }
    slot as usize
}

#[inline(always)]
pub fn find(global_tid: u32) -> Option<&'static Thread> {
    let bucket = bucket(global_tid)?;
    bucket.threads.get(slot_of(bucket, global_tid))
}

#[inline(always)]
pub fn find_or_add(global_tid: u32) -> Option<&'static Thread> {
    let bucket = bucket(global_tid)?;
    let mut slot = slot_of(bucket, global_tid);
    if slot >= THREADS_PER_BUCKET {
        claim(bucket, global_tid.into());
        slot = slot_of(bucket, global_tid);
    }
    bucket.threads.get(slot)
}

#[inline(always)]
pub fn has_room_for(global_tid: u32) -> bool {
    bucket(global_tid).is_some_and(|bucket| slot_of(bucket, 0) < THREADS_PER_BUCKET)
}

#[inline(never)]
fn claim(bucket: &Bucket, global_tid: u64) {
    for held in &bucket.global_tids {
        let previous = held.exchange_if(0, global_tid);
        if previous == 0 || previous == global_tid {
            return;
        }
    }
}

#[inline(always)]
pub fn remove(global_tid: u32) {
    let Some(bucket) = bucket(global_tid) else { return };
    let slot = slot_of(bucket, global_tid);
    if let Some((held, thread)) = bucket.global_tids.get(slot).zip(bucket.threads.get(slot)) {
        thread.credited_until.set(0);
        thread.short_waits.set(0);
        thread.run_ns.set(0);
        thread.carried_ns.set(0);
        thread.stolen_ns.set(0);
        thread.uncounted_ns.set(0);
        thread.held_back[1].set(0);
        thread.waker.set(0);
        held.exchange(0);
    }
}

#[inline(always)]
pub fn is_waiting(thread: &Thread) -> bool {
    thread.credited_until.get() != 0
}

#[inline(always)]
pub fn is_in(thread: &Thread, state: State) -> bool {
    is_waiting(thread) && thread.state.get() == state as u64
}

/// Records whose wait is about to open, and where.
#[inline(always)]
pub fn describe(thread: &Thread, task: Task, ids: Ids, stack: StackId) {
    thread.stack.set(stack.0);
    thread.ids.set(ids.0);
    store_name(&thread.process_name, task.leader().name());
    store_name(&thread.thread_name, task.name());
    if setting!(labels_cgroups) != 0 {
        thread.cgroup.set(task.cgroup().id());
    }
}

#[inline(always)]
pub fn store_name(words: &[Word; 2], name: Name) {
    words[0].set(name.0[0]);
    words[1].set(name.0[1]);
}

/// `state` and `object` are as in [`Thread`].
#[inline(always)]
pub fn open(thread: &Thread, state: u64, object: u64, lock_flags: u64, now: u64) {
    thread.state.set(state);
    thread.object.set(object);
    thread.lock_flags.set(lock_flags);
    thread.began_ns.set(now);
    thread.credited_until.set(now);
}

/// Ends the thread's wait, and counts whatever user space has not. `behind` names the holder of
/// the CPU, if that is what it waited for.
#[inline(never)]
pub fn close(cpu: &Cpu, thread: &Thread, now: u64, behind: &Name) {
    let credited_until = thread.credited_until.exchange(0);
    if credited_until == 0 {
        return;
    }
    let mut wait = Ended {
        count: 1,
        weight: now.saturating_sub(credited_until),
        length: now.saturating_sub(thread.began_ns.get()),
        state: thread.state.get(),
        behind: *behind,
    };
    if wait.length < LONG_WAIT_NS {
        thread.short_waits.set(thread.short_waits.get() + 1);
        wait.count = thread.scale.get();
        if wait.count != 1 {
            wait.weight = scaled_weight(thread, wait.weight, wait.count);
        }
    } else {
        thread.short_waits.set(0);
        if thread.stack.get() == late::UNWALKED {
            return late::hold(cpu, thread, &wait);
        }
    }
    if wait.count != 0 && wait.length >= setting!(min_wait_ns) {
        count(cpu, thread, &wait);
    }
}

/// What a sampled wait weighs, when it stands for `scale` of them.
///
/// An estimate alone would drift from the thread's true total, which is known. So each weight leans
/// towards that total, by up to half of itself.
#[inline(always)]
fn scaled_weight(thread: &Thread, elapsed: u64, scale: u64) -> u64 {
    let estimate = elapsed * scale;
    let uncounted = thread.uncounted_ns.get().wrapping_add(elapsed).wrapping_sub(estimate) as i64;
    let most = (estimate / 2) as i64;
    let correction = uncounted.min(most).max(-most);
    thread.uncounted_ns.set(uncounted.wrapping_sub(correction) as u64);
    estimate.wrapping_add_signed(correction)
}

pub struct Ended {
    pub count: u64,
    pub weight: u64,
    pub length: u64,
    /// A [`State`].
    pub state: u64,
    pub behind: Name,
}

/// Counts a wait under the thread's stack.
#[inline(never)]
pub fn count(cpu: &Cpu, thread: &Thread, wait: &Ended) {
    count::admit(cpu, wait.count);
    let Some(mut guard) = cpu.enter() else {
        return count::lose_nested(cpu, wait.count, wait.weight);
    };
    guard.scratch.key = thread.key();
    let sample = &mut guard.scratch.count;
    (sample.count, sample.weight, sample.longest_ns) = (wait.count, wait.weight, wait.length);
    sample.labels = thread.labels();
    sample.labels.leaf.state = wait.state;
    if wait.state == State::Runnable as u64 {
        sample.labels.leaf.detail = wait.behind;
    } else {
        let circumstances = &mut sample.labels.circumstances;
        if setting!(labels_locks) != 0 {
            circumstances.lock = thread.lock();
        }
        if setting!(labels_wakers) != 0 && thread.waker.get() != 0 {
            circumstances.waker = thread.waker.get();
            circumstances.waker_name =
                Name([thread.waker_name[0].get(), thread.waker_name[1].get()]);
        }
    }
    count::add_or_hold(&mut guard);
}
