//! Tells waits for work from waits that hold work up, by the names in their stacks.
//!
//! In doubt, a wait is not idle: hiding contention does more harm than showing a parked thread.

use std::sync::LazyLock;

use regex::RegexSet;

use super::{FrameKind, Function, Profile, StackId, file_name};

/// The states of an idle thread. Any other is a wait for a disk, a CPU or a kernel lock.
const ASLEEP: [&str; 2] = ["[sleeping]", "[futex]"];

/// Locks and I/O that are built on the functions below. One of these overrules them all.
const BUSY: &[&str] = &[
    r"pthread_(mutex|rwlock)_\w*lock|lll_(clock)?lock",
    r"(?i)(mutex|rwlock)(<.*>)?>?::(lock|read|write|try_lock|wait_for_readers)",
    r"^(take_gil|gvl_acquire|runtime\.lock|ObjectMonitor::[eE]nter)|locks.Reentrant\w*Lock",
    r"^(JVM_Sleep|java\.lang\.Thread\.sleep|sun\.nio\.ch\.NioSocketImpl\.(read|write|connect)$)",
    r"^java\.util\.concurrent\.(Semaphore\.acquire|\w+Queue\.put$|\w*Future\w*\.(get|join)$)",
    r"^(mutex_lock|__mutex_lock|rwsem_down|io_schedule)",
    r"^(sock_(recv|send)(all|_into|_guts|_impl)|internal_connect|_ssl__SSL|pqWait|getaddrinfo)",
];

/// Functions that mean a wait for work wherever they are in the stack.
const IDLE: &[&str] = &[
    r"^_*pthread_(cond_(timed|clock)?wait|(clock|timed)?join)",
    r"^std::.*(condition_variable\w*::_*wait|thread::join)",
    r"Condvar>?::wait|JoinHandle.*::join|[tT]hread>?::park|Parker>?::park",
    r"^<?(std::sync::mp[ms]c|crossbeam_channel)::.*::recv|^<?rayon_core::sleep::",
    r"^<?tokio::runtime::.*::park",
    r"^runtime\.(stopm|stoplockedm|mPark|notetsleepg|sysmon|netpoll|templateThread)(\.abi0)?$",
    r"^(ep_poll|do_epoll_p?wait|do_select|do_poll|do_sys_poll|inet_csk_accept|unix_accept)\b",
    r"^(do_wait|kernel_wait4|do_sigtimedwait|sigsuspend|signalfd_read\w*|inotify_read)\b",
    r"^__\w+_sys_(pause|epoll_p?wait2?|p?poll|p?select6?|accept4?|wait4|waitid)$",
];

/// The C library's waits. A program can have a `poll` of its own, so these must be innermost.
const IDLE_IF_INNERMOST: &[&str] = &[concat!(
    r"^(_*GI_)?_*(libc_)?(epoll_p?wait2?|p?poll|p?select(64)?|accept4?|pause",
    r"|sig(wait|timedwait|waitinfo|suspend)|wait(4|pid|id)(_time64)?)(@.*)?$"
)];

/// The main loops of kernel threads, which are idle only if they call the scheduler themselves.
const KERNEL_LOOPS: &[&str] = &[
    r"^(worker_thread|rescuer_thread|smpboot_thread_fn|kthreadd|kthread_worker_fn|io_wq_worker)\b",
    r"^(rcu_gp_kthread|rcu_gp_fqs_loop|rcu_tasks_\w+|rcu_nocb_\w+|irq_thread|irq_wait_for_\w+)\b",
    r"^(kswapd\w*|kcompactd|khugepaged\w*|ksm_scan_thread|oom_reaper|kjournald2|kauditd_thread)\b",
    r"^(watchdog|devtmpfs_work_loop|scsi_error_handler|xfsaild|psi_\w*poll_worker)\b",
];

