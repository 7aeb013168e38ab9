//! Does one job for each of many items on a few threads, and yields the results in order.

use std::sync::mpsc::sync_channel;
use std::thread;

/// Merging takes a third of the time, and is done by one thread, so more would only wait.
const MOST_THREADS: usize = 4;
/// A few files may each be huge, and should not be in memory together.
const LEAST_ITEMS: usize = 32;
/// A thread can get this far ahead, so that no core rests while another thread waits for its turn.
const RESULTS_AHEAD: usize = 6;

pub fn map<T: Sync, U: Send, R>(
    items: &[T],
    job: impl Fn(&T) -> U + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = U>) -> R,
) -> R {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    if threads == 1 || items.len() < LEAST_ITEMS {
        return consume(&mut items.iter().map(job));
    }
    thread::scope(|scope| {
        let start = |first: usize| {
            let ((sender, receiver), job) = (sync_channel(RESULTS_AHEAD), &job);
            let work = move || {
                items[first..].iter().step_by(threads).all(|it| sender.send(job(it)).is_ok())
            };
            // If a thread cannot be started, its channel closes, and its jobs are done below.
            drop(thread::Builder::new().spawn_scoped(scope, work));
            receiver
        };
        let receivers: Vec<_> = (0..threads).map(start).collect();
        let results = items.iter().zip(receivers.iter().cycle());
        consume(&mut results.map(|(item, receiver)| receiver.recv().unwrap_or_else(|_| job(item))))
    })
}
