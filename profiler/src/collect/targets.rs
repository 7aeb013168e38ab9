//! Checks that `--pid` and `--tid` targets exist, and notices when they have all gone.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::bpf::Kernel;
use crate::config::Targets;
use crate::procfs::exists;

/// With more, exits are noticed at the next drain rather than at once.
const MAX_PIDFDS: usize = 64;

pub struct LivingTargets {
    /// Each is readable once its process has exited.
    watched: Vec<OwnedFd>,
    unwatched: Vec<u32>,
    tids: Vec<u32>,
    follows_children: bool,
    /// False if names, cgroups or the whole machine can bring new targets.
    can_end: bool,
}

fn open(pid: u32) -> Result<OwnedFd, Errno> {
    pidfd_open(Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

fn has_exited(process: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
}

fn is_alive(pid: u32) -> bool {
    open(pid).is_ok_and(|process| !has_exited(&process))
}

impl LivingTargets {
    pub fn find(targets: &Targets) -> Result<Self> {
        let mut watched = Vec::new();
        for &pid in &targets.pids {
            ensure!(
                exists(pid),
                "there is no process {pid}; `ps -e` lists the pids, and --comm chooses by name"
            );
            match open(pid) {
                Ok(process) if has_exited(&process) => bail!("process {pid} has already exited"),
                Ok(process) if watched.len() < MAX_PIDFDS => watched.push(process),
                Ok(_) => {}
                Err(Errno::INVAL | Errno::NOENT) => {
                    bail!("{pid} is a thread, not a process; use --tid {pid}, or its process's pid")
                }
                Err(error) => bail!("cannot watch process {pid}: {error}"),
            }
        }
        if let Some(tid) = targets.tids.iter().find(|&&tid| !exists(tid)) {
            bail!("there is no thread {tid}; `ps -eL` lists the thread ids");
        }
        let is_open_ended =
            !targets.comms.is_empty() || !targets.cgroups.is_empty() || targets.command.is_some();
        Ok(Self {
            unwatched: targets.pids[watched.len()..].to_vec(),
            can_end: !is_open_ended && targets.pids.len() + targets.tids.len() > 0,
            watched,
            tids: targets.tids.clone(),
            follows_children: targets.children,
        })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.watched.iter().map(AsFd::as_fd)
    }

    /// Returns whether it was a target.
    pub fn note_thread_exit(&mut self, tid: u32) -> bool {
        self.tids.extract_if(.., |target| *target == tid).count() > 0
    }

    pub fn are_all_gone(&mut self, kernel: &Kernel) -> bool {
        self.watched.retain(|process| !has_exited(process));
        self.unwatched.retain(|&pid| is_alive(pid));
        self.tids.retain(|&tid| exists(tid));
        self.can_end
            && self.watched.len() + self.unwatched.len() + self.tids.len() == 0
            && !(self.follows_children && kernel.followed_pids().any(is_alive))
    }
}
