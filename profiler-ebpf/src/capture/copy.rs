//! Hands a walk that missed the cache to user space, with a copy of the rest of the stack.

use core::ops::Range;

use aya_log_ebpf::trace;
use profiler_common::arch::RED_ZONE_BYTES;
use profiler_common::reason::Reason;
use profiler_common::stack::{
    COPIED_PAGE_BYTES as PAGE_BYTES, MAX_COPIED_PAGES, Miss, StackId, StackPage,
};

use crate::cpu::Scratch;
use crate::sys::{self, Repeat, maps, setting};

/// A landmark further above the stack pointer than this belongs to another stack.
const LARGEST_STACK_BYTES: u64 = 256 << 20;
/// How much to copy of a stack whose top is unknown: a coroutine's, or a signal handler's.
const UNKNOWN_STACK_BYTES: u64 = 64 << 10;

/// Of a stack too large to copy, the two ends are taken. What lies between is often one frame:
/// rustc has one of 540 KB.
const INNER_END_BYTES: u64 = 256 << 10;
const OUTER_END_BYTES: u64 = 64 << 10;
const HUGE_FRAME_BYTES: Range<u64> = 128 << 10..8 << 20;

#[repr(C)]
pub struct Copying {
    next_page: u64,
    top: u64,
    skipped: Range<u64>,
    /// The last huge frame that a walk on this CPU stepped over, and its process.
    huge_frame: Range<u64>,
    huge_frame_owner: u64,
}

impl Copying {
    #[inline(always)]
    pub fn note_step(&mut self, program_key: u64, frame: Range<u64>) {
        if HUGE_FRAME_BYTES.contains(&frame.end.wrapping_sub(frame.start)) {
            (self.huge_frame, self.huge_frame_owner) = (frame, program_key);
        }
    }

    #[inline(always)]
    fn plan(&mut self, program_key: u64, sp: u64, bytes: u64) {
        let page_of = |address: u64| address & !(PAGE_BYTES - 1);
        (self.next_page, self.top) =
            (page_of(sp.wrapping_sub(RED_ZONE_BYTES)), sp.wrapping_add(bytes));
        let huge = &self.huge_frame;
        self.skipped = if bytes < u64::from(MAX_COPIED_PAGES - 2) * PAGE_BYTES {
            0..0
        } else if self.huge_frame_owner == program_key && sp <= huge.start && huge.end <= self.top {
            // Saved registers and the return address are at a frame's upper end.
            page_of(huge.start + PAGE_BYTES)..page_of(huge.end - PAGE_BYTES / 4)
        } else {
            page_of(sp + INNER_END_BYTES)..page_of(self.top - OUTER_END_BYTES)
        };
    }
}

struct Pages<'a>(&'a mut Scratch);

impl Repeat for Pages<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        let Scratch { copying, miss, .. } = &mut *self.0;
        if copying.next_page == copying.skipped.start {
            copying.next_page = copying.skipped.end;
        }
        if copying.next_page > copying.top {
            return false;
        }
        // The miss itself must still fit, and so must the next one's.
        let needed = size_of::<StackPage>() + 2 * size_of::<Miss>();
        if maps::unread_copy_bytes() + needed as u64 > setting!(copy_ring_bytes) {
            miss.copy_end = Reason::CopyRingFull as u32;
            return false;
        }
        // A large frame can have pages that were never touched, so a failed read ends nothing.
        maps::send_page(miss.token, copying.next_page);
        copying.next_page += PAGE_BYTES;
        true
    }
}

/// Returns false if the ring has no room even for the frames so far.
#[inline(never)]
pub fn send_miss(scratch: &mut Scratch) -> bool {
    let task = sys::current_task();
    let miss = &mut scratch.miss;
    scratch.tokens += 1;
    miss.token = StackId::token(scratch.number, scratch.tokens);
    miss.time_ns = sys::now_ns();
    miss.copy_end = Reason::BeyondCopy as u32;
    task.describe_memory(&mut miss.program);
    miss.cursor.load_saved_registers(&mut scratch.window);
    trace!(&(), target: "profiler_ebpf", "pid {} missed at {:x}", miss.program.pid, miss.cursor.pc);

    let sp = miss.cursor.sp();
    let to_top =
        miss.program.start_stack.wrapping_sub(sp).min(task.thread_pointer().wrapping_sub(sp));
    let bytes = if to_top <= LARGEST_STACK_BYTES { to_top } else { UNKNOWN_STACK_BYTES };
    scratch.copying.plan(miss.program.key, sp, bytes);
    Pages(scratch).repeat(MAX_COPIED_PAGES);
    maps::send_miss(&scratch.miss)
}
