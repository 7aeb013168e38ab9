//! The signals that ask a recording to end.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::oneshot;

const LAST_GRACE: Duration = Duration::from_secs(5);
pub const STUCK_READING: &str = "reading a profiled program's memory or files is stuck";

/// Someone sends these on purpose, so each one counts.
const DELIBERATE: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::QUIT];
/// These would kill the process too, but one event can send several: a dropped connection's hang-up
/// comes from the kernel, the shell and sudo, and a CPU limit repeats itself every second.
const INCIDENTAL: [Signal; 10] = [
    Signal::HUP,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::VTALARM,
    Signal::PROF,
    Signal::XCPU,
    Signal::IO,
    Signal::POWER,
    Signal::STKFLT,
];

/// Makes a write beyond `ulimit -f` fail like any other, instead of killing the process.
pub fn survive_file_size_limit() {
    // A launched command would inherit an ignored signal, but does not inherit a handler.
    if !is_ignored(ignored_signals(), libc::SIGXFSZ) {
        let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::default());
    }
}

/// The mask of the signals that this process ignores, as under `nohup`.
fn ignored_signals() -> u64 {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}

fn is_ignored(mask: u64, number: i32) -> bool {
    mask >> (number - 1) & 1 == 1
}

/// Once one exists, no signal kills the process but SIGKILL and those of a crash.
pub struct StopSignals {
    listeners: Vec<(i32, unix::Signal)>,
    has_stopped: bool,
}

impl StopSignals {
    /// An ignored signal stays ignored, apart from SIGINT and SIGTERM: a script's background job
    /// starts with SIGINT ignored, and is still stopped with it.
    pub fn new() -> io::Result<Self> {
        let ignored = ignored_signals();
        let listeners = (DELIBERATE.into_iter().chain(INCIDENTAL).map(Signal::as_raw))
            .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
            .filter(|&it| matches!(it, libc::SIGINT | libc::SIGTERM) || !is_ignored(ignored, it))
            .map(|number| Ok((number, unix::signal(SignalKind::from_raw(number))?)));
        Ok(Self { listeners: listeners.collect::<io::Result<_>>()?, has_stopped: false })
    }

    /// Waits for a signal, and returns the one that asks the same of a launched command.
    pub async fn next(&mut self) -> Signal {
        let heard = if self.has_stopped {
            self.listeners.partition_point(|&(number, _)| deliberate(number).is_some())
        } else {
            self.listeners.len()
        };
        let number = poll_fn(|context| {
            let arrived = self.listeners[..heard].iter_mut().find_map(|(number, listener)| {
                listener.poll_recv(context).is_ready().then_some(*number)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        self.has_stopped = true;
        let other = if number == libc::SIGHUP { Signal::HUP } else { Signal::TERM };
        deliberate(number).unwrap_or(other)
    }

    /// Resolves a moment after one more signal, for when the end of a recording does not come.
    pub async fn insist(&mut self, cause: &str) -> anyhow::Error {
        self.next().await;
        tokio::time::sleep(LAST_GRACE).await;
        anyhow::anyhow!("gave up on the profile: {cause}")
    }
}

fn deliberate(number: i32) -> Option<Signal> {
    DELIBERATE.into_iter().find(|signal| signal.as_raw() == number)
}

/// Runs `work` on a thread that, unlike tokio's, does not hold up the exit. Signals are heard
/// meanwhile.
pub async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let (sender, result) = oneshot::channel();
    let job = Arc::new(Mutex::new(Some(move || drop(sender.send(work())))));
    let run = move || job.lock().take().map(|job| job());
    // With no thread to spare, it is better to ignore signals for a while than to lose the work.
    if std::thread::Builder::new().spawn(run.clone()).is_err() {
        run();
    }
    result.await.context("a background thread failed")
}
