//! The entries of the count maps.

use bytemuck::{Contiguous, Pod, Zeroable};

use crate::call::CallLabel;
use crate::mix;
use crate::stack::StackId;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct CountKey {
    pub pid: u32,
    pub tid: u32,
    pub stack: StackId,
    /// [`Labels::hash`]. The labels themselves are in the value, which keeps lookups short.
    pub labels: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Count {
    pub count: u64,
    /// Nanoseconds, or events.
    pub weight: u64,
    /// For the heap, the objects.
    pub longest_ns: u64,
    pub labels: Labels,
}

/// A task's name, padded with zeroes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Name(pub [u64; 2]);

impl Name {
    /// Cut to the kernel's 15 bytes.
    pub fn new(text: &[u8]) -> Self {
        let mut bytes = [0; 16];
        bytes.iter_mut().take(15).zip(text).for_each(|(byte, source)| *byte = *source);
        bytemuck::cast(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self).split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Labels {
    pub process_name: Name,
    pub thread_name: Name,
    pub cgroup: u64,
    pub leaf: Leaf,
    pub circumstances: Circumstances,
}

/// Labels that are all zeroes unless a flag asks for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Circumstances {
    pub call: CallLabel,
    /// The address of the futex or the kernel lock that was waited for.
    pub lock: u64,
    /// The [`StackId`] of whoever ended the wait, and the name of its process.
    pub waker: u64,
    pub waker_name: Name,
}

impl Circumstances {
    #[inline(always)]
    pub fn hash(&self) -> u64 {
        let Name([first, second]) = self.waker_name;
        mix(mix(mix(mix(mix(0, self.call.0), self.lock), self.waker), first), second)
    }
}

impl Labels {
    /// It leaves out the circumstances, which most recordings need not pay for.
    #[inline(always)]
    pub fn hash(&self) -> u64 {
        let [process, thread, detail] =
            [self.process_name.0, self.thread_name.0, self.leaf.detail.0];
        let names = mix(mix(mix(mix(0, process[0]), process[1]), thread[0]), thread[1]);
        mix(mix(mix(mix(names, self.cgroup), self.leaf.state), detail[0]), detail[1])
    }
}

/// What a thread was waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Leaf {
    /// A [`State`].
    pub state: u64,
    /// For `Runnable`, the name of the process that held the CPU. For `Lock`, the lock's address
    /// and the tracepoint's flags.
    pub detail: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u64)]
pub enum State {
    Running,
    Sleeping,
    DiskWait,
    Runnable,
    Futex,
    Lock,
    /// The thread was on a CPU, but the scheduler does not count the time as its own.
    Stolen,
    /// These three are of the [heap](crate::heap). Only user space counts what is held.
    Allocated,
    Freed,
    Held,
}

impl Leaf {
    pub fn state(&self) -> State {
        State::from_integer(self.state).unwrap_or(State::Running)
    }
}
