//! What a process costs, as the kernel reports it.
#![expect(unsafe_code, reason = "wait4 and bpf have no safe wrapper in our dependencies")]

use std::collections::HashMap;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};

pub const MB: f64 = 1e6;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_rss_mb: f64,
}

impl Usage {
    /// Waits for `child`, which must succeed. Its own children are included.
    ///
    /// A child's peak starts at ours, so the benchmarks stream whatever is large.
    pub fn wait_for(child: Child) -> Result<Self> {
        let mut status = 0;
        // SAFETY: `rusage` is plain numbers, and both pointers outlive the call.
        let (result, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(child.id() as i32, &mut status, 0, &mut usage), usage)
        };
        ensure!(result > 0, io::Error::last_os_error());
        ensure!(status == 0, "wait status {status:#x}");
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Self {
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_rss_mb: usage.ru_maxrss as f64 * 1024.0 / MB,
        })
    }

    pub fn then(self, next: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds + next.cpu_seconds,
            peak_rss_mb: self.peak_rss_mb.max(next.peak_rss_mb),
        }
    }
}

/// The CPU time so far of a process's living threads, chosen by name.
pub fn thread_seconds(pid: u32, is_chosen: fn(&str) -> bool) -> Result<f64> {
    let mut nanos = 0.0;
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        let task = task?.path();
        if fs::read_to_string(task.join("comm")).is_ok_and(|name| is_chosen(name.trim_end())) {
            let times = fs::read_to_string(task.join("schedstat"))?;
            nanos += times.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
    }
    Ok(nanos / 1e9)
}

/// A child that gets SIGTERM on drop.
pub struct Background(pub Child);

impl Background {
    pub fn start(command: &mut Command) -> Result<Self> {
        Ok(Self(command.stdout(Stdio::piped()).spawn()?))
    }

    pub fn start_until_ready(command: &mut Command) -> Result<Self> {
        let mut started = Self::start(command)?;
        let line = started.read_line()?;
        ensure!(line == "ready\n", "{} did not start", command.get_program().display());
        Ok(started)
    }

    pub fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        // A larger buffer could swallow the next line too.
        BufReader::with_capacity(1, self.0.stdout.as_mut().expect("piped")).read_line(&mut line)?;
        Ok(line)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

/// The kernel times every eBPF program for as long as the result is open.
pub fn time_bpf_programs() -> Result<OwnedFd> {
    const BPF_ENABLE_STATS: libc::c_long = 32;
    let run_time = 0u32;
    // SAFETY: the attribute is four readable bytes, and the new descriptor has no other owner.
    unsafe {
        let fd = libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &raw const run_time, 4usize);
        ensure!(fd >= 0, "BPF_ENABLE_STATS: {}", io::Error::last_os_error());
        Ok(OwnedFd::from_raw_fd(fd as i32))
    }
}

/// What a running process holds in the kernel.
#[derive(Clone, Copy)]
pub struct KernelUse {
    /// eBPF maps and perf rings.
    pub memory_mb: f64,
    /// Of its perf event programs, while [`time_bpf_programs`] is on.
    pub runs: u64,
    pub run_time_ns: u64,
}

impl KernelUse {
    /// Looks four times a second, until `child` exits.
    pub fn watch(child: &Child) -> Result<Vec<Self>> {
        let exit = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
        let pause = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
        let mut seen = Vec::new();
        while poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&pause))? == 0 {
            seen.extend(Self::of(child.id()));
        }
        Ok(seen)
    }

    pub fn of(pid: u32) -> Result<Self> {
        const PERF_EVENT_PROGRAM: u64 = 7;
        // By id, since several descriptors may refer to one object.
        let (mut maps, mut programs) = (HashMap::new(), HashMap::new());
        for entry in fs::read_dir(format!("/proc/{pid}/fdinfo"))? {
            let info = fs::read_to_string(entry?.path()).unwrap_or_default();
            let field = |name| {
                info.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok())
            };
            if let Some((id, bytes)) = field("map_id:").zip(field("memlock:")) {
                maps.insert(id, bytes);
            } else if field("prog_type:") == Some(PERF_EVENT_PROGRAM) {
                programs.insert(field("prog_id:"), field("run_cnt:").zip(field("run_time_ns:")));
            }
        }
        let bytes = maps.values().sum::<u64>() + perf_ring_bytes(pid)?;
        Ok(Self {
            memory_mb: bytes as f64 / MB,
            runs: programs.values().flatten().map(|(runs, _)| runs).sum(),
            run_time_ns: programs.values().flatten().map(|(_, time)| time).sum(),
        })
    }
}

fn perf_ring_bytes(pid: u32) -> Result<u64> {
    let size = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?)
    };
    let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
    let rings = maps.lines().filter(|line| line.ends_with("[perf_event]"));
    rings.map(size).sum::<Option<u64>>().context("a bad line in maps")
}
