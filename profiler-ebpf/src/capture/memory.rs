//! The current program, as a walk sees it: its stack, and the rule for each address.

use profiler_common::arch::Rule;
use profiler_common::cache::Mapped;
use profiler_common::frame::Frame;
use profiler_common::reason::Reason;
use profiler_common::runtimes::GeneratedCode;
use profiler_common::walk::{Code, Located, Memory};

use crate::sys::maps::Cache;
use crate::sys::{self, setting};

const WINDOW_WORDS: usize = 128;
const MEMO_BITS: u32 = 10;

/// The last block of stack that was read. One read serves several frames.
#[repr(C)]
pub struct Window {
    address: u64,
    words: [u64; WINDOW_WORDS],
}

impl Window {
    #[inline(always)]
    pub fn clear(&mut self) {
        // No block starts here: it has bits that `block_of` clears.
        self.address = u64::MAX;
    }

    /// Keeping the low bits makes an unaligned address a block of its own.
    #[inline(always)]
    fn block_of(address: u64) -> u64 {
        address & !(WINDOW_WORDS as u64 * 8 - 8)
    }

    #[inline(always)]
    fn held(&self, address: u64) -> Option<u64> {
        (Self::block_of(address) == self.address)
            .then(|| self.words[(address / 8) as usize % WINDOW_WORDS])
    }
}

impl Memory for Window {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        let block = Self::block_of(address);
        if block != self.address {
            self.clear();
            sys::read_user_into(&mut self.words, block).then_some(())?;
            self.address = block;
        }
        self.held(address)
    }
}

/// Recent answers from the cache, since most of a stack repeats from sample to sample.
#[repr(C)]
pub struct Memo {
    /// The salt differs for each version of each program's mappings.
    pub salt: u64,
    pub generated: Generated,
    /// The salted address, its frame and its packed rule.
    entries: [[u64; 3]; 1 << MEMO_BITS],
}

/// The generated code of the last program that had a chained runtime.
#[repr(C)]
pub struct Generated {
    program: u64,
    code: GeneratedCode,
}

impl Generated {
    #[inline(always)]
    pub fn set(&mut self, program: u64, code: GeneratedCode) {
        *self = Self { program, code };
    }
}

impl Memo {
    /// The salted address, and the only entry that can hold it.
    #[inline(always)]
    fn place(&mut self, address: u64) -> (u64, &mut [u64; 3], &Generated) {
        let tag = address ^ self.salt;
        let index = tag.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - MEMO_BITS);
        (tag, &mut self.entries[index as usize], &self.generated)
    }
}

/// Answers from the memo and the window alone, which takes no call.
pub struct Remembered<'a> {
    pub memo: &'a mut Memo,
    pub window: &'a mut Window,
}

impl Memory for Remembered<'_> {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.window.held(address)
    }
}

impl Code for Remembered<'_> {
    #[inline(always)]
    fn locate(&mut self, address: u64) -> Located {
        let (tag, entry, _) = self.memo.place(address);
        if entry[0] == tag { Located::Code(Frame(entry[1]), entry[2]) } else { Located::Miss }
    }
}

/// Fetches whatever is not remembered.
pub struct LiveProgram<'a> {
    pub cache: Cache<'a>,
    pub key: &'a u64,
    pub remembered: Remembered<'a>,
}

impl Memory for LiveProgram<'_> {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        self.remembered.window.word(address)
    }
}

impl Code for LiveProgram<'_> {
    #[inline(always)]
    fn locate(&mut self, address: u64) -> Located {
        let (tag, entry, generated) = self.remembered.memo.place(address);
        if entry[0] != tag {
            match look_up(self.cache, *self.key, address, entry, generated) {
                Lookup::Found => entry[0] = tag,
                Lookup::NotCode => return Located::NotCode,
                Lookup::Miss => return Located::Miss,
            }
        }
        Located::Code(Frame(entry[1]), entry[2])
    }
}

enum Lookup {
    Found,
    NotCode,
    Miss,
}

/// This is a function of its own, so that the verifier's paths through the searches meet again after it.
#[inline(never)]
fn look_up(
    cache: Cache<'_>,
    key: u64,
    address: u64,
    entry: &mut [u64; 3],
    generated: &Generated,
) -> Lookup {
    let address = if generated.program == key { generated.code.stand_in(address) } else { address };
    let frame = match cache.frame(key, address) {
        Some(Mapped::At(frame)) => frame,
        Some(Mapped::Outside(pages)) if pages == sys::current_task().memory().code_pages() => {
            return Lookup::NotCode;
        }
        _ => return Lookup::Miss,
    };
    let rule = if setting!(frame_pointers_only) != 0 {
        Rule::frame_pointer(Reason::NoFramePointer).pack()
    } else if frame.code().is_anonymous() {
        if generated.program == key && generated.code.holds(address) {
            (entry[1], entry[2]) = (Frame::GENERATED.0, generated.code.rule);
            return Lookup::Found;
        }
        let mut next_bytes = 0;
        sys::read_user_into(&mut next_bytes, address + 1);
        Rule::for_anonymous_code(next_bytes).pack()
    } else {
        let Some(rule) = cache.rule(frame) else { return Lookup::Miss };
        rule
    };
    (entry[1], entry[2]) = (frame.0, rule);
    Lookup::Found
}
