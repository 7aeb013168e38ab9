//! Runs the command that is being recorded.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Gid, Pid, Resource, Rlimit, Signal, Uid, kill_process, setrlimit};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::End;
use crate::limits::Limit;
use crate::name_service;
use crate::signals::StopSignals;
use crate::sudo::{self, Invoker};

/// A terminal's Ctrl-C reaches the command too. It gets this long before we pass one on.
const OWN_SIGNAL_GRACE: Duration = Duration::from_millis(200);
const EXIT_GRACE: Duration = Duration::from_secs(5);
const LONGEST_WAIT_FOR_PROBES: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

pub fn describe(words: &[OsString]) -> Option<String> {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    (!words.is_empty()).then(|| words.join(" ").replace('\n', " "))
}

pub struct Launched(Child);

impl Launched {
    /// The kernel marks our next child as a target, and samples it from its exec on. `open_files` is
    /// the limit from before the recording raised ours.
    pub fn start(
        words: &[OsString],
        keep_root: bool,
        keeps_stdout: bool,
        open_files: Rlimit,
        gate: Option<Arc<OwnedFd>>,
    ) -> Result<Option<Self>> {
        let Some((program, arguments)) = words.split_first() else { return Ok(None) };
        let mut command = Command::new(program);
        command.args(arguments);
        if !keeps_stdout {
            command.stdout(io::stderr());
        }
        let identity =
            sudo::invoker().filter(|_| !keep_root).map(|user| log_in(&mut command, user));
        before_exec(&mut command, identity, open_files, gate);
        let child = command.spawn().map_err(|error| Failure { program: program.clone(), error })?;
        Ok(Some(Self(child)))
    }

    /// Waits for the command, and returns its exit code as a shell would give it.
    pub async fn wait(&mut self) -> Option<u8> {
        let status = self.0.wait().await.ok()?;
        status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8)
    }

    /// Stops the command if it is still running, and returns our exit code.
    pub(super) async fn finish(mut self, end: End, signals: &mut StopSignals) -> u8 {
        let (signal, grace) = match end {
            End::Signal(signal) => (signal, OWN_SIGNAL_GRACE),
            End::Duration | End::TargetsGone => (Signal::TERM, Duration::ZERO),
        };
        let mut code = timeout(grace, self.wait()).await.ok().flatten();
        if let Some(pid) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process(pid, signal);
            tokio::select! {
                exited = timeout(EXIT_GRACE, self.wait()) => code = exited.ok().flatten(),
                _ = signals.next() => {}
            }
            if code.is_none() {
                log::warn!("the command, pid {pid}, is still running");
            }
        }
        if matches!(end, End::Duration) { 0 } else { code.unwrap_or(128 + signal.as_raw() as u8) }
    }
}

type Identity = (Uid, Gid, Vec<Gid>);

/// Gives the command the user's environment, and returns the ids for it to take.
fn log_in(command: &mut Command, Invoker { uid, gid }: Invoker) -> Identity {
    let mut groups = vec![Gid::from_raw(gid)];
    if let Some(user) = name_service::account(uid, gid) {
        command.env("HOME", &user.home).env("USER", &user.name).env("LOGNAME", &user.name);
        groups.extend(user.groups.into_iter().map(Gid::from_raw));
        groups.dedup();
    }
    (Uid::from_raw(uid), Gid::from_raw(gid), groups)
}

#[allow(unsafe_code, reason = "std cannot set a child's supplementary groups or limits")]
fn before_exec(
    command: &mut Command,
    identity: Option<Identity>,
    open_files: Rlimit,
    gate: Option<Arc<OwnedFd>>,
) {
    let prepare = move || {
        if let Some(gate) = &gate {
            poll(&mut [PollFd::new(&**gate, PollFlags::IN)], Some(&LONGEST_WAIT_FOR_PROBES))?;
        }
        setrlimit(Resource::Nofile, open_files)?;
        if let Some((uid, gid, groups)) = &identity {
            set_thread_groups(groups)?;
            set_thread_gid(*gid)?;
            set_thread_uid(*uid)?;
        }
        Ok(())
    };
    // SAFETY: the closure makes plain system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
}

/// The command could not be started.
#[derive(Debug)]
pub struct Failure {
    program: OsString,
    error: io::Error,
}

impl Failure {
    pub fn exit_code(&self) -> u8 {
        if self.error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot run {}: ", self.program.display())?;
        match (self.error.kind(), sudo::invoker()) {
            (io::ErrorKind::NotFound, Some(_)) => {
                f.write_str("not found; sudo resets PATH, so give its full path")
            }
            (io::ErrorKind::NotFound, None) => {
                f.write_str("not found; check its name, or give its full path")
            }
            (io::ErrorKind::PermissionDenied, Some(_)) => {
                f.write_str("permission denied; it runs as you, unless --keep-root is given")
            }
            (io::ErrorKind::PermissionDenied, None) => {
                f.write_str("permission denied; is it an executable file?")
            }
            (io::ErrorKind::WouldBlock, _) => {
                f.write_str(&Limit::behind_failed_spawn().diagnosis())
            }
            _ if let Some(limit) = Limit::behind(&self.error) => f.write_str(&limit.diagnosis()),
            _ => self.error.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}
