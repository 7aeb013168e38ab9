//! Keeps the uprobes set in each target, as processes come and go, and in no other process.
//!
//! A child could inherit its parent's probes, but the kernel then looks for their file's name in
//! the memory of the forking process, and fails the fork. So each process gets its own.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::Builder;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::bpf::records::Change;
use crate::bpf::{Plan, Uprobes};
use crate::config::Targets;
use crate::probes;

/// A process can become a target by changing its name or its cgroup, which has no record.
const SCAN_INTERVAL: Duration = Duration::from_secs(5);

pub struct Attacher {
    uprobes: Uprobes,
    targets: Targets,
    /// The launched command waits for this to become readable before it execs.
    gate: Arc<OwnedFd>,
    /// The probes of a recording of the whole machine are under the pid 0.
    attached: HashMap<u32, Attached>,
    has_warned: bool,
    has_attached_late: bool,
}

struct Attached {
    _probes: Vec<OwnedFd>,
    has_followed_children: bool,
}

impl Attacher {
    /// Sets the probes in the targets that are running. They stay until the sender is dropped.
    pub fn start(
        uprobes: Uprobes,
        plan: &Plan,
        targets: Targets,
        gate: Arc<OwnedFd>,
    ) -> Result<Sender<Change>> {
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let mut attacher = Self {
            uprobes,
            targets,
            gate,
            attached: HashMap::default(),
            has_warned: false,
            has_attached_late: false,
        };
        let pids = match plan.filter.is_whole_machine() {
            true => vec![0],
            false => probes::running_targets(&attacher.targets),
        };
        for pid in pids {
            attacher.attach(pid, attacher.targets.children)?;
        }
        let (sender, changes) = mpsc::channel();
        Builder::new().name("probes".into()).spawn(move || attacher.follow(&changes))?;
        Ok(sender)
    }

    fn attach(&mut self, pid: u32, has_followed_children: bool) -> Result<()> {
        if self.attached.contains_key(&pid) || self.attached.contains_key(&0) {
            return Ok(());
        }
        match self.uprobes.attach((pid != 0).then_some(pid)) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => {}
            probes => {
                let _probes = probes.with_context(|| format!("cannot set a probe in pid {pid}"))?;
                self.attached.insert(pid, Attached { _probes, has_followed_children });
            }
        }
        Ok(())
    }

    /// For a process that is already running its code.
    fn attach_late(&mut self, pid: u32, has_followed_children: bool) -> Result<()> {
        if self.attached.contains_key(&pid) || self.attached.contains_key(&0) {
            return Ok(());
        }
        if !std::mem::replace(&mut self.has_attached_late, true) {
            log::info!(
                "A new process, such as pid {pid}, gets its probes some tens of milliseconds after it starts; its calls before that are not seen"
            );
        }
        self.attach(pid, has_followed_children)
    }

    fn follow(mut self, changes: &Receiver<Change>) {
        let is_open_ended = !self.targets.comms.is_empty() || !self.targets.cgroups.is_empty();
        let mut next_scan = Instant::now() + SCAN_INTERVAL;
        loop {
            let outcome =
                match changes.recv_timeout(next_scan.saturating_duration_since(Instant::now())) {
                    Ok(change) => self.apply(&change),
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {
                        next_scan = Instant::now() + SCAN_INTERVAL;
                        let pids = is_open_ended.then(|| probes::running_targets(&self.targets));
                        pids.into_iter().flatten().try_for_each(|pid| self.attach(pid, false))
                    }
                };
            if let Err(error) = outcome
                && !std::mem::replace(&mut self.has_warned, true)
            {
                log::warn!("{error:#}; its calls are missing from the profile");
            }
        }
    }

    fn apply(&mut self, change: &Change) -> Result<()> {
        match *change {
            Change::Fork { pid, parent } if parent == std::process::id() => {
                let outcome = self.attach(pid, true);
                rustix::io::write(&*self.gate, &1u64.to_ne_bytes())?;
                outcome
            }
            Change::Fork { pid, parent }
                if self.attached.get(&parent).is_some_and(|it| it.has_followed_children) =>
            {
                self.attach_late(pid, true)
            }
            Change::Fork { pid, .. } | Change::Exec { pid }
                if probes::matches_now(pid, &self.targets) =>
            {
                self.attach_late(pid, false)
            }
            Change::Exit { pid, tid } if pid == tid => {
                // Removing a probe waits for a grace period, which the next child cannot.
                if let Some(attached) = self.attached.remove(&pid) {
                    Builder::new().spawn(move || drop(attached))?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
