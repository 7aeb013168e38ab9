//! Takes the current task's stack in stages, innermost first, and gives it an id.

mod copy;
pub mod kernel;
mod memory;
pub mod native;
pub mod script;
mod seen;
pub mod steps;

use aya_ebpf::EbpfContext;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;
use profiler_common::walk::Progress;

pub use copy::Copying;
pub use memory::{Memo, Window};

use crate::cpu::{Guard, Scratch};
use crate::sys::{Context, maps, setting};
use crate::task::{Ids, Task};

/// What a capture needs to know of the trigger that it runs for.
pub trait Source {
    /// The runtimes' programs that are of the same type as this source's.
    fn runtimes() -> &'static ProgramArray;

    fn context(&self) -> Context;

    /// Whether the task was in the kernel, so that it has a kernel stack.
    fn is_in_kernel(&self) -> bool;
}

impl Source for RawTracePointContext {
    #[inline(always)]
    fn runtimes() -> &'static ProgramArray {
        &maps::TRACE_RUNTIMES
    }

    #[inline(always)]
    fn context(&self) -> Context {
        self.as_ptr()
    }

    #[inline(always)]
    fn is_in_kernel(&self) -> bool {
        true
    }
}

/// The id of the current task's stack. By the time it returns, user space has been sent whatever
/// it needs to resolve that id.
#[inline(always)]
pub fn stack_id(source: &impl Source, guard: &mut Guard<'_>, task: Task, ids: Ids) -> StackId {
    take(source, guard, task, source.is_in_kernel() && setting!(kernel_stacks) != 0, Some(ids))
}

/// As [`stack_id`]. Only a waker's kernel frames show whether it is an interrupt, so those are
/// always taken. Its user frames are taken only if it is a `target`.
#[inline(always)]
pub fn waker_stack_id(
    source: &impl Source,
    guard: &mut Guard<'_>,
    task: Task,
    target: Option<Ids>,
) -> StackId {
    take(source, guard, task, true, target)
}

#[inline(always)]
fn take(
    source: &impl Source,
    guard: &mut Guard<'_>,
    task: Task,
    wants_kernel: bool,
    target: Option<Ids>,
) -> StackId {
    let stack = &mut guard.scratch.miss.stack;
    stack.clear();
    if wants_kernel {
        kernel::take(source.context(), stack);
    }
    if let Some(ids) = target
        && native::start(guard.scratch, task, ids)
        && !take_user_frames(source, guard)
    {
        if copy::send_miss(guard.scratch) {
            return guard.scratch.miss.token;
        }
        guard.scratch.miss.stack.truncate(Reason::CopyRingFull);
    }
    announce(guard.scratch)
}

/// Returns false if the walk stopped at something that is not in the cache.
#[inline(always)]
fn take_user_frames(source: &impl Source, guard: &mut Guard<'_>) -> bool {
    let (cache, scratch) = (maps::cache(guard.cpu.shared), &mut *guard.scratch);
    scratch.window.clear();
    scratch.progress = Progress::More as u64;
    let key = scratch.miss.program.key;
    let Some((run, runtime_key)) = cache.program(key) else {
        // A stack copy does not hold script frames, so they are taken even now.
        script::take(source, cache, scratch, None);
        return false;
    };
    scratch.memo.salt = profiler_common::mix(key, run.0);
    script::take(source, cache, scratch, Some(runtime_key)) && native::walk(cache, scratch)
}

#[inline(always)]
pub fn empty_stack_id(guard: &mut Guard<'_>) -> StackId {
    guard.scratch.miss.stack.clear();
    announce(guard.scratch)
}

/// Sends the stack's frames, unless they were sent in this epoch.
#[inline(never)]
fn announce(scratch: &Scratch) -> StackId {
    let (id, epoch) = (scratch.miss.stack.id(), scratch.phase.epoch());
    if !seen::contains(id.0, epoch) {
        let is_filling = maps::unread_stack_bytes() > setting!(stack_ring_bytes) / 4;
        if !maps::send_stack(&scratch.miss.stack, is_filling) {
            return StackId::without_frames(Reason::StackRingFull);
        }
        seen::insert(id.0, epoch);
    }
    id
}
