//! The messages that name a script function. They are sent while the function is on a stack,
//! since its memory may hold another's a moment later.

use bytemuck::{Pod, Zeroable};

use super::{Heap, prefix};
use crate::frame::ScriptId;
use crate::mix;
use crate::stack::{COPIED_PAGE_BYTES as SMALLEST_PAGE_BYTES, ProgramId};

const TEXT_WORDS: usize = 64;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct FunctionReport {
    /// Always [`Self::TAG`], since a message that starts with 0 is a miss.
    pub tag: u64,
    /// The scratch space that sent it, and sent its line table just before.
    pub sender: u32,
    /// A [`super::RuntimeId`], and a number by which that runtime tells its versions apart.
    pub runtime: u32,
    pub version: u32,
    pub first_line: u32,
    pub id: ScriptId,
    pub time_ns: u64,
    /// Nonzero if naming it takes the process's files, which may soon be out of reach.
    pub is_urgent: u64,
    pub program: ProgramId,
    /// What this means is up to the runtime.
    pub kind: u64,
    /// Its class or its package, unless the name has that.
    pub scope: Text,
    pub name: Text,
    pub file: Text,
}

impl FunctionReport {
    pub const TAG: u64 = 1;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LineTablePiece {
    pub tag: u64,
    pub sender: u32,
    pub length: u16,
    pub is_first: u16,
    pub bytes: [u8; LineTablePiece::BYTES],
}

impl LineTablePiece {
    pub const TAG: u64 = 2;
    pub const BYTES: usize = 2048;
    /// A longer table is cut. The length is odd, so that a table of pairs shows that it was.
    pub const MOST_TABLE_BYTES: u64 = (32 << 10) - 1;
}

/// The start of a string in the walked process.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Text {
    address: u64,
    bytes: u32,
    /// Each character is a code point in this many bytes.
    width: u32,
    words: [u64; TEXT_WORDS],
}

impl Text {
    pub const MOST_BYTES: u64 = TEXT_WORDS as u64 * 8 - 4;

    #[inline(always)]
    pub(super) fn point_at(&mut self, address: u64, characters: u64, width: u64) {
        let bytes = (characters.min(Self::MOST_BYTES) * width).min(Self::MOST_BYTES);
        (self.address, self.bytes, self.width) = (address, bytes as u32, width as u32);
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self, process: &mut impl Heap) -> bool {
        self.words[self.bytes as usize / 8 % TEXT_WORDS] = 0;
        process.read(self.address, prefix(&mut self.words, self.bytes.into()))
    }

    /// Points at a string that ends with a zero byte, and fetches it. If it cannot, it is empty.
    #[inline(never)]
    pub(super) fn point_at_terminated(&mut self, address: u64, process: &mut impl Heap) {
        const LOW_BITS: u64 = u64::MAX / 0xff;
        self.point_at(address, Self::MOST_BYTES, 1);
        if !self.fetch(process) {
            self.point_at(address, SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES, 1);
            if !self.fetch(process) {
                return self.point_at(0, 0, 1);
            }
        }
        for index in 0..TEXT_WORDS {
            let word = self.words[index];
            // The lowest bit that is set is in the first byte that is zero.
            let zeroes = word.wrapping_sub(LOW_BITS) & !word & LOW_BITS << 7;
            if zeroes != 0 {
                let before = (zeroes.wrapping_sub(1) & !zeroes) >> 7 & LOW_BITS;
                let length = index as u32 * 8 + (before.wrapping_mul(LOW_BITS) >> 56) as u32;
                self.bytes = self.bytes.min(length);
                return;
            }
        }
    }

    /// Whether what was fetched has this length, and starts with the bytes of `start`.
    #[inline(always)]
    pub(super) fn is(&self, length: u32, start: u64) -> bool {
        self.bytes == length && self.words[0] == start
    }

    /// Keeps only `start`, if what was fetched starts with that.
    #[inline(always)]
    pub(super) fn cut_if_it_starts_with(&mut self, start: &[u8; 6]) {
        let [a, b, c, d, e, f] = *start;
        if self.words[0] << 16 == u64::from_le_bytes([0, 0, a, b, c, d, e, f]) {
            self.bytes = self.bytes.min(6);
        }
    }

    /// The hash of what was fetched.
    #[inline(never)]
    pub(super) fn hash(&self) -> u64 {
        let mut hash = mix(self.bytes.into(), self.width.into());
        for index in 0..TEXT_WORDS {
            // The length is read anew, so that the verifier does not follow each value of it.
            if index * 8 >= *core::hint::black_box(&self.bytes) as usize {
                break;
            }
            hash = mix(hash, self.words[index]);
        }
        hash
    }

    pub fn as_bytes(&self) -> &[u8] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        &bytes[..bytes.len().min(self.bytes as usize)]
    }

    pub fn characters(&self) -> impl Iterator<Item = char> {
        self.as_bytes().chunks_exact(self.width.clamp(1, 4) as usize).map(|unit| {
            let point = unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        })
    }
}
