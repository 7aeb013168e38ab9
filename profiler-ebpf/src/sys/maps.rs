//! The maps. User space sets their sizes as it loads them.
//!
//! None is an LRU map: those take locks that our own tracepoints can fire inside.

use core::cell::Cell;

use aya_ebpf::bindings::{
    BPF_F_MMAPABLE, BPF_NOEXIST, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP,
};
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, ProgramArray, RingBuf};
use profiler_common::cache::{self, Block as CacheBlock, Blocks};
use profiler_common::call::{CALLER_WORDS, Caller, Held, HeldKey, Histogram};
use profiler_common::control::{Description, Shared};
use profiler_common::count::{Count, CountKey, Name};
use profiler_common::heap::{Block, BlockKey, Pending};
use profiler_common::runtimes::steps::Site;
use profiler_common::runtimes::{FunctionReport, LineTablePiece};
use profiler_common::scratch::Holder;
use profiler_common::settings::PIDS_PER_BLOCK;
use profiler_common::stack::{Miss, Stack, StackId, StackPage};
use profiler_common::wait::Bucket;
use profiler_common::word::Word;

use super::{Context, setting, used_bytes};
use crate::cpu::{CpuState, Scratch};

#[map]
static SHARED: Array<Shared> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static CACHE: Array<CacheBlock> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static CPUS: Array<CpuState> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static SCRATCH: Array<Scratch> = Array::with_max_entries(1, 0);
#[map]
static PID_MARKS: Array<MarkBlock> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static NAME_MARKS: HashMap<Name, u8> = HashMap::with_max_entries(1, 0);
#[map]
static THREADS: Array<Bucket> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// A bit for each thread id.
#[map]
static OVERFLOW: Array<Word> = Array::with_max_entries(1, 0);
#[map]
static SEEN: Array<[Word; 2]> = Array::with_max_entries(1, 0);
#[map]
static COUNTS_0: HashMap<CountKey, Count> = HashMap::with_max_entries(1, 0);
#[map]
static COUNTS_1: HashMap<CountKey, Count> = HashMap::with_max_entries(1, 0);
#[map]
static CALLERS: HashMap<u32, [u64; CALLER_WORDS]> = HashMap::with_max_entries(1, 0);
#[map]
static HELD: HashMap<HeldKey, Held> = HashMap::with_max_entries(1, 0);
#[map]
static HISTOGRAMS: Array<Histogram> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static BLOCKS: HashMap<BlockKey, Block> = HashMap::with_max_entries(1, 0);
#[map]
static OWNERS: HashMap<u64, u64> = HashMap::with_max_entries(1, 0);
#[map]
static PENDING: HashMap<u32, Pending> = HashMap::with_max_entries(1, 0);
#[map]
static DESCRIPTION: Array<Description> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
static STACKS: RingBuf = RingBuf::with_byte_size(4096, 0);
#[map]
static COPIES: RingBuf = RingBuf::with_byte_size(4096, 0);
/// A program can call only programs of its own type, so each type has a table of runtimes.
#[map]
pub static TICK_RUNTIMES: ProgramArray = ProgramArray::with_max_entries(8, 0);
#[map]
pub static TRACE_RUNTIMES: ProgramArray = ProgramArray::with_max_entries(8, 0);
#[map]
pub static PROBE_RUNTIMES: ProgramArray = ProgramArray::with_max_entries(8, 0);

#[repr(transparent)]
struct MarkBlock([Cell<u8>; PIDS_PER_BLOCK as usize]);

// SAFETY: the BPF target has no atomic bytes, but a byte is always read and written whole.
unsafe impl Sync for MarkBlock {}

/// Takes a free scratch space of the CPU with this number and state. The caller releases it.
#[inline(always)]
pub fn take_scratch(cpu: u32, state: &CpuState, holder: Holder) -> Option<&'static mut Scratch> {
    let per_cpu = setting!(scratch_per_cpu);
    let index = state.status.scratch.take(holder, per_cpu as usize)? as u32;
    let number = cpu * per_cpu + index;
    let Some(scratch) = SCRATCH.get_ptr_mut(number) else {
        state.status.scratch.release(index as usize);
        return None;
    };
    // SAFETY: a space has one holder at a time, who releases it only when done with it.
    let scratch = unsafe { &mut *scratch };
    (scratch.index, scratch.number) = (index, number);
    Some(scratch)
}

/// Only a program that was tail-called may use this, for the space that its caller holds.
#[inline(always)]
pub fn callers_scratch(cpu: u32, index: u32) -> Option<&'static mut Scratch> {
    // SAFETY: the holder lent the space out for the call, and is suspended until that returns.
    SCRATCH
        .get_ptr_mut(cpu * setting!(scratch_per_cpu) + index)
        .map(|scratch| unsafe { &mut *scratch })
}

/// If the runtime's program is loaded, it runs in place of the rest of the calling function.
#[inline(always)]
pub fn call_runtime(table: &ProgramArray, context: Context, runtime: u32) {
    // SAFETY: the caller holds nothing that would need dropping.
    unsafe { helpers::bpf_tail_call(context, (&raw const *table).cast_mut().cast(), runtime) };
}

