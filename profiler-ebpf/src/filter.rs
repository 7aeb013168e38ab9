//! Decides whose samples count. A neighbour's sample ends here, before any stack is read.
//!
//! Each pid has a byte of marks, rewritten at every fork. So the table never fills, and a reused
//! pid starts clean.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::settings::{cgroup_key, mark};

use crate::sys::{self, Repeat, maps, setting};
use crate::task::{Cgroup, Ids, Task};

const MAX_CGROUP_DEPTH: u32 = 32;
const MAX_ANCESTORS: u32 = 4096;

#[raw_tracepoint(tracepoint = "sched_process_fork")]
pub fn on_fork(context: RawTracePointContext) -> i32 {
    mark_new_task(Task::at(context.arg(0)), Task::at(context.arg(1)));
    0
}

sys::task_iterator!(find_children, |_, task| mark_if_descendant(task));

/// The task's ids in the profiler's namespace, if it is a target.
#[inline(always)]
pub fn admit(task: Task, global: Ids) -> Option<Ids> {
    if global.tid() == 0 {
        return (setting!(includes_idle) != 0).then_some(global);
    }
    let ids = task.visible_ids(global);
    if ids.pid() == 0 {
        return None;
    }
    let mut marks = 0;
    if setting!(filters_by_pid) != 0 {
        marks = marks_of(ids.pid()) & !mark::THREAD | marks_of(ids.tid()) & mark::THREAD;
        if marks & mark::LAUNCHED != 0
            && task.exec_id() == maps::shared()?.control.launcher_exec_id.get()
        {
            return None;
        }
    }
    if setting!(filters_by_name) != 0 {
        marks |= maps::name_mark(&task.leader().name());
    }
    let is_target = || {
        setting!(whole_machine) != 0
            || marks & (mark::PROCESS | mark::THREAD) != 0
            || (setting!(filters_by_cgroup) != 0 && is_in_target_cgroup(task.cgroup()))
    };
    (marks & mark::EXCLUDED == 0 && is_target()).then_some(ids)
}

#[inline(always)]
fn marks_of(pid: u32) -> u8 {
    maps::pid_mark(pid).map_or(0, |marks| marks.get())
}

#[inline(never)]
fn is_in_target_cgroup(mut cgroup: Cgroup) -> bool {
    for _ in 0..MAX_CGROUP_DEPTH {
        if maps::name_mark(&cgroup_key(cgroup.id())) != 0 {
            return true;
        }
        let Some(parent) = cgroup.parent() else { break };
        cgroup = parent;
    }
    false
}

#[inline(always)]
fn mark_new_task(parent: Task, child: Task) {
    let parent_pid = parent.visible_ids(parent.global_ids()).pid();
    let ids = child.visible_ids(child.global_ids());
    let (Some(marks), Some(shared)) = (maps::pid_mark(ids.tid()), maps::shared()) else { return };
    let inherited = if ids.pid() != ids.tid() || parent_pid == 0 {
        0
    } else if parent_pid == setting!(launcher) {
        shared.control.launcher_exec_id.set(parent.exec_id());
        mark::PROCESS | mark::FOLLOWED | mark::LAUNCHED
    } else if marks_of(parent_pid) & mark::FOLLOWED != 0 {
        mark::PROCESS | mark::FOLLOWED
    } else {
        0
    };
    marks.set(inherited);
}

/// For `--children`: marks a process that was forked before recording began.
#[inline(always)]
fn mark_if_descendant(task: Task) {
    struct Ancestors {
        pid: u32,
        ancestor: Task,
    }

    impl Repeat for Ancestors {
        #[inline(always)]
        fn round(&mut self) -> bool {
            let pid = self.ancestor.visible_ids(self.ancestor.global_ids()).pid();
            if pid != 0 && marks_of(pid) & mark::FOLLOWED != 0 {
                if let Some(marks) = maps::pid_mark(self.pid) {
                    marks.set(marks.get() | mark::PROCESS | mark::FOLLOWED);
                }
                return false;
            }
            self.ancestor = self.ancestor.parent();
            pid != 0
        }
    }

    let pid = task.visible_ids(task.global_ids()).pid();
    Ancestors { pid, ancestor: task.parent() }.repeat(MAX_ANCESTORS);
}
