//! How to get from one frame to its caller, in 48 bits.

use bytemuck::Contiguous;

use crate::reason::Reason;

/// The CFA (canonical frame address) is the caller's stack pointer. A function that has a frame
/// keeps that at the frame's lower end, as the *back chain*.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Kind {
    /// The outermost frame.
    Root,
    /// The file has a rule that this format cannot hold.
    Unsupported,
    /// CFA = stack pointer + offset.
    Offset,
    /// CFA = the back chain, as in a frame whose size varies.
    BackChain,
    /// The trampoline that calls a signal handler.
    Signal,
    /// Around the `clone` system call: a leaf in the parent, the root in the child.
    AfterClone,
    /// No rule, so try the back chain. The offset is the [`Reason`] to give if that fails.
    FramePointer,
    /// The same, in generated code. That may keep no chain, so a zero is no sign of the root.
    Generated,
    /// Go code that changes stacks. Go keeps no chain that would lead back.
    SwitchStack,
}

/// Where the return address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    InLink,
    InRegister(u8),
    /// This many bytes above the CFA, in the caller's frame. The vDSO puts it below.
    Above(i8),
    /// At the stack pointer, where Go puts it.
    AtStackPointer,
}

impl Saved {
    /// Where the ABI puts it.
    pub const USUAL: Self = Self::Above(16);
}

/// No register but the stack pointer is followed from frame to frame: the back chain stands in for
/// a frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub kind: Kind,
    pub offset: u32,
    pub return_address: Saved,
}

impl Rule {
    pub const BITS: u32 = 48;
    pub const MAX_OFFSET: i64 = u32::MAX as i64;

    #[inline(always)]
    pub const fn of_kind(kind: Kind) -> Self {
        Self { kind, offset: 0, return_address: Saved::InLink }
    }

    /// The stack has grown by `bytes`, and no register has changed.
    #[inline(always)]
    pub const fn frameless(bytes: u32) -> Self {
        Self { offset: bytes, ..Self::of_kind(Kind::Offset) }
    }

    #[inline(always)]
    pub const fn frame_pointer(on_failure: Reason) -> Self {
        Self { offset: on_failure as u32, ..Self::of_kind(Kind::FramePointer) }
    }

    /// Anonymous code has a back chain or nothing to go by.
    #[inline(always)]
    pub const fn for_anonymous_code(_next_bytes: u64) -> Self {
        Self { kind: Kind::Generated, ..Self::frame_pointer(Reason::NoFramePointer) }
    }

    /// Whether it is of the commonest kind, whose step reads nothing but the return address.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.kind == Kind::Offset && self.return_address == Saved::USUAL
    }

    #[inline(always)]
    pub const fn pack(self) -> u64 {
        let (place, detail) = match self.return_address {
            Saved::InLink => (0, 0),
            Saved::InRegister(register) => (1, register),
            Saved::Above(bytes) => (2, bytes as u8),
            Saved::AtStackPointer => (3, 0),
        };
        self.kind as u64 | place << 4 | (detail as u64) << 8 | (self.offset as u64) << 16
    }

    #[inline(always)]
    pub fn unpack(bits: u64) -> Self {
        let detail = (bits >> 8) as u8;
        Self {
            kind: Kind::from_integer(bits as u8 & 0xf).unwrap_or(Kind::Unsupported),
            offset: (bits >> 16) as u32,
            return_address: match bits >> 4 & 3 {
                0 => Saved::InLink,
                1 => Saved::InRegister(detail),
                2 => Saved::Above(detail as i8),
                _ => Saved::AtStackPointer,
            },
        }
    }
}
