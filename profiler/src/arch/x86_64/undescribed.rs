//! Rules for the few stretches of machine code that toolchains leave undescribed.
//!
//! Each function takes the `code` at an address. Where its rules overlap, the later one holds.

use std::ops::Range;

use profiler_common::arch::{Kind, Rule, Saved};

use super::ENDBR64;

const PLT_ENTRY_BYTES: u64 = 16;

type Stretch = (Range<u64>, Rule);

fn starting_at(address: u64, bytes: usize) -> Range<u64> {
    address..address.saturating_add(bytes as u64)
}

/// The loader's `_start` has no rules, and neither has musl's.
pub fn entry_point(code: &[u8], entry: u64) -> Option<Stretch> {
    const JUMP_TO_PROGRAM: [u8; 3] = [0x41, 0xff, 0xe4];
    let length = match code.strip_prefix(ENDBR64).unwrap_or(code) {
        // glibc's loader: mov %rsp,%rdi, and in the end jmp *%r12.
        [0x48, 0x89, 0xe7, ..] => {
            code.windows(3).take(160).position(|it| it == JUMP_TO_PROGRAM).map_or(8, |at| at + 3)
        }
        // xor %rbp,%rbp, and the first call.
        [0x48, 0x31, 0xed, ..] => 22,
        // An old glibc's: xor %ebp,%ebp, and in the end hlt.
        [0x31, 0xed, ..] if code.get(41) == Some(&0xf4) => 42,
        _ => return None,
    };
    Some((starting_at(entry, length), Rule::of_kind(Kind::Root)))
}

/// glibc ends the rules of `clone` just before its system call, since they would be wrong in the child.
pub fn after_clone<'a>(code_at: impl Fn(u64) -> &'a [u8], rules_end: u64) -> Option<Stretch> {
    // syscall; test %rax,%rax; jl; jz; ret
    code_at(rules_end)
        .starts_with(&[0x0f, 0x05, 0x48, 0x85, 0xc0])
        .then(|| (starting_at(rules_end, 10), Rule::of_kind(Kind::AfterClone)))
}

/// Whether this is glibc's `__start_context`. `makecontext` has a coroutine return to its first
/// byte, with no call before it.
pub fn ends_a_context(code: &[u8]) -> bool {
    // mov %rbx,%rsp; mov (%rsp),%rdi
    let code = code.strip_prefix(ENDBR64).unwrap_or(code);
    code.starts_with(&[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24])
}

/// The places in `code` to which the fibers of Boost.Context, and of its many copies, return.
pub fn trampolines(code: &[u8], address: u64) -> impl Iterator<Item = Stretch> {
    // push %rbp; jmp *%rbx; and then, to exit, xor %rdi,%rdi; call
    let is_trampoline = |code: &[u8]| {
        let [0x55, 0xff, 0xe3, rest @ ..] = code else { return false };
        rest.strip_prefix(ENDBR64).unwrap_or(rest).starts_with(&[0x48, 0x31, 0xff, 0xe8])
    };
    (0..code.len()).filter(move |&at| code[at] == 0x55 && is_trampoline(&code[at..])).map(
        move |at| (starting_at(address.saturating_add(at as u64), 3), Rule::of_kind(Kind::Root)),
    )
}

/// No function is known whose rule is wrong at its start.
pub fn misdescribed_start(_code: &[u8], _start: u64) -> Option<Stretch> {
    None
}

/// The C runtime's `_init`, `_fini`, `frame_dummy` and `__do_global_dtors_aux`. Every process runs
/// them, and their first instruction is often a page fault.
pub fn loader_call(whole: &[u8], start: u64) -> Vec<Stretch> {
    let mut rules = Vec::new();
    let code = whole.strip_prefix(ENDBR64).unwrap_or(whole);
    let at = |index: usize| start.saturating_add((whole.len() - code.len() + index) as u64);
    let find = |bytes: &[u8]| code.windows(bytes.len()).take(64).position(|it| it == bytes);
    if !whole.is_empty() {
        rules.push((start..at(1), Rule::frameless(0)));
    }
    match code {
        // sub $8,%rsp; …; add $8,%rsp; ret
        [0x48, 0x83, 0xec, 0x08, ..] if let Some(add) = find(&[0x48, 0x83, 0xc4, 0x08, 0xc3]) => {
            rules.push((at(4)..at(add + 4), Rule::frameless(8)));
            rules.push((at(add + 4)..at(add + 5), Rule::frameless(0)));
        }
        // cmpb $0,completed; jne; push %rbp; …; pop %rbp; ret
        [0x80, 0x3d, _, _, _, _, 0x00, 0x75, _, 0x55, ..]
            if let Some(pop) = find(&[0x01, 0x5d, 0xc3]) =>
        {
            rules.push((start..at(pop + 3), Rule::frameless(0)));
            rules.push((
                at(10)..at(pop + 2),
                Rule { bp: Saved::PUSHED_FIRST, ..Rule::frameless(8) },
            ));
        }
        _ => {}
    }
    rules
}

/// Follows the pushes in a PLT. lld and mold describe none, and bfd's rule is a small program.
pub fn plt<'a>(
    code_at: impl Fn(u64) -> &'a [u8],
    plt: &Range<u64>,
    wanted: &Range<u64>,
) -> Vec<Stretch> {
    let mut rules = Vec::new();
    let first = wanted.start.saturating_sub(plt.start) / PLT_ENTRY_BYTES * PLT_ENTRY_BYTES;
    for entry in (plt.start + first..plt.end.min(wanted.end)).step_by(PLT_ENTRY_BYTES as usize) {
        let end = plt.end.min(entry.saturating_add(PLT_ENTRY_BYTES));
        let mut code = code_at(entry);
        // The header that calls the lazy binder is entered with the entry's index already pushed.
        let mut pushed = if code.starts_with(&[0xff, 0x35]) { 8 } else { 0 };
        let mut address = entry;
        while address < end {
            rules.push((address..end, Rule::frameless(pushed)));
            let (length, pushes) = match code {
                [0x68, ..] => (5, 8),
                [0xff, 0x35, ..] => (6, 8),
                [0x41, 0x53, ..] => (2, 8),
                [0xff, 0x25, ..] | [0x41, 0xbb, ..] => (6, 0),
                [0xf3, 0x0f, 0x1e, 0xfa, ..] => (4, 0),
                _ => break,
            };
            code = code.get(length..).unwrap_or_default();
            address = address.saturating_add(length as u64);
            pushed += pushes;
        }
    }
    rules
}
