//! A thread that reads the targets' files, and can be left behind.
//!
//! Nothing can interrupt a wait for a dead mount, in a system call or in a page fault. So a job
//! says what it is [`reading`], and if it stays blocked there, the job starts again on a new
//! thread, which skips that place. A job must hold no lock while it reads.

use std::any::Any;
use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::Builder;
use std::time::Duration;

use parking_lot::Mutex;

use super::Place;
use super::stall::{self, Stall};
use crate::limits::Limit;

/// With this many threads left behind, only files on this machine are still opened.
const MOST_LEFT_BEHIND: usize = 16;
/// Demanglers recurse.
const STACK_BYTES: usize = 8 << 20;

/// Where the threads that were left behind are still blocked.
static STALLED: Mutex<Vec<Place>> = Mutex::new(Vec::new());

thread_local!(static ACTIVITY: OnceCell<Arc<Activity>> = const { OnceCell::new() });

/// What a worker's thread shows to the thread that waits for it.
#[derive(Default)]
struct Activity {
    proc_folder: OnceLock<PathBuf>,
    reads: Mutex<Reads>,
}

#[derive(Default)]
struct Reads {
    /// One read can be inside another. The innermost comes last.
    places: Vec<Place>,
    is_left_behind: bool,
}

/// A thread that was left behind unwinds with this when its read ends, since its job has moved on.
struct LeftBehind;

/// Code that catches panics must pass this kind on.
pub fn is_left_behind(payload: &(dyn Any + Send)) -> bool {
    payload.is::<LeftBehind>()
}

/// Runs `read`, which may wait for `place`. Returns `None` if that place is not answering.
pub fn reading<T>(place: &Place, read: impl FnOnce() -> T) -> Option<T> {
    answers(place).then_some(())?;
    let Some(activity) = ACTIVITY.with(|activity| activity.get().cloned()) else {
        return Some(read());
    };
    activity.reads.lock().places.push(place.clone());
    let result = read();
    let mut reads = activity.reads.lock();
    reads.places.pop();
    if reads.is_left_behind {
        STALLED.lock().retain(|stalled| stalled != place);
        log::info!("The {place} answers again");
        std::panic::resume_unwind(Box::new(LeftBehind));
    }
    Some(result)
}

/// Whether [`reading`] would try `place`.
pub fn answers(place: &Place) -> bool {
    let stalled = STALLED.lock();
    let is_at_hand = matches!(place, Place::File(..) | Place::Process(_));
    (is_at_hand || stalled.len() < MOST_LEFT_BEHIND) && !stalled.iter().any(|it| it.covers(place))
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// A thread with some state. If the thread is left behind, the next one starts afresh.
pub struct Worker<S> {
    name: &'static str,
    make_state: Arc<dyn Fn() -> S + Send + Sync>,
    thread: Option<(Sender<Job<S>>, Arc<Activity>)>,
    /// The state, if no thread could be started and jobs run on the caller's.
    state_here: Option<S>,
}

impl<S: 'static> Worker<S> {
    pub fn new(name: &'static str, make_state: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self { name, make_state: Arc::new(make_state), thread: None, state_here: None }
    }

    /// Runs `job` until it ends, starting it again after each stall. Returns `None` if it panics.
    pub fn run<T: Send + 'static>(
        &mut self,
        job: impl Fn(&mut S) -> T + Send + Sync + 'static,
    ) -> Option<T> {
        let job = Arc::new(job);
        loop {
            let has_no_thread = self.state_here.is_some();
            let thread = self.thread.take().or_else(|| (!has_no_thread).then(|| self.spawn())?);
            let Some((jobs, activity)) = thread else { return self.run_here(&*job) };
            let ((sender, result), job) = (mpsc::sync_channel(1), job.clone());
            jobs.send(Box::new(move |state| drop(sender.send(job(state))))).ok()?;

            // Seconds are counted, not read from a clock, since we too may have been stopped.
            let mut stall = Stall::default();
            loop {
                match result.recv_timeout(Duration::from_secs(1)) {
                    Ok(value) => {
                        self.thread = Some((jobs, activity));
                        return Some(value);
                    }
                    Err(RecvTimeoutError::Disconnected) => return None,
                    Err(RecvTimeoutError::Timeout) if activity.leave_if_stalled(&mut stall) => {
                        break;
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                }
            }
        }
    }

    /// Without a thread of its own a job still gets done, though a dead mount would hold it up.
    fn run_here<T>(&mut self, job: impl Fn(&mut S) -> T) -> Option<T> {
        let mut state = self.state_here.take().unwrap_or_else(|| (self.make_state)());
        let result = catch_unwind(AssertUnwindSafe(|| job(&mut state))).ok()?;
        self.state_here = Some(state);
        Some(result)
    }

    fn spawn(&self) -> Option<(Sender<Job<S>>, Arc<Activity>)> {
        let ((jobs, queue), activity) = (mpsc::channel::<Job<S>>(), Arc::<Activity>::default());
        let (make_state, own) = (self.make_state.clone(), activity.clone());
        let serve = move || {
            let _ =
                own.proc_folder.set(std::fs::canonicalize("/proc/thread-self").unwrap_or_default());
            ACTIVITY.with(|activity| drop(activity.set(own)));
            let mut state = make_state();
            queue.into_iter().for_each(|job| job(&mut state));
        };
        let thread = Builder::new().name(self.name.into()).stack_size(STACK_BYTES).spawn(serve);
        thread.inspect_err(|_| Limit::behind_failed_spawn().warn()).ok()?;
        Some((jobs, activity))
    }
}

impl Activity {
    /// Call this once a second. Returns whether the thread is now left behind.
    fn leave_if_stalled(&self, stall: &mut Stall) -> bool {
        let mut reads = self.reads.lock();
        let Some((place, folder)) = reads.places.last().zip(self.proc_folder.get()) else {
            *stall = Stall::default();
            return false;
        };
        stall.add_second(stall::current_wait(folder));
        let Some(seconds) = stall.beyond(place.patience()) else { return false };
        if answers(place) {
            log::warn!(
                "the {place} has not answered for {seconds} s; check its server or disk. \
                 Meanwhile, code on it gets neither whole stacks nor names"
            );
        }
        STALLED.lock().push(place.clone());
        reads.is_left_behind = true;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn a_stalled_job_starts_again_and_its_first_thread_does_no_more() {
        let place = Place::Process(u32::MAX);
        let (release, blocked) = mpsc::channel::<()>();
        let (blocked, finished) = (Mutex::new(blocked), Arc::new(AtomicU32::new(0)));
        let (to_read, count) = (place.clone(), finished.clone());
        let outcome = Worker::new("test", || ()).run(move |()| {
            let read = reading(&to_read, || blocked.lock().recv());
            count.fetch_add(1, SeqCst);
            read
        });
        assert_eq!(outcome, Some(None));
        assert!(!answers(&place) && answers(&Place::Process(1)));

        drop(release);
        // The job, and its copy of the count, go when the first thread ends.
        while Arc::strong_count(&finished) > 1 {
            std::thread::yield_now();
        }
        assert!(answers(&place));
        assert_eq!(finished.load(SeqCst), 1);
    }
}
