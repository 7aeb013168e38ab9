//! Rules for the machine code that toolchains leave undescribed: here, stubs and the C runtime.
//!
//! Each function takes the `code` at an address. Where its rules overlap, the later one holds.

use std::ops::Range;

use profiler_common::arch::{Kind, Rule, Saved};

use super::encoding::*;
use super::instructions::flow;
use crate::arch::Flow;

type Stretch = (Range<u64>, Rule);

const FRAMELESS: Rule = Rule::frameless(0);
const CALLING: Rule = Rule { return_address: Saved::USUAL, ..Rule::of_kind(Kind::BackChain) };
/// `trampolines` is given this much of the code that follows, which has rules of its own.
const LOOKAHEAD_BYTES: usize = 16;

/// A program's `_start` and the loader's have no rules. Each first passes on the stack pointer.
pub fn entry_point(code: &[u8], entry: u64) -> Option<Stretch> {
    // `mr r9, r1` and `mr r3, r1`
    words(code).take(4).find(|word| matches!(word, 0x7c29_0b78 | 0x7c23_0b78))?;
    let jump = words(code).take(16).position(|word| word >> 26 == opcode::BRANCH)?;
    Some((entry..entry.saturating_add(4 * jump as u64 + 4), Rule::of_kind(Kind::Root)))
}

/// glibc ends its rules early in two places, where the code goes on to run on another stack.
pub fn after_clone<'a>(code_at: impl Fn(u64) -> &'a [u8], rules_end: u64) -> Vec<Stretch> {
    /// `li r0, __NR_clone`
    const CLONE: u32 = 0x3800_0078;
    /// `ld r1, 0(r1)`, to which `makecontext` has a coroutine return.
    const ENDS_A_CONTEXT: u32 = 0xe821_0000;
    /// It takes the link register for itself, so glibc saves that first.
    const SCV: u32 = 0x4400_0001;
    let code = || placed(code_at(rules_end), rules_end).take(24);
    match code().next() {
        Some((ENDS_A_CONTEXT, _)) => {
            vec![(rules_end.saturating_sub(1)..rules_end, Rule::of_kind(Kind::Root))]
        }
        Some((CLONE, _)) => {
            // `bne cr1` parts the two.
            let end = code().find(|(word, _)| word >> 16 & 0xfc1f == 0x4006).map(|it| it.1);
            let either = Rule::of_kind(Kind::AfterClone);
            let saved = Rule { return_address: Saved::USUAL, ..either };
            let scv = code().find(|&(word, _)| word == SCV).map(|it| it.1);
            let whole = end.map(|end| (rules_end..end.saturating_add(4), either));
            whole.into_iter().chain(scv.map(|at| (at..at.saturating_add(12), saved))).collect()
        }
        _ => Vec::new(),
    }
}

/// No function starts where a coroutine returns to: see [`after_clone`].
pub fn ends_a_context(_code: &[u8]) -> bool {
    false
}

/// The rules that the instructions of any undescribed `code` imply.
pub fn trampolines(code: &[u8], address: u64) -> impl Iterator<Item = Stretch> {
    let code = code.get((address.wrapping_neg() % 4) as usize..).unwrap_or_default();
    let (start, own_bytes) =
        (address.wrapping_add(3) & !3, code.len().saturating_sub(LOOKAHEAD_BYTES));
    implied(code, start, own_bytes).into_iter()
}

/// No function is known whose rule is wrong at its start.
pub fn misdescribed_start(_code: &[u8], _start: u64) -> Option<Stretch> {
    None
}

/// The C runtime's `_init` and `_fini`, which may lie too close to described code to be noticed.
pub fn loader_call(code: &[u8], start: u64) -> Vec<Stretch> {
    const RETURN: u32 = 0x4e80_0020;
    let bytes = words(code).take(32).position(|word| word == RETURN).map_or(0, |at| 4 * at + 4);
    implied(&code[..bytes], start, bytes)
}

/// A section of this name holds only the slots, or the way to the lazy binder.
pub fn plt<'a>(
    _code_at: impl Fn(u64) -> &'a [u8],
    _plt: &Range<u64>,
    _wanted: &Range<u64>,
) -> Vec<Stretch> {
    Vec::new()
}

/// The rules for the first `bytes` of `code`. A return or a call shows the state of the frame, and
/// the instructions before it are undone in turn.
fn implied(code: &[u8], address: u64, bytes: usize) -> Vec<Stretch> {
    let (words, mut stretches) = (Vec::from_iter(words(code)), Vec::<Stretch>::new());
    let mut rule = None;
    for (index, &word) in words.iter().enumerate().rev() {
        let at = address.wrapping_add(4 * index as u64);
        let previous = index.checked_sub(1).map_or(0, |index| words[index]);
        rule = match flow(word, at, previous) {
            Flow::Return => Some(FRAMELESS),
            Flow::Call if word >> 26 != opcode::SYSTEM_CALL => Some(CALLING),
            Flow::IndirectJump
                if words[..index].iter().rev().take(4).any(|&it| it == AIM_AT_FUNCTION) =>
            {
                Some(FRAMELESS)
            }
            // Each unbound slot leads to such a jump, to code that starts by saving the link register.
            Flow::Jump(target) => {
                let first = words.get((target.wrapping_sub(address) / 4) as usize);
                first.is_some_and(|&first| reads_link(first)).then_some(FRAMELESS)
            }
            Flow::Next | Flow::Branch(_) | Flow::Call => before(word, rule),
            _ => None,
        };
        match (rule.filter(|_| 4 * index < bytes), stretches.last_mut()) {
            (Some(rule), Some((next, its))) if *its == rule && next.start == at.wrapping_add(4) => {
                next.start = at;
            }
            (Some(rule), _) => stretches.push((at..at.saturating_add(4), rule)),
            (None, _) => {}
        }
    }
    stretches
}

/// The rule at an instruction that goes on to the next, given the rule there.
fn before(word: u32, after: Option<Rule>) -> Option<Rule> {
    let (register, base) = (first_register(word), second_register(word));
    let is_load = word >> 26 == opcode::LOAD;
    // `stdu` or `stdux`
    if pushed_bytes(word).is_some() || word & 0xffff_07ff == 0x7c21_016a {
        return Some(FRAMELESS);
    }
    let after = after?;
    let with = |return_address| Some(Rule { return_address, ..after });
    if word & !(31 << 21) == 0x7c08_03a6 {
        // `mtlr`
        with(Saved::InRegister(register as u8))
    } else if after.return_address == Saved::InRegister(register as u8) && is_load {
        let is_frameless = after.kind == Kind::Offset && base == SP;
        with(if is_frameless { Saved::Above(word as i8 & !3) } else { Saved::USUAL })
    } else if reads_link(word) && after.return_address == Saved::InRegister(register as u8) {
        with(Saved::InLink)
    } else if register == SP && (is_load || word >> 26 == opcode::ADD_CONSTANT) {
        Some(Rule { kind: Kind::BackChain, ..after })
    } else {
        Some(after)
    }
}
