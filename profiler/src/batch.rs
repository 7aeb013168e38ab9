//! What passes from the threads that follow the kernel to the one that builds profiles.

use std::sync::Arc;

use profiler_common::count::{Count, CountKey};
use profiler_common::frame::Frame;
use profiler_common::reason::Reason;
use profiler_common::stack::{Stack, StackId};

use crate::binaries::CodeNews;
use crate::profile::Profile;

/// Where to send the profile that ends with a batch.
pub type Reply = tokio::sync::oneshot::Sender<Profile>;

/// One drain of the kernel's counts, with the frames of each stack.
#[derive(Default)]
pub struct Batch {
    pub end_ns: u64,
    pub code_news: Vec<CodeNews>,
    pub counts: Vec<(CountKey, Count, Arc<RawStack>)>,
    pub missed_ticks: u64,
    pub throttles: u64,
    /// In the last batch: the kernel's own count of the samples in the whole recording.
    pub admitted: Option<u64>,
    pub reply: Option<Reply>,
}

/// A stack whose frames have no names yet.
#[derive(Debug)]
pub struct RawStack {
    pub id: StackId,
    /// The innermost frame comes first.
    pub frames: Box<[Frame]>,
    /// Why the stack is truncated or lost.
    pub flaw: Option<Reason>,
}

impl From<&Stack> for RawStack {
    fn from(stack: &Stack) -> Self {
        Self { id: stack.id(), frames: stack.frames().into(), flaw: stack.truncation() }
    }
}
