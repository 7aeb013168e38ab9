//! How to get from one frame to its caller, in 48 bits.

use bytemuck::Contiguous;

use super::register::{FRAME_POINTER, SP};
use crate::reason::Reason;

/// The bits of a distance, which counts words.
const WORDS: u64 = (1 << 19) - 1;

/// The CFA (canonical frame address) is the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Kind {
    /// The outermost frame.
    Root,
    /// The file has a rule that this format cannot hold.
    Unsupported,
    /// CFA = register + offset.
    Offset,
    /// CFA = stack pointer + offset, and the register holds the return address.
    ReturnInRegister,
    /// The trampoline that a signal handler returns to.
    Signal,
    /// Just after the `clone` system call: a leaf in the parent, the root in the child.
    AfterClone,
    /// No rule, so try the frame pointer. The offset is 8 times the [`Reason`] to give if that fails.
    FramePointer,
    /// A frame-pointer step that may land on another stack.
    SwitchStack,
}

/// Where the caller's frame pointer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Saved {
    Unchanged,
    /// Just below the return address. The two make a frame record.
    InRecord,
    Lost,
}

/// Only the frame pointer is followed from frame to frame: no compiler bases a calling frame on
/// another register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub kind: Kind,
    pub register: u8,
    pub offset: u32,
    /// How far below the CFA the return address is; or 0 while it is in the link register.
    pub return_address: u32,
    pub frame_pointer: Saved,
}

impl Rule {
    pub const BITS: u32 = 48;
    pub const MAX_OFFSET: i64 = WORDS as i64 * 8;

    #[inline(always)]
    pub const fn of_kind(kind: Kind) -> Self {
        Self { kind, register: SP, offset: 0, return_address: 0, frame_pointer: Saved::Unchanged }
    }

    /// The stack has grown by `bytes`, and no register has changed.
    #[inline(always)]
    pub const fn frameless(bytes: u32) -> Self {
        Self { offset: bytes, ..Self::of_kind(Kind::Offset) }
    }

    #[inline(always)]
    pub const fn frame_pointer(on_failure: Reason) -> Self {
        let offset = on_failure as u32 * 8;
        Self { register: FRAME_POINTER, offset, ..Self::of_kind(Kind::FramePointer) }
    }

    /// Anonymous code has a frame record or nothing to go by.
    #[inline(always)]
    pub const fn for_anonymous_code(_next_bytes: u64) -> Self {
        Self::frame_pointer(Reason::NoFramePointer)
    }

    /// Whether it is of the commonest kind, whose step reads nothing but the return address.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.kind == Kind::Offset
    }

    #[inline(always)]
    pub const fn pack(self) -> u64 {
        self.kind as u64
            | (self.register as u64 & 0x1f) << 3
            | (self.frame_pointer as u64) << 8
            | ((self.offset as u64 / 8) & WORDS) << 10
            | ((self.return_address as u64 / 8) & WORDS) << 29
    }

    #[inline(always)]
    pub fn unpack(bits: u64) -> Self {
        Self {
            kind: Kind::from_integer(bits as u8 & 7).unwrap_or(Kind::Unsupported),
            register: bits as u8 >> 3,
            frame_pointer: Saved::from_integer((bits >> 8) as u8 & 3).unwrap_or(Saved::Lost),
            offset: (bits >> 10 & WORDS) as u32 * 8,
            return_address: (bits >> 29 & WORDS) as u32 * 8,
        }
    }
}
