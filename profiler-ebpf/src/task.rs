//! Reads a kernel task's fields.

use profiler_common::count::Name;
use profiler_common::mix;
use profiler_common::stack::ProgramId;

use crate::sys::{Pointer, read_opaque, setting};

const PF_EXITING: u32 = 0x4;
const PF_IO_WORKER: u32 = 0x10;
const PF_KTHREAD: u32 = 0x20_0000;
const MAX_PID_NAMESPACE_DEPTH: u32 = 32;
/// The size of `struct upid`: a number, then its namespace.
const UPID_BYTES: u32 = 16;

/// A thread id, then its process's, as `task_struct` has them.
#[derive(Clone, Copy)]
pub struct Ids(pub u64);

impl Ids {
    #[inline(always)]
    fn new(pid: u32, tid: u32) -> Self {
        Self(u64::from(pid) << 32 | u64::from(tid))
    }

    #[inline(always)]
    pub fn pid(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn tid(self) -> u32 {
        self.0 as u32
    }
}

#[derive(Clone, Copy)]
pub struct Task(pub Pointer);

impl Task {
    #[inline(always)]
    pub fn at(address: u64) -> Self {
        Self(Pointer::untyped(address))
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.0.address()
    }

    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(self.0.follow(setting!(offsets.task_group_leader)))
    }

    #[inline(always)]
    pub fn parent(self) -> Self {
        Self(self.0.follow_untyped(setting!(offsets.task_real_parent)))
    }

    #[inline(always)]
    pub fn name(self) -> Name {
        Name(self.0.field(setting!(offsets.task_comm)))
    }

    #[inline(always)]
    pub fn state(self) -> u32 {
        self.0.field(setting!(offsets.task_state))
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        self.0.field::<u8>(setting!(offsets.task_on_cpu)) != 0
    }

    #[inline(always)]
    pub fn cpu(self) -> u32 {
        self.0.field(setting!(offsets.task_cpu))
    }

    /// The time that the scheduler last noted on this task's CPU, on a clock of its own.
    #[inline(always)]
    pub fn run_queue_clock(self) -> Option<u64> {
        (setting!(offsets.task_cfs_rq) != 0 && setting!(offsets.cfs_rq_rq) != 0).then(|| {
            let group_queue = self.0.follow(setting!(offsets.task_cfs_rq));
            group_queue.follow(setting!(offsets.cfs_rq_rq)).field(setting!(offsets.rq_clock))
        })
    }

    /// All the time on this task's CPU that the scheduler has charged to no task: what a hypervisor
    /// took and, on some kernels, interrupts.
    #[inline(always)]
    pub fn stolen_from_cpu(self) -> u64 {
        let Some(clock) = self.run_queue_clock() else { return 0 };
        let queue =
            self.0.follow(setting!(offsets.task_cfs_rq)).follow(setting!(offsets.cfs_rq_rq));
        clock.wrapping_sub(queue.field(setting!(offsets.rq_clock_task)))
    }

    #[inline(always)]
    pub fn switches(self) -> u64 {
        let voluntary: u64 = self.0.field(setting!(offsets.task_nvcsw));
        let forced: u64 = self.0.field(setting!(offsets.task_nvcsw) + 8);
        voluntary.wrapping_add(forced)
    }

    #[inline(always)]
    pub fn started_ns(self) -> u64 {
        self.0.field(setting!(offsets.task_start_time))
    }

    #[inline(always)]
    pub fn exec_id(self) -> u64 {
        self.0.field(setting!(offsets.task_self_exec_id))
    }

    #[inline(always)]
    pub fn is_exiting(self) -> bool {
        self.0.field::<u32>(setting!(offsets.task_flags)) & PF_EXITING != 0
    }

    /// Whether it is a zombie already, with only its parent left to tell.
    #[inline(always)]
    pub fn has_exited(self) -> bool {
        self.0.field::<u32>(setting!(offsets.task_exit_state)) != 0
    }

    /// For a task that is exiting: whether it is the last of its process.
    #[inline(always)]
    pub fn is_last_thread(self) -> bool {
        let signal = self.0.follow_untyped(setting!(offsets.task_signal));
        signal.field::<u32>(setting!(offsets.signal_live)) == 0
    }

