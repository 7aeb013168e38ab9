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
use foldhash::{HashMap, HashSet};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::bpf::records::Change;
use crate::bpf::{Plan, Uprobe, Uprobes};
use crate::config::Targets;
use crate::probes::{self, Allocator, Allocators};
use crate::procfs::MappedFile;

/// A process can become a target by changing its name or its cgroup, which has no record.
const SCAN_INTERVAL: Duration = Duration::from_secs(5);

pub struct Probed {
    pub targets: Targets,
    /// With these, each process gets the probes of the allocators in its own files.
    pub allocators: Option<Arc<Allocators>>,
    /// The launched command waits for this to become readable before it execs.
    pub gate: Arc<OwnedFd>,
}

pub struct Attacher {
    uprobes: Uprobes,
    /// Every target gets these.
    common: Vec<Uprobe>,
    targets: Targets,
    allocators: Option<Arc<Allocators>>,
    gate: Arc<OwnedFd>,
    /// The probes of a recording of the whole machine are under the pid 0.
    attached: HashMap<u32, Attached>,
    has_warned: bool,
    has_attached_late: bool,
}

#[derive(Default)]
struct Attached {
    probes: Vec<OwnedFd>,
    allocators: Vec<Arc<Allocator>>,
    /// Those that have been searched for allocators.
    files: HashSet<MappedFile>,
    has_followed_children: bool,
}

impl Attacher {
    /// Sets the probes in the targets that are running. They stay until the sender is dropped.
    pub fn start(uprobes: Uprobes, plan: &Plan, probed: Probed) -> Result<Sender<Change>> {
        let Probed { targets, allocators, gate } = probed;
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let mut attacher = Self {
            uprobes,
            common: plan.uprobes.clone(),
            targets,
            allocators,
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
            attacher.attach_running(pid, attacher.targets.children)?;
        }
        let (sender, changes) = mpsc::channel();
        Builder::new().name("probes".into()).spawn(move || attacher.follow(&changes))?;
        Ok(sender)
    }

    fn attach(&mut self, pid: u32, has_followed_children: bool) -> Result<()> {
        if self.attached.contains_key(&pid) || self.attached.contains_key(&0) {
            return Ok(());
        }
        if let Some(probes) = set(&self.uprobes, &self.common, pid)? {
            let attached = Attached { probes, has_followed_children, ..Attached::default() };
            self.attached.insert(pid, attached);
        }
        Ok(())
    }

    /// Probes the allocators in the files that the process has mapped since the last search.
    fn search_files(&mut self, pid: u32) -> Result<()> {
        let Some((all, attached)) = self.allocators.as_ref().zip(self.attached.get_mut(&pid))
        else {
            return Ok(());
        };
        let found = all.of_process(pid, &mut attached.files);
        self.add_allocators(pid, found)
    }

    fn add_allocators(&mut self, pid: u32, allocators: Vec<Arc<Allocator>>) -> Result<()> {
        let Some(attached) = self.attached.get_mut(&pid) else { return Ok(()) };
        for allocator in allocators {
            if !attached.allocators.iter().any(|it| Arc::ptr_eq(it, &allocator)) {
                attached
                    .probes
                    .extend(set(&self.uprobes, &allocator.probes, pid)?.unwrap_or_default());
                attached.allocators.push(allocator);
            }
        }
        Ok(())
    }

    fn attach_running(&mut self, pid: u32, has_followed_children: bool) -> Result<()> {
        self.attach(pid, has_followed_children)?;
        self.search_files(pid)
    }

    fn allocators_of(&self, pid: u32) -> Vec<Arc<Allocator>> {
        self.attached.get(&pid).map(|it| it.allocators.clone()).unwrap_or_default()
    }

    /// A child that is no target has copies of its parent's breakpoints, and would trap at each.
    /// The kernel clears those that nobody wants whenever a probe at the same place is removed.
    fn clear_inherited(&self, pid: u32, parent: u32) -> Result<()> {
        for allocator in self.allocators_of(parent) {
            remove(set(&self.uprobes, &allocator.probes, pid)?)?;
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
            let outcome = match changes
                .recv_timeout(next_scan.saturating_duration_since(Instant::now()))
            {
                Ok(change) => self.apply(&change),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    next_scan = Instant::now() + SCAN_INTERVAL;
                    let pids = is_open_ended.then(|| probes::running_targets(&self.targets));
                    pids.into_iter().flatten().try_for_each(|pid| self.attach_running(pid, false))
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
                let of_command =
                    self.allocators.iter().flat_map(|it| it.of_command.clone()).collect();
                let outcome =
                    self.attach(pid, true).and_then(|()| self.add_allocators(pid, of_command));
                rustix::io::write(&*self.gate, &1u64.to_ne_bytes())?;
                outcome
            }
            Change::Fork { pid, parent }
                if self.attached.get(&parent).is_some_and(|it| it.has_followed_children) =>
            {
                self.attach_late(pid, true)?;
                self.add_allocators(pid, self.allocators_of(parent))
            }
            Change::Fork { pid, .. } | Change::Exec { pid }
                if probes::matches_now(pid, &self.targets) =>
            {
                self.attach_late(pid, false)?;
                self.search_files(pid)
            }
            Change::Fork { pid, parent }
                if self.uprobes.are_inherited() && !self.attached.contains_key(&pid) =>
            {
                self.clear_inherited(pid, parent)
            }
            Change::Map { pid, ref region } if region.file.inode != 0 => self.search_files(pid),
            Change::Exit { pid, tid } if pid == tid => {
                remove(self.attached.remove(&pid).map(|attached| attached.probes))
            }
            _ => Ok(()),
        }
    }
}

/// Returns `None` if the process has gone.
fn set(uprobes: &Uprobes, probes: &[Uprobe], pid: u32) -> Result<Option<Vec<OwnedFd>>> {
    match uprobes.attach(probes, (pid != 0).then_some(pid)) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => Ok(None),
        probes => probes.map(Some).with_context(|| format!("cannot set a probe in pid {pid}")),
    }
}

/// Removing a probe waits for a grace period, which the next child cannot.
fn remove(probes: Option<Vec<OwnedFd>>) -> Result<()> {
    if let Some(probes) = probes {
        Builder::new().spawn(move || drop(probes))?;
    }
    Ok(())
}
