//! Each thing that recording depends on: its state here, and the fix if it falls short.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet as Caps;

use super::Finding;
use super::version::Version;
use crate::limits::{self, Limit};

/// The least that gives the same profile as root does, as `setcap` takes it.
const LEAST_CAPABILITIES: &str =
    "cap_bpf,cap_perfmon,cap_sys_ptrace,cap_dac_read_search,cap_checkpoint_restore,cap_syslog";

/// The kernel's `PROC_USER_INIT_INO`.
const FIRST_USER_NAMESPACE: u64 = 0xefff_fffd;

/// No version is refused: the programs' loader looks for what it needs.
pub fn kernel() -> Finding {
    Finding::fine(Version::running().map_or("an unknown version".into(), |it| it.to_string()))
}

pub fn btf() -> Finding {
    const PATH: &str = "/sys/kernel/btf/vmlinux";
    if Path::new(PATH).exists() {
        return Finding::fine(PATH);
    }
    Finding::blocking(
        format!("the kernel's type information (BTF) is not at {PATH}"),
        "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y; in a container, mount the host's /sys",
    )
}

pub fn user_namespace() -> Finding {
    match std::fs::metadata("/proc/self/ns/user") {
        Ok(namespace) if namespace.ino() != FIRST_USER_NAMESPACE => Finding::blocking(
            "this is a user namespace, as in a rootless container, where even root cannot use eBPF",
            "run the profiler on the host, which sees into containers, or with --userns=host",
        ),
        _ => Finding::fine("the host's"),
    }
}

pub fn capabilities() -> Finding {
    let missing = |wanted: &[(Caps, &str)]| {
        let missing = wanted.iter().filter(|(any_of, _)| !has(*any_of));
        missing.map(|(_, name)| *name).collect::<Vec<_>>().join(", ")
    };
    let to_record = missing(&[
        (Caps::BPF | Caps::SYS_ADMIN, "CAP_BPF"),
        (Caps::PERFMON | Caps::SYS_ADMIN, "CAP_PERFMON"),
    ]);
    let to_name = missing(&[
        (Caps::SYS_PTRACE, "CAP_SYS_PTRACE (other users' processes)"),
        (Caps::DAC_READ_SEARCH | Caps::DAC_OVERRIDE, "CAP_DAC_READ_SEARCH (other users' files)"),
        (Caps::CHECKPOINT_RESTORE | Caps::SYS_ADMIN, "CAP_CHECKPOINT_RESTORE (deleted files)"),
        (Caps::SYSLOG, "CAP_SYSLOG (the kernel)"),
    ]);
    if !to_record.is_empty() {
        Finding::blocking(format!("recording needs privileges; missing: {to_record}"), grant())
    } else if !to_name.is_empty() {
        Finding::limiting(format!("some frames will have no name without {to_name}"), grant())
    } else {
        Finding::fine("all that are needed")
    }
}

fn grant() -> String {
    if rustix::process::geteuid().is_root() {
        return format!("give this container or service {}", LEAST_CAPABILITIES.to_uppercase());
    }
    let binary = std::env::current_exe().unwrap_or_else(|_| "profiler".into());
    format!(
        "use sudo; or, if you trust all who can run it: sudo setcap {LEAST_CAPABILITIES}=ep {}",
        binary.display()
    )
}

pub fn lockdown() -> Finding {
    let modes = std::fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
    match modes.split(['[', ']']).nth(1) {
        Some("confidentiality") => Finding::blocking(
            "the kernel is in lockdown (confidentiality), which forbids eBPF to read its memory",
            "boot with lockdown=integrity, which allows profiling",
        ),
        mode => Finding::fine(mode.unwrap_or("not reported")),
    }
}

/// Upstream kernels let `CAP_PERFMON` pass at any level. Debian's and Ubuntu's add levels above 2.
pub fn perf_event_paranoid() -> Finding {
    match sysctl("perf_event_paranoid") {
        None => Finding::blocking(
            "this kernel has no perf events, or /proc is not mounted",
            "mount /proc, or boot a kernel built with CONFIG_PERF_EVENTS=y",
        ),
        Some(level) if level > 2 && !has(Caps::SYS_ADMIN) => Finding::limiting(
            format!("kernel.perf_event_paranoid is {level}, where CAP_PERFMON may not be enough"),
            "use sudo, add CAP_SYS_ADMIN, or run: sudo sysctl kernel.perf_event_paranoid=2",
        ),
        Some(level) => Finding::fine(level.to_string()),
    }
}

pub fn kptr_restrict() -> Finding {
    match sysctl("kptr_restrict").unwrap_or(0) {
        level @ 2.. => Finding::limiting(
            format!("kernel.kptr_restrict is {level}, so kernel frames will have no name"),
            "sudo sysctl kernel.kptr_restrict=1",
        ),
        level => Finding::fine(level.to_string()),
    }
}

pub fn memlock() -> Finding {
    const TIGHT_BYTES: u64 = 1 << 20;
    let is_tight = getrlimit(Resource::Memlock).current.is_some_and(|bytes| bytes < TIGHT_BYTES);
    match memlock_limit() {
        Some(limit) if is_tight => Finding::limiting(limit, MORE_MEMLOCK),
        limit => Finding::fine(limit.unwrap_or("no limit applies".into())),
    }
}

pub fn open_files() -> Finding {
    /// Maps and programs take about 40, each CPU a few, and the rest are for the targets' files.
    const TIGHT: u64 = 128;
    // The soft limit is raised as needed.
    match getrlimit(Resource::Nofile).maximum {
        Some(..TIGHT) => Finding::limiting(Limit::OpenFiles.state(), Limit::OpenFiles.fix()),
        most => {
            Finding::fine(most.map_or("no limit applies".into(), |most| format!("up to {most}")))
        }
    }
}

pub fn address_space() -> Finding {
    /// The threads' stacks, the kernel's types and the smallest buffers take this much.
    const LEAST_BYTES: u64 = 40 << 20;
    let (state, fix) = (Limit::Memory.state(), Limit::Memory.fix());
    match limits::affordable_bytes() {
        u64::MAX => Finding::fine("no limit applies"),
        ..LEAST_BYTES => Finding::blocking(format!("{state}, which is too little to record"), fix),
        _ => Finding::limiting(format!("{state}, so large files may get no names"), fix),
    }
}

/// Only perf's rings count as locked memory; eBPF maps are charged to the cgroup.
pub fn memlock_limit() -> Option<String> {
    let kib = getrlimit(Resource::Memlock).current.filter(|_| !has(Caps::IPC_LOCK))? >> 10;
    let per_cpu = sysctl("perf_event_mlock_kb").unwrap_or(0);
    Some(format!("locked memory is limited to {kib} KiB, plus {per_cpu} KiB per CPU and user"))
}

pub const MORE_MEMLOCK: &str =
    "raise `ulimit -l` or kernel.perf_event_mlock_kb, add CAP_IPC_LOCK, or lower --buffer-size";

pub fn has(any_of: Caps) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(any_of))
}

fn sysctl(name: &str) -> Option<i64> {
    std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}
