//! The numbers of the system calls, from the kernel's ABI. The `syscalls` crate, which the other CPUs
//! use, does not build for this one with stable Rust.

/// Each line has a number, and the names of the calls from that one on.
const TABLE: &str = "\
0 restart_syscall exit fork read write open close waitpid creat link unlink execve chdir time
14 mknod chmod lchown break oldstat lseek getpid mount umount setuid getuid stime ptrace alarm
28 oldfstat pause utime stty gtty access nice ftime sync kill rename mkdir rmdir dup pipe times
44 prof brk setgid getgid signal geteuid getegid acct umount2 lock ioctl fcntl mpx setpgid
58 ulimit oldolduname umask chroot ustat dup2 getppid getpgrp setsid sigaction sgetmask
69 ssetmask setreuid setregid sigsuspend sigpending sethostname setrlimit getrlimit getrusage
78 gettimeofday settimeofday getgroups setgroups select symlink oldlstat readlink uselib swapon
88 reboot readdir mmap munmap truncate ftruncate fchmod fchown getpriority setpriority profil
99 statfs fstatfs ioperm socketcall syslog setitimer getitimer stat lstat fstat olduname iopl
111 vhangup idle vm86 wait4 swapoff sysinfo ipc fsync sigreturn clone setdomainname uname
123 modify_ldt adjtimex mprotect sigprocmask create_module init_module delete_module
130 get_kernel_syms quotactl getpgid fchdir bdflush sysfs personality afs_syscall setfsuid
139 setfsgid _llseek getdents _newselect flock msync readv writev getsid fdatasync _sysctl
150 mlock munlock mlockall munlockall sched_setparam sched_getparam sched_setscheduler
157 sched_getscheduler sched_yield sched_get_priority_max sched_get_priority_min
161 sched_rr_get_interval nanosleep mremap setresuid getresuid query_module poll nfsservctl
169 setresgid getresgid prctl rt_sigreturn rt_sigaction rt_sigprocmask rt_sigpending
176 rt_sigtimedwait rt_sigqueueinfo rt_sigsuspend pread64 pwrite64 chown getcwd capget capset
185 sigaltstack sendfile getpmsg putpmsg vfork ugetrlimit readahead
198 pciconfig_read pciconfig_write pciconfig_iobase multiplexer getdents64 pivot_root
205 madvise mincore gettid tkill setxattr lsetxattr fsetxattr getxattr lgetxattr fgetxattr
215 listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr futex
222 sched_setaffinity sched_getaffinity
225 tuxcall
227 io_setup io_destroy io_getevents io_submit io_cancel set_tid_address fadvise64 exit_group
235 lookup_dcookie epoll_create epoll_ctl epoll_wait remap_file_pages timer_create
241 timer_settime timer_gettime timer_getoverrun timer_delete clock_settime clock_gettime
247 clock_getres clock_nanosleep swapcontext tgkill utimes statfs64 fstatfs64
255 rtas sys_debug_setcontext
258 migrate_pages mbind get_mempolicy set_mempolicy mq_open mq_unlink mq_timedsend
265 mq_timedreceive mq_notify mq_getsetattr kexec_load add_key request_key keyctl waitid
273 ioprio_set ioprio_get inotify_init inotify_add_watch inotify_rm_watch spu_run spu_create
280 pselect6 ppoll unshare splice tee vmsplice openat mkdirat mknodat fchownat futimesat
291 newfstatat unlinkat renameat linkat symlinkat readlinkat fchmodat faccessat get_robust_list
300 set_robust_list move_pages getcpu epoll_pwait utimensat signalfd timerfd_create eventfd
308 sync_file_range2 fallocate subpage_prot timerfd_settime timerfd_gettime signalfd4 eventfd2
315 epoll_create1 dup3 pipe2 inotify_init1 perf_event_open preadv pwritev rt_tgsigqueueinfo
323 fanotify_init fanotify_mark prlimit64 socket bind connect listen accept getsockname
332 getpeername socketpair send sendto recv recvfrom shutdown setsockopt getsockopt sendmsg
342 recvmsg recvmmsg accept4 name_to_handle_at open_by_handle_at clock_adjtime syncfs sendmmsg
350 setns process_vm_readv process_vm_writev finit_module kcmp sched_setattr sched_getattr
357 renameat2 seccomp getrandom memfd_create bpf execveat switch_endian userfaultfd membarrier
378 mlock2 copy_file_range preadv2 pwritev2 kexec_file_load statx pkey_alloc pkey_free
386 pkey_mprotect rseq io_pgetevents
392 semtimedop semget semctl shmget shmctl shmat shmdt msgget msgsnd msgrcv msgctl
424 pidfd_send_signal io_uring_setup io_uring_enter io_uring_register open_tree move_mount
430 fsopen fsconfig fsmount fspick pidfd_open clone3 close_range openat2 pidfd_getfd faccessat2
440 process_madvise epoll_pwait2 mount_setattr quotactl_fd landlock_create_ruleset
445 landlock_add_rule landlock_restrict_self
448 process_mrelease futex_waitv set_mempolicy_home_node cachestat fchmodat2 map_shadow_stack
454 futex_wake futex_wait futex_requeue statmount listmount lsm_get_self_attr lsm_set_self_attr
461 lsm_list_modules mseal setxattrat getxattrat listxattrat removexattrat open_tree_attr
468 file_getattr file_setattr";

pub fn all() -> impl Iterator<Item = (&'static str, u32)> {
    let runs = TABLE.lines().filter_map(|line| {
        let (first, names) = line.split_once(' ')?;
        Some(names.split(' ').zip(first.parse::<u32>().ok()?..))
    });
    runs.flatten()
}
