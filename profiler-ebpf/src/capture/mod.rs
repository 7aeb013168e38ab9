//! Takes the current task's stack in stages, innermost first, and gives it an id.

mod copy;
pub mod kernel;
mod memory;
pub mod native;

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::reason::Reason;
use profiler_common::stack::StackId;

pub use copy::Copying;
pub use memory::{Memo, Window};

use crate::cpu::{Guard, Scratch};
use crate::sys::{Context, maps, setting};
use crate::task::{Ids, Task};

/// What a capture needs to know of the trigger that it runs for.
pub trait Source {
    fn context(&self) -> Context;

    /// Whether the task was in the kernel, so that it has a kernel stack.
    fn is_in_kernel(&self) -> bool;
}

impl Source for RawTracePointContext {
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
    let stack = &mut guard.scratch.miss.stack;
    stack.clear();
    if source.is_in_kernel() && setting!(kernel_stacks) != 0 {
        kernel::take(source.context(), stack);
    }
    if native::start(guard.scratch, task, ids) && !native::walk(guard) {
        if copy::send_miss(guard.scratch) {
            return guard.scratch.miss.token;
        }
        guard.scratch.miss.stack.truncate(Reason::CopyRingFull);
    }
    announce(guard.scratch)
}

#[inline(always)]
pub fn empty_stack_id(guard: &mut Guard<'_>) -> StackId {
    guard.scratch.miss.stack.clear();
    announce(guard.scratch)
}

/// Sends the stack's frames, unless they were sent in this epoch. The seen set is direct-mapped:
/// a collision costs only a second send.
#[inline(never)]
fn announce(scratch: &Scratch) -> StackId {
    let id = scratch.miss.stack.id();
    let stamped = id.0.wrapping_add(scratch.phase.epoch());
    let Some(seen) = maps::seen(id.0 as u32 & setting!(seen_mask)) else { return id };
    if seen.get() != stamped {
        let is_filling = maps::unread_stack_bytes() > setting!(stack_ring_bytes) / 4;
        if !maps::send_stack(&scratch.miss.stack, is_filling) {
            return StackId::without_frames(Reason::StackRingFull);
        }
        seen.set(stamped);
    }
    id
}
