//! Waits for futexes, and for the kernel's own locks.

use anyhow::Result;
use profiler_common::count::{Leaf, Name, State};
use profiler_common::wait::lock_flag::{MUTEX, PER_CPU, READ, REAL_TIME, SPIN, WRITE};

use super::{NameVariable, Source, scheduler};
use crate::bpf::{Plan, Tracepoint};
use crate::profile::Measure;

const TAKEN: Tracepoint = Tracepoint { name: "contention_end", program: "on_lock_taken" };
const CONTENDED: Tracepoint = Tracepoint { name: "contention_begin", program: "on_lock_wait" };

pub struct Locks;

impl Source for Locks {
    fn add_to(&self, plan: &mut Plan) -> Result<()> {
        (plan.follows_waits, plan.locks_only) = (true, true);
        // A sleeping lock fires its tracepoints with preemption on.
        plan.can_be_preempted = true;
        plan.tracepoints.extend([scheduler::WAKEUP, scheduler::SWITCH, TAKEN, CONTENDED]);
        Ok(())
    }

    fn measure(&self) -> Measure {
        Measure::LockTime
    }

    fn leaf_frames(&self, leaf: &Leaf, name_variable: NameVariable<'_>) -> Vec<String> {
        let Name([address, flags]) = leaf.detail;
        match leaf.state() {
            State::Futex => vec!["[futex]".to_owned()],
            State::Lock => {
                let name = (address != 0).then(|| name_variable(address)).flatten();
                let name = name.map(|name| format!(": {name}")).unwrap_or_default();
                vec![format!("[{}{name}]", lock_kind(flags))]
            }
            _ => Vec::new(),
        }
    }
}

fn lock_kind(flags: u64) -> String {
    let has = |flag| flags & flag != 0;
    let side = if has(READ) {
        " read"
    } else if has(WRITE) {
        " write"
    } else {
        ""
    };
    let kind = match () {
        () if has(MUTEX) => "mutex",
        () if has(PER_CPU) => "percpu-rwsem",
        () if has(SPIN) && side.is_empty() => "spinlock",
        () if has(SPIN) => "rwlock",
        () if !side.is_empty() => "rwsem",
        () if has(REAL_TIME) => "rtmutex",
        () => "semaphore",
    };
    format!("{kind}{side}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lock_kinds() {
        let flags = [SPIN, SPIN | MUTEX, SPIN | READ, WRITE, PER_CPU | READ, REAL_TIME, 0];
        let kinds = [
            "spinlock",
            "mutex",
            "rwlock read",
            "rwsem write",
            "percpu-rwsem read",
            "rtmutex",
            "semaphore",
        ];
        assert_eq!(flags.map(lock_kind), kinds);
    }
}