    /// The thread's control block, which glibc and musl put just above its stack.
    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        crate::arch::thread_pointer(self.0.field(setting!(offsets.task_thread_pointer)))
    }

    /// A uprobe runs a copy of the instruction that it replaced. If `pc` is in such a copy, this is
    /// the same place in the original.
    #[inline(always)]
    pub fn in_place_of(self, pc: u64) -> u64 {
        const LONGEST_INSTRUCTION_BYTES: u64 = 16;
        let state = self.0.follow_untyped(setting!(offsets.task_utask));
        let offset = pc.wrapping_sub(state.field(setting!(offsets.utask_xol_vaddr)));
        if offset < LONGEST_INSTRUCTION_BYTES {
            state.field::<u64>(setting!(offsets.utask_vaddr)) + offset
        } else {
            pc
        }
    }

    /// The task's ids as the initial pid namespace sees them.
    #[inline(always)]
    pub fn global_ids(self) -> Ids {
        let [tid, pid] = self.0.field(setting!(offsets.task_pid));
        Ids::new(pid, tid)
    }

    /// The task's ids as the profiler's pid namespace sees them; zero for a task outside it.
    #[inline(always)]
    pub fn visible_ids(self, global: Ids) -> Ids {
        if setting!(pid_namespace) == 0 {
            return global;
        }
        Ids::new(self.leader().visible_number(), self.visible_number())
    }

    #[inline(always)]
    fn visible_number(self) -> u32 {
        number_in_namespace(self.0.field(setting!(offsets.task_thread_pid)))
    }

    #[inline(always)]
    pub fn cgroup(self) -> Cgroup {
        let set = self.0.follow_untyped(setting!(offsets.task_cgroups));
        Cgroup(set.follow_untyped(setting!(offsets.css_set_cgroup)))
    }

    /// False for kernel workers, and during exec and exit: the user registers then mean nothing.
    #[inline(always)]
    pub fn has_user_stack(self) -> bool {
        let flags: u32 = self.0.field(setting!(offsets.task_flags));
        let in_execve = setting!(offsets.task_in_execve);
        flags & (PF_EXITING | PF_IO_WORKER | PF_KTHREAD) == 0
            && self.0.field::<u8>(in_execve / 8) >> (in_execve % 8) & 1 == 0
    }

    /// Fills in what names the task's program.
    #[inline(always)]
    pub fn identify(self, ids: Ids, program: &mut ProgramId) {
        (program.pid, program.tid) = (ids.pid(), ids.tid());
        program.started_ns = self.leader().started_ns();
        program.key = mix(mix(mix(0, ids.pid().into()), program.started_ns), self.exec_id()) | 1;
    }

    /// Fills in the rest, which only user space needs.
    #[inline(always)]
    pub fn describe_memory(self, program: &mut ProgramId) {
        let memory = self.memory();
        program.start_stack = memory.start_stack();
        program.end_code = memory.0.field(setting!(offsets.mm_end_code));
        program.code_pages = memory.code_pages();
    }

    #[inline(always)]
    pub fn memory(self) -> AddressSpace {
        AddressSpace(self.0.follow_untyped(setting!(offsets.task_mm)))
    }
}

/// `pid` is the address of a `struct pid`.
#[inline(never)]
fn number_in_namespace(pid: u64) -> u32 {
    let pid = Pointer::untyped(pid);
    let deepest: u32 = pid.field(setting!(offsets.pid_level));
    for level in 1..MAX_PID_NAMESPACE_DEPTH + 1 {
        if level > read_opaque(&deepest) {
            break;
        }
        let [number, namespace] = pid.field(setting!(offsets.pid_numbers) + level * UPID_BYTES);
        let inode: u32 = Pointer::untyped(namespace).field(setting!(offsets.pid_namespace_inode));
        if inode == setting!(pid_namespace) {
            return number as u32;
        }
    }
    0
}

#[derive(Clone, Copy)]
pub struct AddressSpace(Pointer);

impl AddressSpace {
    #[inline(always)]
    pub fn start_stack(self) -> u64 {
        self.0.field(setting!(offsets.mm_start_stack))
    }

    #[inline(always)]
    pub fn code_pages(self) -> u64 {
        self.0.field(setting!(offsets.mm_exec_vm))
    }
}

/// A cgroup v2 group.
#[derive(Clone, Copy)]
pub struct Cgroup(Pointer);

impl Cgroup {
    /// Also the inode number of its folder.
    #[inline(always)]
    pub fn id(self) -> u64 {
        self.0.follow_untyped(setting!(offsets.cgroup_node)).field(setting!(offsets.kernfs_node_id))
    }

    #[inline(always)]
    pub fn parent(self) -> Option<Self> {
        let parent = self.0.follow_untyped(setting!(offsets.cgroup_parent));
        (parent.address() != 0).then_some(Self(parent))
    }
}
