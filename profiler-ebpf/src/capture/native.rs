//! Walks the current task's native user stack, by the rules in the cache.

use profiler_common::reason::Reason;
use profiler_common::stack::MAX_FRAMES;
use profiler_common::walk::Progress;

use super::memory::{LiveProgram, Remembered};
use crate::arch::UserRegisters;
use crate::cpu::Scratch;
use crate::sys::maps::Cache;
use crate::sys::{Repeat, setting};
use crate::task::{Ids, Task};

/// Each round of a `bpf_loop` is a call, which costs more than a plain step does.
const PLAIN_STEPS_PER_ROUND: u32 = 16;

struct Walk<'a> {
    cache: Cache<'a>,
    scratch: &'a mut Scratch,
}

impl Repeat for Walk<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { miss, memo, window, progress, copying, .. } = &mut *self.scratch;
        let mut remembered = Remembered { memo, window };
        if !miss.stack.awaits_anchor() {
            for _ in 0..PLAIN_STEPS_PER_ROUND {
                if !miss.cursor.advance_if_plain(&mut miss.stack, &mut remembered) {
                    break;
                }
            }
        }
        let mut program = LiveProgram { cache: self.cache, key: &miss.program.key, remembered };
        let sp = miss.cursor.sp();
        let outcome = miss.cursor.advance(&mut miss.stack, &mut program);
        copying.note_step(miss.program.key, sp..miss.cursor.sp());
        *progress = outcome as u64;
        outcome == Progress::More
    }
}

/// Prepares a walk of `task`'s user stack. Returns false if there is none to walk.
#[inline(always)]
pub fn start(scratch: &mut Scratch, task: Task, ids: Ids) -> bool {
    if setting!(user_stacks) == 0 || !task.has_user_stack() {
        return false;
    }
    let miss = &mut scratch.miss;
    UserRegisters::of(task).start_walk(&mut miss.cursor);
    if setting!(has_uprobes) != 0 {
        miss.cursor.pc = task.in_place_of(miss.cursor.pc);
    }
    if setting!(frame_pointers_only) != 0 {
        miss.cursor.stack_base = task.memory().start_stack();
    }
    task.identify(ids, &mut miss.program);
    // Workers that the kernel clones from a process have their registers zeroed.
    miss.cursor.sp() != 0
}

/// Returns false if the walk stopped at something that is not in the cache.
#[inline(always)]
pub fn walk(cache: Cache<'_>, scratch: &mut Scratch) -> bool {
    // A runtime's program may have done it already.
    if scratch.progress == Progress::More as u64 {
        Walk { cache, scratch }.repeat(MAX_FRAMES as u32 + 1);
    }
    // Code that is running is code, whatever the cache says: `mremap` may have moved it.
    scratch.progress != Progress::Miss as u64
        && !scratch.miss.stack.take_back(Reason::UnknownMapping)
}