#[inline(always)]
pub fn shared() -> Option<&'static Shared> {
    SHARED.get(0)
}

pub type Cache<'a> = cache::Cache<'a, CacheBlocks>;

#[derive(Clone, Copy)]
pub struct CacheBlocks;

impl Blocks for CacheBlocks {
    #[inline(always)]
    fn block(&self, index: u32) -> Option<&CacheBlock> {
        CACHE.get(index)
    }
}

#[inline(always)]
pub fn cache(shared: &Shared) -> Cache<'_> {
    Cache { tables: &shared.cache, blocks: CacheBlocks }
}

#[inline(always)]
pub fn cpu(number: u32) -> Option<&'static CpuState> {
    CPUS.get(number)
}

#[inline(always)]
pub fn pid_mark(pid: u32) -> Option<&'static Cell<u8>> {
    Some(&PID_MARKS.get(pid / PIDS_PER_BLOCK)?.0[(pid % PIDS_PER_BLOCK) as usize])
}

#[inline(always)]
pub fn name_mark(name: &Name) -> u8 {
    // SAFETY: user space fills the map before any program runs, and never changes it.
    unsafe { NAME_MARKS.get(name) }.copied().unwrap_or(0)
}

#[inline(always)]
pub fn thread_bucket(index: u32) -> Option<&'static Bucket> {
    THREADS.get(index)
}

#[inline(always)]
pub fn overflow_flags(global_tid: u32) -> Option<&'static Word> {
    OVERFLOW.get(global_tid / 64)
}

#[inline(always)]
pub fn seen(index: u32) -> Option<&'static [Word; 2]> {
    SEEN.get(index)
}

#[inline(always)]
pub fn describe(mut address: u64) {
    static FORMAT: [u8; 4] = *b"%pS\0";
    let Some(text) = DESCRIPTION.get_ptr_mut(0) else { return };
    let room = size_of::<Description>() as u32;
    // SAFETY: the helper writes at most `room` bytes, and reads one word for the one conversion.
    unsafe {
        helpers::bpf_snprintf(text.cast(), room, FORMAT.as_ptr().cast(), &raw mut address, 8)
    };
}

/// A failed read leaves zeroes.
#[inline(always)]
pub fn copy_from_kernel(address: u64) {
    let Some(bytes) = DESCRIPTION.get_ptr_mut(0) else { return };
    // SAFETY: the helper writes that many bytes, and checks the address that it reads.
    unsafe {
        helpers::bpf_probe_read_kernel(bytes.cast(), size_of::<Description>() as u32, address as _)
    };
}

/// The count, weight and longest wait at the start of a [`Count`].
pub type Totals = [Word; 3];

#[inline(always)]
fn counts(side: usize) -> &'static HashMap<CountKey, Count> {
    if side == 0 { &COUNTS_0 } else { &COUNTS_1 }
}

#[inline(always)]
pub fn find_count(side: usize, key: &CountKey) -> Option<&'static Totals> {
    // SAFETY: entries are deleted only from the side that no program is using.
    counts(side).get_ptr_mut(key).map(|count| unsafe { &*count.cast() })
}

#[inline(always)]
pub fn insert_count(side: usize, key: &CountKey, count: &Count) -> bool {
    counts(side).insert(key, count, BPF_NOEXIST.into()).is_ok()
}

#[inline(always)]
pub fn find_caller(tid: u32) -> Option<&'static Caller> {
    // SAFETY: a `Caller` is that many words, and only its own thread removes it.
    CALLERS.get_ptr_mut(tid).map(|words| unsafe { &*words.cast() })
}

#[inline(always)]
pub fn find_or_add_caller(tid: u32) -> Option<&'static Caller> {
    static EMPTY: [u64; CALLER_WORDS] = [0; CALLER_WORDS];
    find_caller(tid).or_else(|| {
        let empty: &[u64; CALLER_WORDS] = &EMPTY;
        CALLERS.insert(tid, empty, BPF_NOEXIST.into()).ok()?;
        find_caller(tid)
    })
}

#[inline(always)]
pub fn remove_caller(tid: u32) {
    let _ = CALLERS.remove(tid);
}

#[inline(always)]
pub fn find_held(key: &HeldKey) -> Option<&'static mut Held> {
    // SAFETY: an entry belongs to one thread, whose samples and returns come one at a time.
    HELD.get_ptr_mut(key).map(|held| unsafe { &mut *held })
}

#[inline(always)]
pub fn insert_held(key: &HeldKey, held: &Held) -> bool {
    HELD.insert(key, held, BPF_NOEXIST.into()).is_ok()
}

#[inline(always)]
pub fn remove_held(key: &HeldKey) {
    let _ = HELD.remove(key);
}

#[inline(always)]
pub fn histogram(call_index: u32) -> Option<&'static Histogram> {
    HISTOGRAMS.get(call_index)
}

/// Another CPU can remove the entry and reuse its memory. So a copy of it counts only once
/// [`remove_block`] has succeeded.
#[inline(always)]
pub fn find_block(key: &BlockKey) -> Option<&'static Block> {
    // SAFETY: the map's memory is never freed, and any bytes are a `Block`.
    unsafe { BLOCKS.get(key) }
}

