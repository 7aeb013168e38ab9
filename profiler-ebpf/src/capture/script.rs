//! Adds the current task's script frames, if its program has a runtime.
//!
//! Each runtime's walk is a program of its own, which user space loads when it first meets that
//! runtime. A tail call from a function comes back to that function's caller, so the capture goes on.

use core::ops::Range;

use profiler_common::cache::NO_RUNTIME;
use profiler_common::frame::ScriptId;
use profiler_common::runtimes::{
    self, Chain, FunctionReport, GeneratedCode, Heap, LineTablePiece, MOST_STEPS, Process,
};

use super::{Source, seen};
use crate::cpu::{self, Scratch};
use crate::sys::maps::Cache;
use crate::sys::{self, Repeat, maps, setting};

/// `runtime_key` is what the cache says of this program, if it has the program at all. Returns
/// false if the cache has dropped the runtime's description.
#[inline(always)]
pub fn take(
    source: &impl Source,
    cache: Cache<'_>,
    scratch: &mut Scratch,
    runtime_key: Option<u64>,
) -> bool {
    if setting!(reads_runtimes) == 0 || runtime_key == Some(NO_RUNTIME) {
        return true;
    }
    let is_described = describe(cache, scratch, runtime_key.unwrap_or(NO_RUNTIME));
    if is_described {
        call(source, scratch);
    }
    is_described
}

#[inline(never)]
fn describe(cache: Cache<'_>, scratch: &mut Scratch, mut runtime_key: u64) -> bool {
    // A fork that user space has not heard of yet has its parent's runtime.
    if runtime_key == NO_RUNTIME {
        sys::current_task().describe_memory(&mut scratch.miss.program);
        runtime_key = scratch.miss.program.runtime_key();
    }
    cache.describe_runtime(runtime_key, &mut scratch.script.description)
}

/// The kernel allows a tail call only in a function that returns an integer.
#[inline(never)]
fn call<S: Source>(source: &S, scratch: &mut Scratch) -> i32 {
    // The compiler cannot see that the other program writes here.
    let runtime = core::hint::black_box(scratch).script.description.runtime;
    if profiler_common::arch::HAS_TAIL_CALLS {
        maps::call_runtime(S::runtimes(), source.context(), runtime as u32);
    } else {
        walk::<runtimes::python::CPython>();
    }
    core::hint::black_box(0)
}

/// The body of a runtime's programs.
#[inline(always)]
pub fn walk<C: Chain>() {
    let Some(scratch) = cpu::held_scratch() else { return };
    let Scratch { script: workspace, miss, phase, number, memo, .. } = scratch;
    workspace.thread_pointer = sys::current_task().thread_pointer();
    workspace.wants_lines = setting!(script_lines).into();
    (workspace.report.program, workspace.report.sender) = (miss.program, *number);
    workspace.native = miss.cursor;
    memo.generated.set(miss.program.key, GeneratedCode::of(&workspace.description));
    if runtimes::start::<C>(workspace, &mut Current { epoch: phase.epoch() }) {
        miss.stack.begin_scripts();
        Steps::<C>(scratch, core::marker::PhantomData).repeat(MOST_STEPS);
        scratch.miss.stack.end_scripts();
    }
}

struct Steps<'a, C>(&'a mut Scratch, core::marker::PhantomData<C>);

impl<C: Chain> Repeat for Steps<'_, C> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { script, miss, phase, .. } = &mut *self.0;
        runtimes::advance::<C>(script, &mut miss.stack, &mut Current { epoch: phase.epoch() })
    }
}

/// The current task's process.
struct Current {
    epoch: u64,
}

impl Heap for Current {
    #[inline(always)]
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        sys::read_user_bytes(bytes, address)
    }
}

impl Process for Current {
    #[inline(always)]
    fn is_reported(&mut self, function: ScriptId) -> bool {
        seen::contains(function.0, self.epoch)
    }

    #[inline(never)]
    fn report(&mut self, function: &mut FunctionReport, line_table: &Range<u64>) -> bool {
        let unread = maps::unread_copy_bytes();
        // The whole table must fit, or a piece of it would be missing.
        let needed = size_of::<FunctionReport>() as u64 + 2 * (line_table.end - line_table.start);
        if unread + needed + size_of::<LineTablePiece>() as u64 >= setting!(copy_ring_bytes) {
            return false;
        }
        send_line_table(function.sender, line_table);
        (function.tag, function.time_ns) = (FunctionReport::TAG, sys::now_ns());
        let wake = function.is_urgent != 0 || unread > setting!(copy_ring_bytes) / 4;
        let is_sent = maps::send_function(function, wake);
        if is_sent {
            seen::insert(function.id.0, self.epoch);
        }
        is_sent
    }
}

#[inline(always)]
fn send_line_table(sender: u32, table: &Range<u64>) {
    const PIECE_BYTES: u64 = LineTablePiece::BYTES as u64;
    for index in 0..LineTablePiece::MOST_TABLE_BYTES.div_ceil(PIECE_BYTES) {
        let (start, end) = (sys::read_opaque(&table.start) + index * PIECE_BYTES, table.end);
        if start >= end || !maps::send_line_table(sender, index == 0, start, end - start) {
            return;
        }
    }
}
