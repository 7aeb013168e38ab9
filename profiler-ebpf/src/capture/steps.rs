//! Walks the whole user stack of a task whose runtime keeps its frames there.

use core::marker::PhantomData;

use profiler_common::cache::Mapped;
use profiler_common::frame::Frame;
use profiler_common::reason::Reason;
use profiler_common::runtimes::Heap;
use profiler_common::runtimes::steps::{self, MOST_STEPS, Site, Steps, Target};
use profiler_common::walk::{Code, Located, Memory, Progress};

use super::memory::{LiveProgram, Remembered};
use super::seen;
use crate::cpu::{self, Scratch};
use crate::sys::maps::Cache;
use crate::sys::{self, Repeat, maps, setting};

/// The body of such a runtime's programs. It leaves the outcome in the scratch space.
#[inline(always)]
pub fn walk<S: Steps>() {
    let (Some(scratch), Some(shared)) = (cpu::held_scratch(), maps::shared()) else { return };
    // Without the program's mappings, user space does the whole walk.
    if maps::cache(shared).program(scratch.miss.program.key).is_none() {
        return;
    }
    scratch.script.wants_lines = setting!(script_lines).into();
    sys::current_task().describe_memory(&mut scratch.miss.program);
    scratch.script.site.program = scratch.miss.program;
    S::start(&mut scratch.script);
    scratch.miss.stack.end_scripts();
    Walk::<S> { cache: maps::cache(shared), scratch, runtime: PhantomData }.repeat(MOST_STEPS);
    if scratch.progress == Progress::More as u64 {
        scratch.miss.stack.truncate(Reason::CorruptStack);
        scratch.progress = Progress::Done as u64;
    }
}

struct Walk<'a, S> {
    cache: Cache<'a>,
    scratch: &'a mut Scratch,
    runtime: PhantomData<S>,
}

impl<S: Steps> Repeat for Walk<'_, S> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { miss, memo, window, script, phase, progress, .. } = &mut *self.scratch;
        let remembered = Remembered { memo, window };
        let program = LiveProgram { cache: self.cache, key: &miss.program.key, remembered };
        let mut thread = Current { program, epoch: phase.epoch() };
        let outcome = steps::advance::<S>(script, &mut miss.cursor, &mut miss.stack, &mut thread);
        *progress = outcome as u64;
        outcome == Progress::More
    }
}

/// The current task.
struct Current<'a> {
    program: LiveProgram<'a>,
    epoch: u64,
}

impl Memory for Current<'_> {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.program.word(address)
    }
}

impl Code for Current<'_> {
    #[inline(always)]
    fn locate(&mut self, address: u64) -> Located {
        self.program.locate(address)
    }
}

impl Heap for Current<'_> {
    #[inline(always)]
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        sys::read_user_bytes(bytes, address)
    }
}

impl Target for Current<'_> {
    #[inline(never)]
    fn frame_at(&mut self, address: u64) -> Frame {
        match self.program.cache.frame(*self.program.key, address) {
            Some(Mapped::At(frame)) => frame,
            _ => Frame::NONE,
        }
    }

    #[inline(always)]
    fn announce(&mut self, site: &mut Site) -> bool {
        if !seen::contains(site.id.0, self.epoch) {
            (site.tag, site.time_ns) = (Site::TAG, sys::now_ns());
            if !maps::send_site(site) {
                return false;
            }
            seen::insert(site.id.0, self.epoch);
        }
        true
    }

    #[inline(always)]
    fn is_copy(&self) -> bool {
        false
    }
}
