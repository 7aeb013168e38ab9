//! Keeps a mount that has stopped answering from stopping the recording.
//!
//! Nothing can interrupt a wait for such a mount, in a system call or in a page fault. So another
//! thread does the reading, and is left behind if it stays blocked.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::thread::Builder;
use std::time::Duration;

use super::Device;
use crate::text::printable_path;

/// How many seconds one wait may last.
const PATIENCE: u32 = 5;
/// An overloaded disk is slow, but it does answer, and a frame is named only once.
const LOCAL_PATIENCE: u32 = 30;
/// NFS wakes a thread for each retry. Waits with no more between them may last this much longer.
const PATIENCE_FOR_RETRIES: u32 = 6;
const MOST_RETRY_WAKES_A_SECOND: u64 = 2;
const MOST_LEFT_BEHIND: usize = 16;
/// Naming is watched too, and demanglers recurse.
const STACK_BYTES: usize = 8 << 20;

static LEFT_BEHIND: Mutex<Vec<LeftBehind>> = Mutex::new(Vec::new());

struct LeftBehind {
    device: Device,
    /// Its job holds this until the mount answers.
    path: Weak<Path>,
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// A thread with some state. If it is left behind, the next starts afresh.
pub struct Watched<S> {
    name: &'static str,
    make_state: Arc<dyn Fn() -> S + Send + Sync>,
    worker: Option<Worker<S>>,
}

struct Worker<S> {
    jobs: Sender<Job<S>>,
    proc_folder: Arc<OnceLock<PathBuf>>,
}

thread_local!(static READER: RefCell<Watched<()>> = RefCell::new(Watched::new("reader", || ())));

/// As [`Watched::run`], for what reads from `device` alone. A disk is spared the change of thread.
pub fn run_unless_disk<T: Send + 'static>(
    device: Device,
    path: &Path,
    read: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if device.is_disk() {
        return Some(read());
    }
    READER.with_borrow_mut(|reader| reader.run(device, path, |()| read()))
}

/// As [`Watched::run`], for resolving a path: a link can lead from any `device` to another.
pub fn look_up<T: Send + 'static>(
    device: Device,
    path: &Path,
    resolve: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    READER.with_borrow_mut(|reader| reader.run_within(|| PATIENCE, device, path, |()| resolve()))
}

impl<S: 'static> Watched<S> {
    pub fn new(name: &'static str, make_state: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self { name, make_state: Arc::new(make_state), worker: None }
    }

    /// Runs `read`, which may wait for `device`. `None` if that is not answering, in which case a
    /// warning has named a `path` on it.
    pub fn run<T: Send + 'static>(
        &mut self,
        device: Device,
        path: &Path,
        read: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Option<T> {
        let patience = || if device.seems_local() { LOCAL_PATIENCE } else { PATIENCE };
        self.run_within(patience, device, path, read)
    }

    fn run_within<T: Send + 'static>(
        &mut self,
        patience: impl Fn() -> u32,
        device: Device,
        path: &Path,
        read: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Option<T> {
        is_worth_trying(device, path).then_some(())?;
        let worker = self.worker.take().or_else(|| self.spawn())?;
        let (sender, result) = mpsc::sync_channel(1);
        let held = Arc::<Path>::from(path);
        let if_stuck = LeftBehind { device, path: Arc::downgrade(&held) };
        let job = move |state: &mut S| {
            if sender.send(read(state)).is_err() {
                let path = printable_path(&*held);
                drop(held);
                log::info!("The mount that holds {path} answers again");
            }
        };
        worker.jobs.send(Box::new(job)).ok()?;

        // Seconds are counted, not read from a clock, since we too may have been stopped.
        let mut stall = Stall::default();
        let seconds = loop {
            match result.recv_timeout(Duration::from_secs(1)) {
                Ok(value) => {
                    self.worker = Some(worker);
                    return Some(value);
                }
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => stall.add_second(worker.current_wait()),
            }
            if let Some(seconds) = stall.beyond(patience()) {
                break seconds;
            }
        };
        log::warn!(
            "the mount that holds {} has not answered for {seconds} s; check its server or disk. \
             Meanwhile, code on it gets neither whole stacks nor names",
            printable_path(path)
        );
        left_behind().push(if_stuck);
        None
    }

    fn spawn(&self) -> Option<Worker<S>> {
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        let proc_folder = Arc::<OnceLock<_>>::default();
        let (make_state, own_folder) = (self.make_state.clone(), proc_folder.clone());
        let serve = move || {
            own_folder
                .get_or_init(|| std::fs::canonicalize("/proc/thread-self").unwrap_or_default());
            let mut state = make_state();
            queue.into_iter().for_each(|job| job(&mut state));
        };
        let thread = Builder::new().name(self.name.into()).stack_size(STACK_BYTES).spawn(serve);
        thread.inspect_err(|error| log::warn!("cannot start a thread: {error}")).ok()?;
        Some(Worker { jobs, proc_folder })
    }
}

impl<S> Worker<S> {
    /// The serial number of the wait that it is blocked in. Work that is merely long has none.
    fn current_wait(&self) -> Option<u64> {
        let status = std::fs::read_to_string(self.proc_folder.get()?.join("status")).ok()?;
        let field = |key| status.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        field("State:")?.starts_with(['D', 'S']).then_some(())?;
        field("voluntary_ctxt_switches:")?.parse().ok()
    }
}

/// For how many seconds a thread has been blocked.
#[derive(Default)]
struct Stall {
    last_wait: Option<u64>,
    in_one_wait: u32,
    in_retries: u32,
}

impl Stall {
    /// `wait` is as from [`Worker::current_wait`].
    fn add_second(&mut self, wait: Option<u64>) {
        let wakes = wait.zip(self.last_wait).map(|(now, before)| now.wrapping_sub(before));
        let count = |seconds, most_wakes| match wakes {
            Some(wakes) if wakes <= most_wakes => seconds + 1,
            _ => 1,
        };
        self.in_one_wait = count(self.in_one_wait, 0);
        self.in_retries = count(self.in_retries, MOST_RETRY_WAKES_A_SECOND);
        self.last_wait = wait;
    }

    fn beyond(&self, patience: u32) -> Option<u32> {
        (self.in_one_wait >= patience || self.in_retries >= PATIENCE_FOR_RETRIES * patience)
            .then_some(self.in_retries)
    }
}

/// On a local filesystem only the same path is avoided: it has probably led to another mount.
pub fn is_worth_trying(device: Device, path: &Path) -> bool {
    let mut stuck = left_behind();
    stuck.retain(|it| it.path.strong_count() > 0);
    let is_same = |it: &LeftBehind| {
        it.device == device && (!device.seems_local() || it.path.upgrade().as_deref() == Some(path))
    };
    stuck.len() < MOST_LEFT_BEHIND && !stuck.iter().any(is_same)
}

fn left_behind() -> MutexGuard<'static, Vec<LeftBehind>> {
    LEFT_BEHIND.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wait_or_endless_retries_are_a_stall_but_long_work_is_not() {
        let gives_up_after = |wait_at: fn(u64) -> Option<u64>| {
            let mut stall = Stall::default();
            (1..1000).find(|&second| {
                stall.add_second(wait_at(second));
                stall.beyond(PATIENCE).is_some()
            })
        };
        assert_eq!(gives_up_after(|_| Some(7)), Some(5));
        assert_eq!(gives_up_after(|second| Some(second / 3)), Some(30));
        assert_eq!(gives_up_after(|second| Some(second * 20)), None);
        assert_eq!(gives_up_after(|_| None), None);
    }
}
