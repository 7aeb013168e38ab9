//! Every way for a sample to be less than whole.

use bytemuck::Contiguous;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Contiguous)]
#[repr(u8)]
pub enum Reason {
    TooDeep = 1,
    NoRules,
    NoFramePointer,
    UnsupportedRule,
    CorruptStack,
    UnreadableStack,
    BeyondCopy,
    CopyRingFull,
    UnknownMapping,
    FileOutOfReach,
    Compat32,
    SwitchRate,
    ThreadMovedOn,
    RecordingEnded,
    ScriptFramesUnread,
    CorruptScriptFrames,
    FramesInHeap,
    // From here on, nothing of the stack was stored.
    CountsFull,
    StackRingFull,
    WaitsFull,
    CallsFull,
    HeapFull,
    Nested,
}

impl Reason {
    /// The size of an array indexed by reason.
    pub const SLOTS: usize = Self::MAX_VALUE as usize + 1;

    #[inline(always)]
    pub fn from_code(code: u64) -> Option<Self> {
        Self::from_integer(u8::try_from(code).ok()?)
    }

    pub fn is_lost(self) -> bool {
        self >= Self::CountsFull
    }

    /// As it appears in `[truncated: …]`, `[lost: …]` and `--stats`.
    pub fn name(self) -> &'static str {
        match self {
            Self::TooDeep => "too deep",
            Self::NoRules => "no unwind rules",
            Self::NoFramePointer => "no frame pointer",
            Self::UnsupportedRule => "unsupported rule",
            Self::CorruptStack => "corrupt stack",
            Self::UnreadableStack => "unreadable stack",
            Self::BeyondCopy => "beyond the stack copy",
            Self::CopyRingFull => "copy ring full",
            Self::UnknownMapping => "unknown mapping",
            Self::FileOutOfReach => "file out of reach",
            Self::Compat32 => "32-bit process",
            Self::SwitchRate => "switch rate",
            Self::ThreadMovedOn => "thread moved on",
            Self::RecordingEnded => "recording ended",
            Self::ScriptFramesUnread => "script frames not read",
            Self::CorruptScriptFrames => "corrupt script frames",
            Self::FramesInHeap => "virtual thread's frames in the heap",
            Self::CountsFull => "count map full",
            Self::StackRingFull => "stack ring full",
            Self::WaitsFull => "thread table full",
            Self::CallsFull => "call table full",
            Self::HeapFull => "heap table full",
            Self::Nested => "nested event",
        }
    }
}
