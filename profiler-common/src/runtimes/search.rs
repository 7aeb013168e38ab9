//! Finds a variable that has no symbol, or that is thread-local, by what it points at.
//!
//! Where a thread-local variable lies depends on the CPU, the C library and all else that is
//! loaded. But it is near the thread pointer, and at the same distance in each thread of a program.

use bytemuck::{Pod, Zeroable};

use super::{Heap, Process, Workspace, follow};
use crate::arch::is_pthread;

const BLOCK_WORDS: u64 = 32;
const BLOCK_BYTES: u64 = BLOCK_WORDS * 8;
/// How far a thread-local variable is looked for, on each side. A preloaded allocator's take 3 KiB.
const THREAD_LOCAL_BYTES: u64 = 6 << 10;
/// Some CPUs' thread pointers are this far beyond the thread's record and variables.
const THREAD_POINTER_BIAS: u64 = 0x7000;
/// An address this near to the stack pointer is on the same stack.
const SAME_STACK_BYTES: u64 = 512 << 10;
const MAIN_STACK_BYTES: u64 = 64 << 20;
const REMEMBERED_PROGRAMS: usize = 32;

/// What searches have found in one program. Each is 0 until then.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Found {
    program: u64,
    /// One more than the distance from the thread pointer to the thread's state.
    thread_slot: u64,
    /// What these are is up to the runtime.
    pub variables: [u64; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    origin: u64,
    /// How many words have been looked at, and how many are to be.
    done: u64,
    words: u64,
    /// 1 if blocks are taken from both sides of the origin in turn, else 0.
    is_two_sided: u64,
    /// Where the last word was.
    pub address: u64,
    /// The remembered slot of the thread's state, until it has been tried.
    untried_slot: u64,
    program: u64,
    block: [u64; BLOCK_WORDS as usize],
    remembered: [Found; REMEMBERED_PROGRAMS],
}

pub enum Outcome {
    More,
    Found(u64),
    Nothing,
}

impl Search {
    #[inline(always)]
    pub fn found(&mut self) -> &mut Found {
        &mut self.remembered[(self.program >> 32) as usize % REMEMBERED_PROGRAMS]
    }

    #[inline(always)]
    pub fn start(&mut self, address: u64, bytes: u64) {
        self.origin = address / BLOCK_BYTES * BLOCK_BYTES;
        (self.done, self.words) = (0, (address % BLOCK_BYTES).wrapping_add(bytes) / 8);
        self.is_two_sided = 0;
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.done >= self.words
    }

    /// The next word, nearest first; or 0 if it cannot be a pointer.
    #[inline(never)]
    pub fn next_pointer(&mut self, process: &mut impl Heap) -> u64 {
        let (turn, step) = (self.done / BLOCK_WORDS, self.done % BLOCK_WORDS);
        // All ones for a block below the origin, which is gone through backwards.
        let below = (turn & self.is_two_sided).wrapping_neg();
        let block = (turn >> (self.is_two_sided & 1)) ^ below;
        let start = self.origin.wrapping_add(block.wrapping_mul(BLOCK_BYTES));
        if step == 0 && !process.read(start, bytemuck::bytes_of_mut(&mut self.block)) {
            self.done += BLOCK_WORDS;
            return 0;
        }
        let index = core::hint::black_box(step ^ below) % BLOCK_WORDS;
        (self.done, self.address) = (self.done + 1, start.wrapping_add(index * 8));
        let word = self.block[index as usize];
        if word.is_multiple_of(8) && (1 << 16..1 << 56).contains(&word) { word } else { 0 }
    }
}

/// Prepares for [`thread_state`].
#[inline(always)]
pub fn start_thread(workspace: &mut Workspace) {
    let (search, pointer) = (&mut workspace.search, workspace.thread_pointer);
    let program = workspace.report.program.key;
    search.program = program;
    if search.found().program != program {
        *search.found() = Found { program, thread_slot: 0, variables: [0; 2] };
    }
    search.untried_slot = search.found().thread_slot;
    let unbiased = pointer.wrapping_sub(THREAD_POINTER_BIAS);
    let is_biased = is_pthread(unbiased.wrapping_sub(2048), pointer);
    search.start(if is_biased { unbiased } else { pointer }, 2 * THREAD_LOCAL_BYTES);
    search.is_two_sided = 1;
}

/// Whether `address` is on the walked thread's native stack. The main thread's is far from all else.
#[inline(always)]
pub fn is_own_stack(address: u64, workspace: &Workspace) -> bool {
    let program = &workspace.report.program;
    let reach = if program.tid == program.pid { MAIN_STACK_BYTES } else { SAME_STACK_BYTES };
    address.abs_diff(workspace.native.sp()) <= reach
}

/// Looks at one word. If that points at a thread's state, `stack_of` must return an address on the
/// native stack of that thread, and otherwise 0.
#[inline(always)]
pub fn thread_state<P: Process>(
    workspace: &mut Workspace,
    process: &mut P,
    stack_of: impl Fn(&Workspace, &mut P, u64) -> u64,
) -> Outcome {
    let (search, pointer) = (&mut workspace.search, workspace.thread_pointer);
    let slot = core::mem::take(&mut search.untried_slot);
    let state = if slot != 0 {
        follow(process, pointer.wrapping_add(slot - 1), 0)
    } else if search.is_over() {
        return Outcome::Nothing;
    } else {
        search.next_pointer(process)
    };
    if state == 0 {
        return if slot != 0 { Outcome::Nothing } else { Outcome::More };
    }
    let on_stack = stack_of(workspace, process, state);
    if on_stack == 0 {
        return Outcome::More;
    }
    if slot == 0 {
        if !is_own_stack(on_stack, workspace) {
            return Outcome::More;
        }
        let search = &mut workspace.search;
        search.found().thread_slot = search.address.wrapping_sub(pointer).wrapping_add(1);
    }
    Outcome::Found(state)
}
