//! One frame of a stack, in one word: a kind, and a payload that depends on it.
//!
//! | Top bits | Kind | Payload |
//! |---|---|---|
//! | `1` | Kernel | The address itself, whose top bit is always set |
//! | `01` | Script | A 45-bit function id, an entry flag and a 16-bit position |
//! | `001` | Anonymous code | A 29-bit code id and the lower half of the address |
//! | `000` | A file's code | A 29-bit code id and a 32-bit file offset |

use bytemuck::{Pod, Zeroable};

const KERNEL: u64 = 1 << 63;
const SCRIPT: u64 = 1 << 62;
const ENTRY: u64 = 1 << 16;
const FUNCTION_SHIFT: u32 = 17;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Frame(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload {
    Kernel {
        address: u64,
    },
    Native {
        code: CodeId,
        offset: u32,
    },
    /// What the position means is up to the function's runtime.
    Script {
        function: ScriptId,
        position: u16,
        /// Native code called this frame, so the frames after it belong to another native frame.
        is_entry: bool,
    },
}

/// A file has one code id in every process, so processes share stacks. Anonymous code has one for
/// each process and each 4 GiB of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeId(pub u32);

impl CodeId {
    const ANONYMOUS: u32 = 1 << 29;
    pub const MAX_SERIAL: u32 = Self::ANONYMOUS - 1;

    pub const fn new(serial: u32, is_anonymous: bool) -> Self {
        Self(serial & Self::MAX_SERIAL | if is_anonymous { Self::ANONYMOUS } else { 0 })
    }

    /// Anonymous code has no unwind rules to look up.
    #[inline(always)]
    pub const fn is_anonymous(self) -> bool {
        self.0 & Self::ANONYMOUS != 0
    }
}

/// A script function: a hash of what it is called and where it is written. Or a hash of a
/// [`Site`](crate::runtimes::steps::Site).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ScriptId(pub u64);

impl ScriptId {
    const BITS: u32 = 62 - FUNCTION_SHIFT;
    const SITE: u64 = 1 << (Self::BITS - 1);
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub const fn from_hash(hash: u64) -> Self {
        Self(hash >> (65 - Self::BITS))
    }

    #[inline(always)]
    pub const fn of_site(hash: u64) -> Self {
        Self(Self::from_hash(hash).0 | Self::SITE)
    }

    /// A site's frame is in its place among the native frames from the start.
    pub const fn is_site(self) -> bool {
        self.0 & Self::SITE != 0
    }
}

impl Frame {
    /// No code has the id 0.
    pub const NONE: Self = Self(0);
    /// Stands for a call from native code, in a runtime that does not flag the frame itself.
    pub const ENTRY: Self = Self::script(ScriptId::NONE, 0, true);
    /// Follows the native frame that runs the innermost script frames.
    pub const ANCHOR: Self = Self::script(ScriptId::NONE, 0, false);
    /// Comes before a function that an extension has written in C. The extension's native frames
    /// lie between that function and the script frames that it has called.
    pub const EXTENSION: Self = Self::script(ScriptId::NONE, 1, false);
    /// Stands for a frame of code that a chained runtime has generated. It is not shown.
    pub const GENERATED: Self = Self::script(ScriptId::NONE, 2, false);

    pub const fn native(code: CodeId, offset: u32) -> Self {
        Self((code.0 as u64) << 32 | offset as u64)
    }

    #[inline(always)]
    pub const fn script(function: ScriptId, position: u16, is_entry: bool) -> Self {
        Self(SCRIPT | function.0 << FUNCTION_SHIFT | (is_entry as u64 * ENTRY) | position as u64)
    }

    pub const fn payload(self) -> Payload {
        if self.0 & KERNEL != 0 {
            Payload::Kernel { address: self.0 }
        } else if self.0 & SCRIPT != 0 {
            let function = ScriptId((self.0 & !SCRIPT) >> FUNCTION_SHIFT);
            Payload::Script { function, position: self.0 as u16, is_entry: self.0 & ENTRY != 0 }
        } else {
            Payload::Native { code: self.code(), offset: self.offset() }
        }
    }

    /// The code id of a frame that is known to be native.
    #[inline(always)]
    pub const fn code(self) -> CodeId {
        CodeId((self.0 >> 32) as u32)
    }

    /// The offset of a frame that is known to be native.
    #[inline(always)]
    pub const fn offset(self) -> u32 {
        self.0 as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_keeps_its_whole_payload() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in [0, u64::MAX].into_iter().chain((0..1000).map(|_| random.u64(..))) {
            let (function, position) = (ScriptId::of_site(bits), bits as u16);
            let is_entry = bits % 3 == 0;
            let script = Payload::Script { function, position, is_entry };
            assert_eq!(Frame::script(function, position, is_entry).payload(), script);

            let (code, offset) = (CodeId::new((bits >> 32) as u32, bits % 2 == 1), bits as u32);
            assert_eq!(Frame::native(code, offset).payload(), Payload::Native { code, offset });
            assert_eq!(code.is_anonymous(), bits % 2 == 1);

            let address = bits | KERNEL;
            assert_eq!(Frame(address).payload(), Payload::Kernel { address });
        }
    }
}
