//! How to get from one frame to its caller, in 48 bits.

use bytemuck::Contiguous;

use super::register::{BP, SP};
use crate::reason::Reason;

/// `add $8,%rsp; ret` as a little-endian word, and the mask of its five bytes.
const POP_AND_RETURN: (u64, u64) = (0xc3_08c4_8348, 0xff_ffff_ffff);

/// The CFA (canonical frame address) is the caller's stack pointer. Unless a kind says otherwise,
/// the return address is the word below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Kind {
    /// The outermost frame.
    Root,
    /// The file has a rule that this format cannot hold.
    Unsupported,
    /// CFA = register + offset.
    Offset,
    /// CFA = the word at register + offset, as in a realigned frame.
    Indirect,
    /// As `Indirect`, plus 8: hand-written code that saved its entry stack pointer.
    IndirectPlusWord,
    /// CFA = stack pointer + offset, and the register holds the return address, as in `vfork`.
    ReturnInRegister,
    /// The trampoline that a signal handler returns to.
    Signal,
    /// Just after the `clone` system call: a leaf in the parent, the root in the child.
    AfterClone,
    /// No rule, so try the frame pointer. The offset is the [`Reason`] to give if that fails.
    FramePointer,
    /// A frame-pointer step that may land on another stack.
    SwitchStack,
}

/// Where the caller's value of a callee-saved register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Saved(u8);

impl Saved {
    pub const UNCHANGED: Self = Self(0);
    pub const LOST: Self = Self(0xff);
    /// Where `push %rbp` puts it on entry.
    pub const PUSHED_FIRST: Self = Self(3);
    const FROM_FRAME_POINTER: u8 = 0x80;

    pub fn at_cfa(offset: i64) -> Self {
        Self::slot(offset, 0)
    }

    pub fn at_frame_pointer(offset: i64) -> Self {
        Self::slot(offset, Self::FROM_FRAME_POINTER)
    }

    fn slot(offset: i64, base: u8) -> Self {
        match offset {
            -1000..=0 if offset % 8 == 0 => Self(base | (1 - offset / 8) as u8),
            _ => Self::LOST,
        }
    }

    #[inline(always)]
    fn needs_frame_pointer(self) -> bool {
        self != Self::LOST && self.0 & Self::FROM_FRAME_POINTER != 0
    }

    #[inline(always)]
    pub(crate) fn address(self, cfa: u64, frame_pointer: u64) -> u64 {
        let base = if self.0 & Self::FROM_FRAME_POINTER == 0 { cfa } else { frame_pointer };
        base.wrapping_add(8).wrapping_sub(u64::from(self.0 & !Self::FROM_FRAME_POINTER) * 8)
    }
}

/// Only `bp` and `bx` are followed from frame to frame: no compiler bases a calling frame on
/// another register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub kind: Kind,
    pub register: u8,
    pub offset: i32,
    pub bp: Saved,
    pub bx: Saved,
}

impl Rule {
    pub const BITS: u32 = 48;
    pub const MAX_OFFSET: i64 = (1 << 23) - 1;

    #[inline(always)]
    pub const fn of_kind(kind: Kind) -> Self {
        Self { kind, register: SP, offset: 0, bp: Saved::UNCHANGED, bx: Saved::UNCHANGED }
    }

    /// The return address is `bytes` above the stack pointer, and no register has changed.
    #[inline(always)]
    pub const fn frameless(bytes: i32) -> Self {
        Self { offset: bytes.wrapping_add(8), ..Self::of_kind(Kind::Offset) }
    }

    #[inline(always)]
    pub const fn frame_pointer(on_failure: Reason) -> Self {
        Self {
            kind: Kind::FramePointer,
            register: BP,
            offset: on_failure as i32,
            bp: Saved::PUSHED_FIRST,
            bx: Saved::LOST,
        }
    }

    /// For anonymous code, given the eight bytes at the return address. It has a frame pointer or
    /// nothing to go by, except for a bare trampoline such as Python's.
    #[inline(always)]
    pub const fn for_anonymous_code(next_bytes: u64) -> Self {
        if next_bytes & POP_AND_RETURN.1 == POP_AND_RETURN.0 {
            Self::frameless(8)
        } else {
            Self::frame_pointer(Reason::NoFramePointer)
        }
    }

    /// Whether it is of the commonest kind, whose step reads nothing but the return address.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.kind == Kind::Offset && !self.saves_by_frame_pointer()
    }

    #[inline(always)]
    pub(crate) fn saves_by_frame_pointer(self) -> bool {
        self.bp.needs_frame_pointer() || self.bx.needs_frame_pointer()
    }

    #[inline(always)]
    pub const fn pack(self) -> u64 {
        self.kind as u64
            | (self.register as u64 & 0xf) << 4
            | (self.offset as u64 & 0xff_ffff) << 8
            | (self.bp.0 as u64) << 32
            | (self.bx.0 as u64) << 40
    }

    #[inline(always)]
    pub fn unpack(bits: u64) -> Self {
        Self {
            kind: Kind::from_integer(bits as u8 & 0xf).unwrap_or(Kind::Unsupported),
            register: bits as u8 >> 4,
            offset: bits as i32 >> 8,
            bp: Saved((bits >> 32) as u8),
            bx: Saved((bits >> 40) as u8),
        }
    }
}
