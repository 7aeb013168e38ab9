//! The kernel's cache of mappings and unwind rules: memory that user space writes and the
//! programs read, with no system call and no lock.
//!
//! A [`RunTable`] maps keys to sorted runs of words. The writer lays runs down in a circle and, before
//! it overwrites one, clears its entry. A reader checks the entry again after its search, so it
//! never acts on a half-written run.

use bytemuck::Zeroable;

use crate::arch::Rule;
use crate::frame::Frame;
use crate::mix;
use crate::runtimes::Description;
use crate::word::{Word, keep_order};

/// Rules are made and cached for this much code at a time: 16 KiB.
pub const CHUNK_BITS: u32 = 14;
pub const CHUNK_BYTES: u32 = 1 << CHUNK_BITS;
/// A program's run starts with its [`CodeSize`] and the key of its runtime's description.
const HEADER_WORDS: u64 = 2;
pub const NO_RUNTIME: u64 = 0;
/// The start, end and bias of each executable mapping follow the header.
pub const WORDS_PER_MAPPING: u32 = 3;
pub const MAX_MAPPINGS: usize = 1 << 12;
const DESCRIPTION_WORDS: usize = size_of::<Description>() / 8;
const WAYS: usize = 4;
const SETS: usize = 2048;

/// A run lies within one block, so reading it takes one lookup. The longest run fills a block.
pub const BLOCK_WORDS: usize = CHUNK_BYTES as usize;
/// As many as a [`Run`] can reach.
pub const MOST_BLOCKS: u64 = 64;

#[repr(C)]
pub struct Block(pub [Word; BLOCK_WORDS]);

/// The words of both tables. A recording has as many blocks as its targets need.
pub trait Blocks {
    fn block(&self, index: u32) -> Option<&Block>;
}

#[derive(Clone, Copy)]
pub struct Cache<'a, B> {
    pub tables: &'a Tables,
    pub blocks: B,
}

#[repr(C)]
pub struct Tables {
    /// Mappings, keyed by [`crate::stack::ProgramId::key`]. Each runtime's [`Description`] is here too.
    pub programs: RunTable,
    /// [`row`]s, keyed by [`chunk_key`].
    pub chunks: RunTable,
}

#[repr(C)]
pub struct RunTable([[Entry; WAYS]; SETS]);

#[repr(C)]
pub struct Entry {
    /// 0 while the entry is free.
    pub key: Word,
    pub run: Word,
}

/// Where an entry's words lie. The serial is new for each write, so a run is never mistaken for an
/// earlier one in the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
pub struct Run(pub u64);

impl Run {
    pub const fn new(first: u32, items: u32, serial: u64) -> Self {
        Self(first as u64 | (items as u64) << 20 | serial << 36)
    }

    #[inline(always)]
    pub const fn first(self) -> u64 {
        self.0 & 0xf_ffff
    }

    #[inline(always)]
    const fn items(self) -> u64 {
        self.0 >> 20 & 0xffff
    }
}

/// The size of a program's executable mappings when they were written. While it holds, an address
/// outside them is not code; once it differs, it may be.
pub type CodeSize = u64;

#[inline(always)]
pub const fn chunk_key(frame: Frame) -> u64 {
    frame.0 >> CHUNK_BITS
}

/// A rule, which holds from `offset` in its chunk up to the next row.
#[inline(always)]
pub const fn row(offset: u32, packed_rule: u64) -> u64 {
    ((offset % CHUNK_BYTES) as u64) << Rule::BITS | packed_rule
}

impl RunTable {
    #[inline(always)]
    pub fn set(&self, key: u64) -> &[Entry; WAYS] {
        &self.0[mix(0, key) as usize % SETS]
    }

    #[inline(always)]
    pub fn find(&self, key: u64) -> Option<(&Entry, Run)> {
        let entry = self.set(key).iter().find(|entry| entry.key.peek() == key)?;
        keep_order();
        Some((entry, Run(entry.run.get())))
    }
}

impl Block {
    #[inline(always)]
    fn word(&self, index: u64) -> u64 {
        self.0[index as usize % BLOCK_WORDS].peek()
    }

    /// The index of the last item whose first word is at most `value`, or of the first item.
    ///
    /// It has no branch on the comparison, which would double the verifier's work at each step.
    #[inline(always)]
    fn search(&self, mut first: u64, mut items: u64, stride: u64, value: u64) -> u64 {
        for _ in 0..CHUNK_BITS {
            if items <= 1 {
                break;
            }
            let half = items / 2;
            let is_above = value.wrapping_sub(self.word(first + half * stride)) >> 63;
            first += half * stride * core::hint::black_box(1 - is_above);
            items -= half;
        }
        first
    }
}

impl Entry {
    #[inline(always)]
    fn still_holds(&self, key: u64, run: Run) -> bool {
        keep_order();
        self.key.peek() == key && self.run.peek() == run.0
    }
}

pub enum Mapped {
    At(Frame),
    Outside(CodeSize),
}

impl<B: Blocks> Cache<'_, B> {
    #[inline(always)]
    fn block_of(&self, run: Run) -> Option<&Block> {
        self.blocks.block((run.first() / BLOCK_WORDS as u64) as u32)
    }

    /// `None` if the program is not in the cache.
    #[inline(always)]
    pub fn frame(&self, program_key: u64, address: u64) -> Option<Mapped> {
        let (entry, run) = self.tables.programs.find(program_key)?;
        let block = self.block_of(run)?;
        let at = block.search(
            run.first() + HEADER_WORDS,
            run.items(),
            WORDS_PER_MAPPING.into(),
            address,
        );
        let mapped = if run.items() > 0 && (block.word(at)..block.word(at + 1)).contains(&address) {
            Mapped::At(Frame(address.wrapping_add(block.word(at + 2))))
        } else {
            Mapped::Outside(block.word(run.first()))
        };
        entry.still_holds(program_key, run).then_some(mapped)
    }

    /// The program's run, and the key of its runtime's description.
    #[inline(always)]
    pub fn program(&self, program_key: u64) -> Option<(Run, u64)> {
        let (_, run) = self.tables.programs.find(program_key)?;
        Some((run, self.block_of(run)?.word(run.first() + 1)))
    }

    /// Returns false if the description is not in the cache.
    #[inline(always)]
    pub fn describe_runtime(&self, runtime_key: u64, description: &mut Description) -> bool {
        let Some((entry, run)) = self.tables.programs.find(runtime_key) else { return false };
        let Some(block) = self.block_of(run) else { return false };
        // One bound for all the words makes the code half as long.
        let first = (run.first() as usize % BLOCK_WORDS).min(BLOCK_WORDS - DESCRIPTION_WORDS);
        let Some(words) = block.0[first..].first_chunk::<DESCRIPTION_WORDS>() else { return false };
        description.runtime = words[0].peek();
        for (word, source) in description.words.iter_mut().zip(&words[1..]) {
            *word = source.peek();
        }
        entry.still_holds(runtime_key, run)
    }

    /// The packed rule for `frame`, or `None` if its chunk is not in the cache.
    #[inline(always)]
    pub fn rule(&self, frame: Frame) -> Option<u64> {
        const RULE_MASK: u64 = (1 << Rule::BITS) - 1;
        let key = chunk_key(frame);
        let (entry, run) = self.tables.chunks.find(key)?;
        let block = self.block_of(run)?;
        let at = block.search(run.first(), run.items(), 1, row(frame.offset(), RULE_MASK));
        let rule = block.word(at) & RULE_MASK;
        entry.still_holds(key, run).then_some(rule)
    }
}
