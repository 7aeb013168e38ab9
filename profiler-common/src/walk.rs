//! The stack walk. The kernel runs it on live memory, and user space on a copy.

use crate::arch::{Cursor, Rule};
use crate::frame::Frame;
use crate::reason::Reason;
use crate::stack::Stack;

/// The walked thread's stack.
pub trait Memory {
    fn word(&mut self, address: u64) -> Option<u64>;
}

/// The walked process's code.
pub trait Code {
    fn locate(&mut self, address: u64) -> Located;
}

pub enum Located {
    /// The frame at that address, and its packed [`Rule`].
    Code(Frame, u64),
    NotCode,
    /// The cache cannot tell.
    Miss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    More,
    /// The stack is whole, or marked with the reason why not.
    Done,
    /// Nothing changed: the same step can be tried again with more rules.
    Miss,
}

impl Cursor {
    /// Adds the current frame to `stack`, and moves to its caller.
    #[inline(always)]
    pub fn advance(&mut self, stack: &mut Stack, process: &mut (impl Code + Memory)) -> Progress {
        let outcome = match process.locate(self.pc) {
            Located::Miss => return Progress::Miss,
            Located::NotCode => Err(self.not_code_reason()),
            Located::Code(frame, rule) if !stack.push(self.shown(frame, rule)) => {
                Err(Reason::TooDeep)
            }
            Located::Code(..) if self.is_leaf_only() => Err(Reason::Compat32),
            Located::Code(_, rule) => self.step(Rule::unpack(rule), process),
        };
        stack.note_frame_end(self.sp());
        outcome.unwrap_or_else(|reason| {
            stack.truncate(reason);
            Progress::Done
        })
    }

    /// As [`Self::advance`], for the commonest kind of frame alone, which makes it small enough to
    /// unroll. For any other frame, and on any failure, it changes nothing and returns false.
    /// It must not be used while the stack awaits its anchor.
    #[inline(always)]
    pub fn advance_if_plain(
        &mut self,
        stack: &mut Stack,
        process: &mut (impl Code + Memory),
    ) -> bool {
        let Located::Code(frame, rule) = process.locate(self.pc) else { return false };
        let rule = Rule::unpack(rule);
        rule.is_plain()
            && !self.is_leaf_only()
            && stack.has_room()
            && self.step(rule, process) == Ok(Progress::More)
            && stack.push(frame)
    }
}
