//! The messages that name a script function. They are sent while the function is on a stack,
//! since its memory may hold another's a moment later.

use bytemuck::{Pod, Zeroable};

use super::{Process, prefix};
use crate::frame::ScriptId;
use crate::mix;
use crate::stack::ProgramId;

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
    pub(super) fn fetch(&mut self, process: &mut impl Process) -> bool {
        self.words[self.bytes as usize / 8 % TEXT_WORDS] = 0;
        process.read(self.address, prefix(&mut self.words, self.bytes.into()))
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

    pub fn characters(&self) -> impl Iterator<Item = char> {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        let units = &bytes[..bytes.len().min(self.bytes as usize)];
        units.chunks_exact(self.width.clamp(1, 4) as usize).map(|unit| {
            let point = unit.iter().rfold(0, |point, &byte| point << 8 | u32::from(byte));
            char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)
        })
    }
}