/// Python's waits for work, by file. They count only as the innermost script frame.
const IDLE_SCRIPTS: &[(&str, &[&str])] = &[
    ("threading.py", &["wait", "join", "_wait_for_tstate_lock", "_shutdown"]),
    ("queue.py", &["get"]),
    ("selectors.py", &["select"]),
    ("socket.py", &["accept"]),
    ("thread.py", &["_worker"]),
];
/// A socket with a timeout waits for its data in `poll`, and a semaphore or a full queue waits on a
/// condition. These count in any script frame.
const BUSY_SCRIPTS: &[(&str, &[&str])] = &[
    ("socket.py", &["readinto", "write", "create_connection"]),
    ("threading.py", &["acquire"]),
    ("queue.py", &["put"]),
    ("ssl.py", &["read", "send", "do_handshake"]),
];

/// What a function's name says about a wait under it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sign {
    Busy,
    Idle,
    IdleIfInnermost,
    KernelLoop,
    None,
}

static SIGNS: LazyLock<[(RegexSet, Sign); 4]> = LazyLock::new(|| {
    [
        (BUSY, Sign::Busy),
        (IDLE, Sign::Idle),
        (IDLE_IF_INNERMOST, Sign::IdleIfInnermost),
        (KERNEL_LOOPS, Sign::KernelLoop),
    ]
    .map(|(patterns, sign)| {
        let set = RegexSet::new(patterns);
        (set.expect("the patterns are valid"), sign)
    })
});

fn sign_of(function: &Function) -> Sign {
    match function.kind {
        _ if function.is_gil_wait() => Sign::Busy,
        FrameKind::User | FrameKind::Inlined | FrameKind::Kernel | FrameKind::Jit => {
            let found = SIGNS.iter().find(|(names, _)| names.is_match(&function.name));
            found.map_or(Sign::None, |&(_, sign)| sign)
        }
        // The other signs are the names of native functions, which a script may use for its own.
        FrameKind::Script if SIGNS[0].0.is_match(&function.name) => Sign::Busy,
        _ => Sign::None,
    }
}

fn is_listed(script: &Function, list: &[(&str, &[&str])]) -> bool {
    let method = script.name.rsplit('.').next().unwrap_or_default();
    list.iter()
        .any(|(file, names)| file_name(&script.source_file) == *file && names.contains(&method))
}

impl Profile {
    /// For each stack, whether it is a wait for work.
    pub fn idle_stacks(&self) -> Vec<bool> {
        let mut signs = vec![None; self.functions.len()];
        let mut is_idle = |stack: StackId| {
            if !self.wait_states(stack).next().is_some_and(|it| ASLEEP.contains(&&*it.name)) {
                return false;
            }
            let lines = self[stack].iter().flat_map(|&id| &self[id].lines);
            let frames = lines.map(|line| {
                let (function, known) =
                    (&self[line.function], &mut signs[line.function.0 as usize]);
                (function, *known.get_or_insert_with(|| sign_of(function)))
            });
            is_idle_sleep(&frames.collect::<Vec<_>>())
        };
        (0..self.stacks.len() as u32).map(|stack| is_idle(StackId(stack))).collect()
    }
}

fn is_idle_sleep(frames: &[(&Function, Sign)]) -> bool {
    let of_kind = |kind| frames.iter().filter(move |(function, _)| function.kind == kind);
    let has = |sign| frames.iter().any(|&(_, other)| other == sign);
    let script = of_kind(FrameKind::Script).next_back();
    if has(Sign::Busy) || of_kind(FrameKind::Script).any(|(it, _)| is_listed(it, BUSY_SCRIPTS)) {
        return false;
    }
    let innermost = of_kind(FrameKind::User).rfind(|(it, _)| !it.name.contains("syscall_c"));
    let before_scheduler = (of_kind(FrameKind::Kernel))
        .take_while(|(it, _)| !it.name.trim_start_matches('_').starts_with("schedule"))
        .last();
    has(Sign::Idle)
        || script.is_some_and(|(it, _)| is_listed(it, IDLE_SCRIPTS))
        || innermost.is_some_and(|&(_, sign)| sign == Sign::IdleIfInnermost)
        || before_scheduler.is_some_and(|&(_, sign)| sign == Sign::KernelLoop)
}
