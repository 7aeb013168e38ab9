//! Decodes PLT stubs. Linkers put them among the functions. Each loads r12 from a slot, and ends
//! in `mtctr r12; bctr`.

use std::ops::Range;

use super::encoding::{AIM_AT_FUNCTION, JUMP, signed_field, words};
use crate::arch::Stub;

/// The relocation whose addend is the function that picks an implementation.
pub const RESOLVER_RELOCATION: u32 = object::elf::R_PPC64_IRELATIVE;
/// Whether stubs lie among the functions, rather than in sections of their own.
pub const IS_AMONG_FUNCTIONS: bool = true;

/// `std r2, 24(r1)`
const SAVE_TOC: u32 = 0xf841_0018;
const LONGEST_STUB: usize = 5;
/// r2 points this far into the GOT, so that a signed offset reaches more of it.
const TOC_BIAS: i64 = 0x8000;

/// The stub around `offset` in the `code` of a section that starts at `address`.
pub fn stub_at(code: &[u8], address: u64, offset: u64) -> Option<Stub> {
    let here = offset as usize / 4 * 4;
    let ahead = words(code.get(here..)?).take(LONGEST_STUB).position(|word| word == JUMP)?;
    let end = here + 4 * ahead + 4;
    let mut backwards = words(&code[..end]).rev().skip(1);
    let [aim, load, before, first] = std::array::from_fn(|_| backwards.next().unwrap_or(0));
    let low = signed_field(load & !3, 0, 16);
    let in_got = |distance: i64| Stub::JumpsThroughGot { offset: TOC_BIAS + distance };
    let (stub, instructions, earlier) = match (before >> 16, load >> 16) {
        // `addis r12, r2, …; ld r12, …(r12)`
        (0x3d82, 0xe98c) => (in_got((signed_field(before, 0, 16) << 16) + low), 4, first),
        // `ld r12, …(r2)`
        (_, 0xe982) => (in_got(low), 3, before),
        // `pld r12, …`, which is relative to the pc.
        (0x0410..=0x0413, 0xe580) => {
            let distance = signed_field(before, 0, 18) << 16 | i64::from(load & 0xffff);
            let slot = address.wrapping_add(end as u64 - 16).wrapping_add_signed(distance);
            (Stub::JumpsThrough { slot }, 4, first)
        }
        _ => return None,
    };
    let is_inside = ahead < instructions + usize::from(earlier == SAVE_TOC);
    (aim == AIM_AT_FUNCTION && is_inside).then_some(stub)
}

/// No slot points at the stubs, so in a file without sections they cannot be found.
pub fn around<'a>(_code_at: impl Fn(u64) -> &'a [u8], _first: u64) -> Vec<Range<u64>> {
    Vec::new()
}
