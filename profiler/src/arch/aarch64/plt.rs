//! Decodes PLT stubs. Every linker's have `adrp x16, …; ldr x17, [x16, …]`, and end in `br x17`.

use std::ops::Range;

use super::encoding::{LANDING_MARK, NOP, signed_field, words};
use crate::arch::Stub;

/// The relocation whose addend is the function that picks an implementation.
pub const RESOLVER_RELOCATION: u32 = object::elf::R_AARCH64_IRELATIVE;
/// Whether stubs lie among the functions, rather than in sections of their own.
pub const IS_AMONG_FUNCTIONS: bool = false;

const JUMP: u32 = 0xd61f_0220;
/// `stp x16, x30, [sp, #-16]!`, with which the header starts.
pub(super) const PUSH: u32 = 0xa9bf_7bf0;
const LONGEST_STUB: usize = 6;
const MOST_INSTRUCTIONS: usize = 1 << 22;

fn is_page(word: u32) -> bool {
    word & 0x9f00_001f == 0x9000_0010
}

fn is_load(word: u32) -> bool {
    word & 0xffc0_03ff == 0xf940_0211
}

/// The stub around `offset` in the `code` of a section that starts at `address`.
pub fn stub_at(code: &[u8], address: u64, offset: u64) -> Option<Stub> {
    let here = offset as usize / 4 * 4;
    let before = words(code.get(..here)?).rev().take(LONGEST_STUB).take_while(|&word| word != JUMP);
    let start = here - 4 * before.count();
    let page_at = start + 4 * words(&code[start..]).take(LONGEST_STUB).position(is_page)?;
    let [page, load] = Vec::from_iter(words(&code[page_at..]).take(2))[..] else { return None };
    is_load(load).then_some(())?;
    let pages = 4 * signed_field(page, 5, 19) + i64::from(page >> 29 & 3);
    let page = (address.wrapping_add(page_at as u64) & !0xfff).wrapping_add_signed(pages << 12);
    Some(Stub::JumpsThrough { slot: page.wrapping_add(u64::from(load >> 10 & 0xfff) * 8) })
}

/// The PLT, given the `first` address that an unbound slot holds. That is its header's.
pub fn around<'a>(code_at: impl Fn(u64) -> &'a [u8], first: u64) -> Vec<Range<u64>> {
    let is_in_stub = |word: &u32| {
        // `add x16, x16, #N`, and `autia1716`.
        let is_other = word & 0xffc0_03ff == 0x9100_0210 || *word == 0xd503_219f;
        is_page(*word)
            || is_load(*word)
            || is_other
            || [PUSH, JUMP, NOP, LANDING_MARK].contains(word)
    };
    let count = words(code_at(first)).take(MOST_INSTRUCTIONS).take_while(is_in_stub).count();
    Vec::from_iter((count > LONGEST_STUB).then(|| first..first.saturating_add(4 * count as u64)))
}
