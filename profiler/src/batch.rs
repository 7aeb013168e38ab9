//! What passes from the threads that follow the kernel to the one that builds profiles.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::count::{Count, CountKey};
use profiler_common::frame::Frame;
use profiler_common::reason::Reason;
use profiler_common::stack::{Stack, StackId};

use crate::binaries::{CodeId, CodeNews};
use crate::profile::{CallStats, Profile};
use crate::runtimes::{Interpreter, Script};

/// Where to send the profile that ends with a batch.
pub type Reply = tokio::sync::oneshot::Sender<Profile>;

/// One drain of the kernel's counts, with the frames of each stack.
#[derive(Default)]
pub struct Batch {
    pub end_ns: u64,
    pub code_news: Vec<CodeNews>,
    pub counts: Vec<(CountKey, Count, Arc<RawStack>)>,
    /// For each time slice but the last: the length of `counts` at its end, and that time.
    pub slice_ends: Vec<(usize, u64)>,
    pub interpreters: HashMap<CodeId, Arc<Interpreter>>,
    /// The stacks of the wakers in `counts`.
    pub wakers: HashMap<StackId, Arc<RawStack>>,
    /// For each lock in `counts` that lies in a file: by its pid and its address, that file and its
    /// ELF address.
    pub locks_in_files: HashMap<(u32, u64), (CodeId, u64)>,
    pub calls: Vec<CallStats>,
    /// An estimate of the time that probes have cost the targets in the whole recording.
    pub probe_cost_ns: u64,
    pub missed_ticks: u64,
    pub throttles: u64,
    /// In the last batch: the kernel's own count of the samples in the whole recording.
    pub admitted: Option<u64>,
    pub reply: Option<Reply>,
}

/// A stack whose frames have no names yet.
pub struct RawStack {
    pub id: StackId,
    /// The innermost frame comes first.
    pub frames: Box<[Frame]>,
    /// What each script frame stands for, in the same order.
    pub functions: Box<[Arc<Script>]>,
    /// Why the stack is truncated or lost.
    pub flaw: Option<Reason>,
}

impl RawStack {
    pub fn bare(id: StackId, flaw: Option<Reason>) -> Self {
        Self { id, frames: Box::default(), functions: Box::default(), flaw }
    }
}

impl From<&Stack> for RawStack {
    fn from(stack: &Stack) -> Self {
        Self { frames: stack.frames().into(), ..Self::bare(stack.id(), stack.truncation()) }
    }
}
