//! What only POWER has to correct, for the other CPUs.

use profiler_common::frame::Frame;
use profiler_common::stack::Stack;

/// The thread pointer, given the task's field for it.
#[inline(always)]
pub fn thread_pointer(field: u64) -> u64 {
    field
}

/// The frame to add to `stack`, for one that the kernel's own walk gave.
#[inline(always)]
pub fn kernel_frame(frame: Frame, _stack: &Stack) -> Frame {
    frame
}