#[inline(always)]
pub fn insert_block(key: &BlockKey, block: &Block) -> bool {
    BLOCKS.insert(key, block, BPF_NOEXIST.into()).is_ok()
}

#[inline(always)]
pub fn remove_block(key: &BlockKey) -> bool {
    BLOCKS.remove(key).is_ok()
}

#[inline(always)]
pub fn find_owner(program: u64) -> Option<&'static Word> {
    // SAFETY: a `Word` is a `u64`, and an entry is removed only once its program has ended.
    OWNERS.get_ptr_mut(program).map(|word| unsafe { &*word.cast() })
}

#[inline(always)]
pub fn find_or_add_owner(program: u64) -> Option<&'static Word> {
    find_owner(program).or_else(|| {
        // If this fails, another thread may have just done it.
        let _ = OWNERS.insert(program, 0, BPF_NOEXIST.into());
        find_owner(program)
    })
}

#[inline(always)]
pub fn find_pending(global_tid: u32) -> Option<&'static mut Pending> {
    // SAFETY: an entry belongs to one thread, whose probes fire one at a time.
    PENDING.get_ptr_mut(global_tid).map(|pending| unsafe { &mut *pending })
}

#[inline(always)]
pub fn insert_pending(global_tid: u32, pending: &Pending) -> bool {
    PENDING.insert(global_tid, pending, BPF_NOEXIST.into()).is_ok()
}

#[inline(always)]
pub fn remove_pending(global_tid: u32) {
    let _ = PENDING.remove(global_tid);
}

#[inline(always)]
fn send<T>(ring: &RingBuf, message: &T, bytes: usize, wake: bool) -> bool {
    let flags = if wake { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    let (ring, data) =
        ((&raw const *ring).cast_mut().cast(), (&raw const *message).cast_mut().cast());
    // SAFETY: callers pass at most the size of `message`, which the helper only reads.
    unsafe { helpers::bpf_ringbuf_output(ring, data, bytes as u64, flags.into()) == 0 }
}

#[inline(always)]
pub fn send_stack(stack: &Stack, wake: bool) -> bool {
    send(&STACKS, stack, used_bytes::<Stack>(stack.depth()), wake)
}

/// Wakes user space, with a message too short to be a stack.
#[inline(always)]
pub fn wake_user_space() {
    send(&STACKS, &core::hint::black_box(0u64), 8, true);
}

#[inline(always)]
pub fn send_miss(miss: &Miss) -> bool {
    send(&COPIES, miss, used_bytes::<Miss>(miss.stack.depth()), true)
}

#[inline(always)]
pub fn send_function(function: &FunctionReport, wake: bool) -> bool {
    send(&COPIES, function, size_of::<FunctionReport>(), wake)
}

/// User space must read the site's names before the runtime reuses their memory, so this wakes it.
#[inline(always)]
pub fn send_site(site: &Site) -> bool {
    send(&COPIES, site, size_of::<Site>(), true)
}

/// Copies as much as one piece holds of the `bytes` at `address` in the current process.
#[inline(always)]
pub fn send_line_table(sender: u32, is_first: bool, address: u64, bytes: u64) -> bool {
    let Some(mut entry) = COPIES.reserve::<LineTablePiece>(0) else { return false };
    // SAFETY: any bytes are a `LineTablePiece`, and ring memory is always initialised.
    let piece = unsafe { entry.assume_init_mut() };
    let last = super::read_opaque(&(bytes.min(LineTablePiece::BYTES as u64) as usize - 1));
    let wanted = &mut piece.bytes[..=last % LineTablePiece::BYTES];
    let (length, is_read) = (wanted.len() as u16, super::read_user_bytes(wanted, address));
    (piece.tag, piece.sender, piece.length) = (LineTablePiece::TAG, sender, length);
    piece.is_first = is_first.into();
    if is_read {
        entry.submit(BPF_RB_NO_WAKEUP.into());
    } else {
        entry.discard(BPF_RB_NO_WAKEUP.into());
    }
    is_read
}

/// Copies the current process's page at `address` to the ring. False if either is unavailable.
#[inline(always)]
pub fn send_page(token: StackId, address: u64) -> bool {
    let Some(mut entry) = COPIES.reserve::<StackPage>(0) else { return false };
    // SAFETY: any bytes are a `StackPage`, and ring memory is always initialised.
    let page = unsafe { entry.assume_init_mut() };
    (page.token, page.address) = (token, address);
    if super::read_user_into(&mut page.bytes, address) {
        entry.submit(BPF_RB_NO_WAKEUP.into());
        true
    } else {
        entry.discard(BPF_RB_NO_WAKEUP.into());
        false
    }
}

#[inline(always)]
pub fn unread_stack_bytes() -> u64 {
    STACKS.query(BPF_RB_AVAIL_DATA.into())
}

#[inline(always)]
pub fn unread_copy_bytes() -> u64 {
    COPIES.query(BPF_RB_AVAIL_DATA.into())
}
