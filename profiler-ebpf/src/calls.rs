//! Times calls, and holds the samples that fall inside them: see [`profiler_common::call`].
//!
//! A tick may interrupt any of this. So a call is opened by its last write, and is closed by an
//! exchange that only one program can win.

use profiler_common::call::{CallLabel, Caller, Held, HeldKey, MOST_OPEN_CALLS, OpenCall};
use profiler_common::count::{Circumstances, Count, Leaf, State};
use profiler_common::reason::Reason;
use profiler_common::{latency, mix};

use crate::arch::UserRegisters;
use crate::cpu::{Cpu, Guard};
use crate::sys::{self, Repeat, maps, setting};
use crate::task::Task;
use crate::{count, running};

/// More than the map of held samples can ever have.
const MOST_HELD: u32 = 1 << 22;

/// A call that is about to open. Its fields are those of [`OpenCall`].
pub struct Entry {
    pub index: u64,
    pub sp: u64,
    pub started_ns: u64,
}

/// Opens a call, unless it is a recursive one.
#[inline(never)]
pub fn enter(cpu: &Cpu, tid: u32, exec_id: u64, entry: &Entry) {
    let Some(caller) = maps::find_or_add_caller(tid) else {
        return cpu.lose_wait(Reason::CallsFull);
    };
    if running::is_kept_by_call() && caller.open[0].started_ns.get() == 0 {
        caller.run_ns.set(0);
        caller.ticks.set(0);
    }
    for call in &caller.open {
        if call.started_ns.get() == 0 {
            let mut return_address = 0;
            if entry.sp != 0 {
                sys::read_user_into(&mut return_address, entry.sp);
            }
            caller.exec_id.set(exec_id);
            call.index.set(entry.index);
            call.sp.set(entry.sp);
            call.return_address.set(return_address);
            return call.started_ns.set(entry.started_ns);
        }
        if call.index.get() == entry.index {
            return;
        }
    }
}

/// Ends the open call that returns with this stack pointer, which is 0 for a system call.
#[inline(always)]
pub fn leave(cpu: &Cpu, tid: u32, sp: u64) {
    if let Some(caller) = maps::find_caller(tid) {
        end_from(cpu, caller, tid, position(caller, |call| call.sp.get() == sp));
    }
}

/// Ends the current task's calls that have been left without a return, as by an exception. Those
/// at `lowest_sp` and above are still there. Returns whether a call is open after that.
#[inline(always)]
pub fn end_abandoned(cpu: &Cpu, task: Task, tid: u32, lowest_sp: u64) -> bool {
    let Some(caller) = maps::find_caller(tid) else { return false };
    if setting!(has_uprobes) != 0 {
        let has_exec = caller.exec_id.get() != task.exec_id();
        end_from(
            cpu,
            caller,
            tid,
            first_abandoned(caller, if has_exec { u64::MAX } else { lowest_sp }),
        );
    }
    caller.open[0].started_ns.get() != 0
}

/// Whether a sample of the current task is to be taken at all.
#[inline(always)]
pub fn covers(cpu: &Cpu, task: Task, tid: u32) -> bool {
    setting!(times_calls) == 0 || end_abandoned(cpu, task, tid, UserRegisters::of(task).sp())
}

/// The thread is leaving its CPU in the middle of a call.
#[inline(never)]
pub fn add_run_time(cpu: &Cpu, tid: u32, now: u64) {
    if let Some(caller) = maps::find_caller(tid) {
        caller.run_ns.set(run_time(cpu, caller, caller.open[0].started_ns.get(), now));
    }
}

/// The time on a CPU of the current task's outermost call.
#[inline(always)]
fn run_time(cpu: &Cpu, caller: &Caller, started: u64, now: u64) -> u64 {
    let switched_in = cpu.state.timing.run_counted_until_ns.get();
    caller.run_ns.get() + now.saturating_sub(switched_in.max(started))
}

/// The thread is exiting, which ends its calls.
#[inline(always)]
pub fn forget(cpu: &Cpu, tid: u32) {
    if let Some(caller) = maps::find_caller(tid) {
        end_from(cpu, caller, tid, 0);
        maps::remove_caller(tid);
    }
}

#[inline(always)]
fn position(caller: &Caller, is_wanted: impl Fn(&OpenCall) -> bool) -> u64 {
    let mut open = caller.open.iter().take_while(|call| call.started_ns.get() != 0);
    open.position(is_wanted).unwrap_or(MOST_OPEN_CALLS) as u64
}

/// A function's frame is gone once the stack pointer is above it, or something has taken the place
/// of its return address.
#[inline(never)]
fn first_abandoned(caller: &Caller, lowest_sp: u64) -> u64 {
    position(caller, |call| {
        let (sp, mut word) = (call.sp.get(), 0);
        sp != 0
            && (sp < lowest_sp
                || (sys::read_user_into(&mut word, sp) && word != call.return_address.get()))
    })
}

/// Ends the open calls from the one at `first` inwards.
#[inline(always)]
fn end_from(cpu: &Cpu, caller: &Caller, tid: u32, first: u64) {
    // Hiding the value keeps the verifier from checking the rest once for each.
    if sys::read_opaque(&first) < MOST_OPEN_CALLS as u64 {
        end_open_calls(cpu, caller, tid, first);
    }
}

