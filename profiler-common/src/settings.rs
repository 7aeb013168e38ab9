//! What user space fixes before the programs load. The verifier drops the code that it rules out.

use bytemuck::{Pod, Zeroable};

use crate::count::Name;

/// Each field that is a flag holds 0 or 1.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    /// The cpu-clock period, or 0 for other events.
    pub tick_ns: u64,
    pub min_wait_ns: u64,
    /// The samples of a shorter call are dropped.
    pub min_call_ns: u64,
    /// One hit of a probe or a tracepoint in this many is sampled.
    pub hits_per_sample: u64,
    /// The mean bytes between two chosen allocations, or 0 if the heap is not followed.
    pub heap_period: u64,
    pub copy_ring_bytes: u64,
    pub stack_ring_bytes: u64,
    /// A count map with this many entries asks for an early drain.
    pub early_drain_entries: u64,
    /// One less than the sizes of those arrays, which are powers of two.
    pub seen_mask: u32,
    pub thread_bucket_mask: u32,
    /// Also the index of the task iterator's state, which follows each CPU's.
    pub possible_cpus: u32,
    /// More than one if a program can be preempted: see [`crate::scratch`].
    pub scratch_per_cpu: u32,
    /// The inode of the profiler's pid namespace, or 0 for the initial one.
    pub pid_namespace: u32,
    /// The profiler's pid, if its next child is the command to record; else 0.
    pub launcher: u32,

    pub whole_machine: u32,
    pub filters_by_pid: u32,
    pub filters_by_name: u32,
    pub filters_by_cgroup: u32,
    pub includes_idle: u32,
    pub labels_cgroups: u32,
    pub user_stacks: u32,
    pub kernel_stacks: u32,
    pub frame_pointers_only: u32,
    pub reads_runtimes: u32,
    /// Script frames carry their positions.
    pub script_lines: u32,
    /// Ticks are weighed by their thread's true time on the CPU.
    pub wall_time: u32,
    /// Of the scheduler's waits, only futex waits count.
    pub locks_only: u32,
    /// Only what happens inside the timed calls counts.
    pub times_calls: u32,
    pub has_uprobes: u32,
    pub labels_locks: u32,
    pub labels_wakers: u32,
    /// The kernel has no tracepoint where a thread resumes, so the end of its system call stands in.
    pub resumes_at_call_return: u32,

    /// The heap's program can ask for a return probe, one call at a time.
    pub has_sessions: u32,
    pub page_bytes: u32,

    pub offsets: Offsets,
}

/// Byte offsets of kernel fields, from the running kernel's BTF.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Offsets {
    pub task_state: u32,
    pub task_flags: u32,
    pub task_on_cpu: u32,
    pub task_cpu: u32,
    pub task_mm: u32,
    /// `tgid` follows it.
    pub task_pid: u32,
    pub task_real_parent: u32,
    pub task_group_leader: u32,
    pub task_thread_pid: u32,
    /// `nivcsw` follows it.
    pub task_nvcsw: u32,
    pub task_start_time: u32,
    pub task_comm: u32,
    pub task_self_exec_id: u32,
    pub task_cgroups: u32,
    pub task_thread_pointer: u32,
    /// This one is an offset in bits.
    pub task_in_execve: u32,
    /// These three lead to the clock of a task's run queue. They are 0 if the kernel lacks one.
    pub task_cfs_rq: u32,
    pub cfs_rq_rq: u32,
    pub rq_clock: u32,
    /// The same clock, less the time that was stolen.
    pub rq_clock_task: u32,
    /// These three lead to the instruction that a uprobe has a task run out of line.
    pub task_utask: u32,
    pub utask_vaddr: u32,
    pub utask_xol_vaddr: u32,
    pub task_exit_state: u32,
    /// These two lead to the number of a process's threads that have not begun to exit.
    pub task_signal: u32,
    pub signal_live: u32,
    pub mm_start_stack: u32,
    pub mm_end_code: u32,
    pub mm_exec_vm: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub pid_namespace_inode: u32,
    pub css_set_cgroup: u32,
    pub cgroup_parent: u32,
    pub cgroup_node: u32,
    pub kernfs_node_id: u32,
}

/// Bits that the filter keeps for each pid, and for each name or cgroup in its hash map.
pub mod mark {
    pub const PROCESS: u8 = 1;
    pub const THREAD: u8 = 2;
    pub const EXCLUDED: u8 = 4;
    /// The process's children become targets as they are forked.
    pub const FOLLOWED: u8 = 8;
    /// The launched command, which is still the profiler's code until it execs.
    pub const LAUNCHED: u8 = 16;
}

pub const PIDS_PER_BLOCK: u32 = 4096;

/// The filter's key for a cgroup. No name has it, since a name's last byte is zero.
#[inline(always)]
pub const fn cgroup_key(id: u64) -> Name {
    Name([id, u64::MAX])
}
