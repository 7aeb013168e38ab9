//! The table of the blocks that are held: see [`profiler_common::heap`].
//!
//! Whoever removes a block counts it as freed. Nothing that fails here can leave a false leak.

use profiler_common::count::State;
use profiler_common::heap::{Block, BlockKey};
use profiler_common::reason::Reason;

use crate::count;
use crate::cpu::Cpu;
use crate::sys::{self, Repeat, maps};

/// This finds every single page in 4 GiB. Longer mappings are looked for first.
const MOST_CELLS: u32 = 1 << 21;
const LEVELS: u64 = !0xfff;

/// Counts a block as allocated, and keeps it.
#[inline(always)]
pub fn hold(cpu: &Cpu, program: u64, block: &Block, is_mapping: bool) {
    cpu.admit(1);
    let Some(key) =
        keep(program, block, is_mapping.into()).then(|| key_of(program, block, is_mapping))
    else {
        return cpu.lose(Reason::HeapFull, 1, block.bytes);
    };
    if !tally(cpu, block, State::Allocated) {
        maps::remove_block(&key);
        cpu.lose(Reason::CountsFull, 1, block.bytes);
    }
}

#[inline(always)]
pub fn free(cpu: &Cpu, program: u64, address: u64) {
    let key = BlockKey { owner: program, place: address };
    if let Some(block) = maps::find_block(&key) {
        remove(cpu, &key, block);
    }
}

#[inline(never)]
fn remove(cpu: &Cpu, key: &BlockKey, found: &Block) {
    let block = *found;
    if maps::remove_block(key) {
        count_as_freed(cpu, &block);
    }
}

#[inline(always)]
fn count_as_freed(cpu: &Cpu, block: &Block) {
    if !tally(cpu, block, State::Freed) {
        // It goes back in the room that it has just left, for user space to find.
        let place = u64::from(sys::random()) << 32 | u64::from(sys::random());
        maps::insert_block(&BlockKey { owner: BlockKey::FREED, place }, block);
        cpu.shared.control.has_dead_blocks.set(1);
    }
}

#[inline(never)]
fn tally(cpu: &Cpu, block: &Block, state: State) -> bool {
    let Some(mut guard) = cpu.enter() else { return false };
    block.describe(state, &mut guard.scratch.key, &mut guard.scratch.count);
    count::try_add(&mut guard)
}

#[inline(always)]
fn key_of(program: u64, block: &Block, is_mapping: bool) -> BlockKey {
    if !is_mapping {
        return BlockKey { owner: program, place: block.address };
    }
    let level = highest_bit(block.bytes);
    BlockKey::of_mapping(program, level, block.address >> level)
}

#[inline(never)]
fn keep(program: u64, block: &Block, is_mapping: u64) -> bool {
    let Some(owner) = maps::find_or_add_owner(program) else { return false };
    if is_mapping != 0 {
        owner.set_bits(1 << highest_bit(block.bytes));
    }
    maps::insert_block(&key_of(program, block, is_mapping != 0), block)
}

/// BPF has no instruction for this.
#[inline(never)]
fn highest_bit(bits: u64) -> u64 {
    let filled = [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits | bits >> shift);
    (sys::read_opaque(&filled) >> 1).count_ones().into()
}

/// Frees all that is mapped from `start` to `end`. Returns whether there was any.
#[inline(never)]
pub fn unmap(cpu: &Cpu, program: u64, start: u64, end: u64) -> bool {
    let Some(owner) = maps::find_owner(program).filter(|_| start < end) else { return false };
    let levels = owner.get() & LEVELS;
    // The verifier must not follow these from round to round.
    let zero = levels & !sys::read_opaque(&levels);
    let mut search = Search { cpu, program, start, end, levels, cell: zero, found: zero };
    search.repeat(MOST_CELLS);
    search.found != 0
}

struct Search<'a> {
    cpu: &'a Cpu,
    program: u64,
    start: u64,
    end: u64,
    /// Those that are still to be searched. The highest is, from `cell` on.
    levels: u64,
    cell: u64,
    found: u64,
}

impl Repeat for Search<'_> {
    #[inline(always)]
    fn round(&mut self) -> bool {
        if self.levels == 0 {
            return false;
        }
        let level = highest_bit(self.levels) % 64;
        let cell = self.cell.max((self.start >> level).saturating_sub(2));
        let key = BlockKey::of_mapping(self.program, level, cell);
        if let Some(block) = maps::find_block(&key) {
            self.found |= cut(self, &key, block);
        }
        if cell < (self.end - 1) >> level {
            self.cell = cell + 1;
        } else {
            (self.levels, self.cell) = (self.levels ^ 1 << level, 0);
        }
        true
    }
}

/// Frees the part of a mapping that is searched for, and returns its length.
#[inline(never)]
fn cut(search: &Search<'_>, key: &BlockKey, found: &Block) -> u64 {
    let mut block = *found;
    let (start, end) = (block.address, block.address + block.bytes);
    if start >= search.end || end <= search.start || !maps::remove_block(key) {
        return 0;
    }
    let mut freed = block.bytes;
    for (from, to) in [(start, search.start), (search.end, end)] {
        (block.address, block.bytes) = (from, to.wrapping_sub(from));
        if from < to && keep(search.program, &block, 1) {
            // The first part that is left is the object from now on.
            (freed, block.objects) = (freed - block.bytes, 0);
        }
    }
    block.bytes = freed;
    count_as_freed(search.cpu, &block);
    freed
}

/// A program has exited or execed, so user space is to remove its blocks.
#[inline(always)]
pub fn end(cpu: &Cpu, program: u64, how: u64) {
    if let Some(owner) = maps::find_owner(program) {
        owner.set_bits(how);
        cpu.shared.control.has_dead_blocks.set(1);
    }
}
