//! Takes the kernel's half of a stack.

use profiler_common::stack::Stack;

use crate::sys::{self, Context, Repeat};
use crate::task::Task;

/// Puts the current task's kernel frames on an empty stack.
#[inline(always)]
pub fn take(context: Context, stack: &mut Stack) {
    let depth = sys::kernel_stack(context, &mut stack.frames);
    KernelFrames(stack).repeat(depth);
}

/// As [`take`], for the task that an iterator was given.
#[inline(always)]
pub fn take_of(task: Task, stack: &mut Stack) {
    let depth = sys::kernel_stack_of(task, &mut stack.frames);
    KernelFrames(stack).repeat(depth);
}

/// Takes in, one by one, the frames that a helper wrote to the start of a stack.
struct KernelFrames<'a>(&'a mut Stack);

impl Repeat for KernelFrames<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let frame = self.0.frames.get(self.0.depth()).copied();
        frame.is_some_and(|frame| self.0.push(crate::arch::kernel_frame(frame, self.0)))
    }
}
