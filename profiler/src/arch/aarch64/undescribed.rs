//! Rules for the few stretches of machine code that toolchains leave undescribed.
//!
//! Each function takes the `code` at an address. Where its rules overlap, the later one holds.

use std::ops::Range;

use profiler_common::arch::{Kind, Rule, Saved};

use super::encoding::{LANDING_MARK, NOP, words};
use super::plt;

const PUSH_RECORD: u32 = 0xa9bf_7bfd;
const PLT_HEADER_BYTES: u64 = 32;

type Stretch = (Range<u64>, Rule);

fn starting_at(address: u64, instructions: usize) -> Range<u64> {
    address..address.saturating_add(4 * instructions as u64)
}

fn after_marks(code: &[u8]) -> impl Iterator<Item = u32> {
    words(code).take(8).skip_while(|word| [NOP, LANDING_MARK].contains(word))
}

/// musl's `_start` has no rules. It clears the frame pointer and the link register, and jumps.
pub fn entry_point(code: &[u8], entry: u64) -> Option<Stretch> {
    let clears = after_marks(code).take(2).eq([0xd280_001d, 0xd280_001e]);
    clears.then(|| (starting_at(entry, 8), Rule::of_kind(Kind::Root)))
}

/// glibc's rules for the end of `clone` are wrong in the child.
pub fn after_clone<'a>(code_at: impl Fn(u64) -> &'a [u8], rules_end: u64) -> Option<Stretch> {
    // svc #0; cmp x0, #0; and then b.eq
    const CALL_AND_TEST: [u8; 8] = [0x01, 0x00, 0x00, 0xd4, 0x1f, 0x00, 0x00, 0xf1];
    let mut places = (3..=8).filter_map(|back| rules_end.checked_sub(4 * back));
    let call = places.find(|&address| {
        let next =
            code_at(address).strip_prefix(&CALL_AND_TEST).and_then(|rest| words(rest).next());
        next.is_some_and(|word| word & 0xff00_001f == 0x5400_0000)
    })?;
    Some((starting_at(call, 3), Rule::of_kind(Kind::AfterClone)))
}

/// Whether this is glibc's `__startcontext`. `makecontext` has a coroutine return to its first
/// byte, with no call before it.
pub fn ends_a_context(code: &[u8]) -> bool {
    // mov x0, x19; cbz or cbnz x0; and then a jump to `setcontext` or to `exit`.
    let [first, second, third] = Vec::from_iter(after_marks(code).take(3))[..] else {
        return false;
    };
    first == 0xaa13_03e0 && second & 0xfe00_001f == 0xb400_0000 && third >> 26 == 5
}

/// The places in `code` that are returned to with no call before them: here, the vDSO's trampoline
/// for signal handlers, and the end of a fiber of Boost.Context.
pub fn trampolines(code: &[u8], address: u64) -> impl Iterator<Item = Stretch> {
    // mov x8, #__NR_rt_sigreturn; svc #0
    const SIGNAL_RETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
    // str x1, [x0, #0x98]; ret; and then, to exit, mov x0, #0
    const FIBER_END: [u32; 3] = [0xf900_4c01, 0xd65f_03c0, 0xd280_0000];
    (0..code.len()).zip(address..).filter_map(move |(at, start)| {
        let end = start.saturating_add(8);
        if code[at..].starts_with(&SIGNAL_RETURN) {
            Some((start.saturating_sub(1)..end, Rule::of_kind(Kind::Signal)))
        } else {
            let is_fiber_end = words(&code[at..]).take(3).eq(FIBER_END);
            is_fiber_end.then(|| (end - 1..end, Rule::of_kind(Kind::Root)))
        }
    })
}

/// The rule at the start of a function whose own is wrong there. glibc's lazy binder describes
/// what the PLT has pushed only from its second instruction.
pub fn misdescribed_start(code: &[u8], start: u64) -> Option<Stretch> {
    // stp x8, x9, [sp, #-208]!
    let is_binder = after_marks(code).next() == Some(0xa9b3_27e8);
    is_binder.then(|| (starting_at(start, 1), Rule { return_address: 8, ..Rule::frameless(16) }))
}

/// The C runtime's `_init` and `_fini`. Every process runs them, and their first instruction is
/// often a page fault.
pub fn loader_call(code: &[u8], start: u64) -> Vec<Stretch> {
    const POP_RECORD: u32 = 0xa8c1_7bfd;
    let find = |wanted| words(code).take(8).position(|word| word == wanted);
    let Some((push, pop)) = find(PUSH_RECORD).zip(find(POP_RECORD)) else { return Vec::new() };
    let framed = Rule { return_address: 8, frame_pointer: Saved::InRecord, ..Rule::frameless(16) };
    let body = starting_at(start, push + 1).end..starting_at(start, pop + 1).end;
    vec![(starting_at(start, pop + 2), Rule::frameless(0)), (body, framed)]
}

/// No stub has a frame, but the header that calls the lazy binder pushes two registers.
pub fn plt<'a>(
    code_at: impl Fn(u64) -> &'a [u8],
    plt: &Range<u64>,
    wanted: &Range<u64>,
) -> Vec<Stretch> {
    let mut rules = vec![(plt.clone(), Rule::frameless(0))];
    let header_end = plt.start.saturating_add(PLT_HEADER_BYTES);
    if (plt.start..header_end).contains(&wanted.start.max(plt.start))
        && let Some(push) = words(code_at(plt.start)).take(2).position(|word| word == plt::PUSH)
    {
        rules.push((starting_at(plt.start, push + 1).end..header_end, Rule::frameless(16)));
    }
    rules
}