#[inline(never)]
fn end_open_calls(cpu: &Cpu, caller: &Caller, tid: u32, first: u64) {
    let (now, mut length) = (sys::now_ns(), 0);
    for (at, call) in caller.open.iter().enumerate().rev() {
        if at as u64 >= first && call.started_ns.get() != 0 {
            length = close(call, now);
        }
    }
    if first == 0 && length != 0 && caller.last_held.get() | caller.not_held[0].get() != 0 {
        if running::is_kept_by_call() && cpu.is_watched() {
            caller.run_ns.set(run_time(cpu, caller, now - length, now));
        }
        release(cpu, caller, tid, length);
    }
}

/// Returns the call's length, or 0 if another program has just closed it.
#[inline(never)]
fn close(call: &OpenCall, now: u64) -> u64 {
    let started = call.started_ns.exchange(0);
    let Some(histogram) = maps::histogram(call.index.get() as u32).filter(|_| started != 0) else {
        return 0;
    };
    let length = now.saturating_sub(started).max(1);
    let bucket = sys::read_opaque(&latency::bucket(length));
    histogram.buckets.get(bucket).map(|count| count.add(1));
    if length > histogram.longest_ns.get() {
        histogram.longest_ns.set(length);
    }
    histogram.total_ns.add(length);
    length
}

/// Keeps the scratch space's sample until its thread's call ends.
#[inline(never)]
pub fn hold(guard: &mut Guard<'_>) {
    // Only this thread uses its record, so these need no fence, for which the stack has no room.
    let scratch = &mut *guard.scratch;
    let Some(caller) = maps::find_caller(scratch.key.tid) else { return };
    if scratch.count.labels.leaf.state == State::Running as u64 {
        caller.ticks.put(caller.ticks.peek() + 1);
    }
    let hash = mix(scratch.key.stack.0, count::hash(&scratch.count.labels)) | 1;
    let (key, sample) = (HeldKey { tid: scratch.key.tid.into(), hash }, &scratch.count);
    if let Some(Held { count: held, .. }) = maps::find_held(&key) {
        held.count += sample.count;
        held.weight += sample.weight;
        held.longest_ns = held.longest_ns.max(sample.longest_ns);
        return;
    }
    scratch.held = Held { previous: caller.last_held.peek(), key: scratch.key, count: *sample };
    if maps::insert_held(&key, &scratch.held) {
        caller.last_held.put(hash);
    } else {
        caller.not_held[0].add(sample.count);
        caller.not_held[1].add(sample.weight);
    }
}

/// Counts or drops what was held for the current task's outermost call.
#[inline(always)]
fn release(cpu: &Cpu, caller: &Caller, tid: u32, length: u64) {
    let is_wanted = length >= setting!(min_call_ns);
    let (count, weight) = (caller.not_held[0].exchange(0), caller.not_held[1].exchange(0));
    if is_wanted && count != 0 {
        cpu.admit(count);
        cpu.lose(Reason::CallsFull, count, weight);
    }
    let label = CallLabel::new(caller.open[0].index.get(), latency::bucket(length));
    let label = if is_wanted { label } else { CallLabel::default() };
    Release { cpu, caller, tid, label }.repeat(MOST_HELD);
}

struct Release<'a> {
    cpu: &'a Cpu,
    caller: &'a Caller,
    tid: u32,
    /// It is all zeroes if the call was too short to be wanted.
    label: CallLabel,
}

impl Repeat for Release<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let key = HeldKey { tid: self.tid.into(), hash: self.caller.last_held.exchange(0) };
        let Some(held) = maps::find_held(&key) else { return false };
        self.caller.last_held.set(held.previous);
        if self.label != CallLabel::default() {
            self.cpu.admit(held.count.count);
            if let Some(mut guard) = self.cpu.enter() {
                (guard.scratch.key, guard.scratch.count) = (held.key, held.count);
                guard.scratch.count.labels.circumstances.call = self.label;
                if running::is_kept_by_call() {
                    share_run_time(&mut guard.scratch.count, self.caller);
                }
                count::add(&mut guard);
                if running::is_kept_by_call() && self.caller.ticks.get() == 0 {
                    add_unticked(&mut guard, self.caller);
                }
            } else {
                self.cpu.lose(Reason::Nested, held.count.count, held.count.weight);
            }
        }
        maps::remove_held(&key);
        self.caller.last_held.get() != 0
    }
}

/// Ticks can keep missing a thread that runs in bursts between timers. So a call that has run for
/// long shares its true time among those that it got. A brief one's are right only on average.
#[inline(always)]
fn share_run_time(sample: &mut Count, caller: &Caller) {
    let run = caller.run_ns.get();
    if sample.labels.leaf.state == State::Running as u64 && !running::is_brief(run) {
        sample.weight = run.checked_div(caller.ticks.get()).unwrap_or(0) * sample.count;
    }
}

/// A call that got no tick has its running time put where it waited, in the scratch space's stack.
#[inline(always)]
fn add_unticked(guard: &mut Guard<'_>, caller: &Caller) {
    let (sample, run) = (&mut guard.scratch.count, caller.run_ns.exchange(0));
    if !running::is_brief(run) {
        (sample.count, sample.weight, sample.longest_ns) = (0, run, 0);
        let call = sample.labels.circumstances.call;
        sample.labels.leaf = Leaf::default();
        sample.labels.circumstances = Circumstances { call, ..Circumstances::default() };
        count::add(guard);
    }
}
