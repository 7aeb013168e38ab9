//! Delivers one sink's queue on a thread of its own, with back-off.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::Notify;

use super::queue::{DeliveryStats, DropReason, Entry, Queue};
use super::sink::{Contents, Outcome, Sink};
use super::{lock, random};
use crate::profile::Profile;

const FIRST_BACK_OFF: Duration = Duration::from_millis(500);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(30);
/// `Retry-After` is capped, so that one mistaken header cannot silence a host for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A lasting fault is logged this often.
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Outbox {
    sink: Box<dyn Sink>,
    state: Mutex<State>,
    changed: Condvar,
    finished: Notify,
}

struct State {
    queue: Queue,
    back_off: BackOff,
    /// The time by which delivery must end. It is set when the agent exits.
    deadline: Option<Instant>,
    warnings: Warnings,
}

impl Outbox {
    pub fn start(sink: Box<dyn Sink>, queue_bytes: u64) -> Result<Arc<Self>> {
        let thread = std::thread::Builder::new().name(format!("to-{}", sink.kind()));
        let state = Mutex::new(State {
            queue: Queue::new(queue_bytes),
            back_off: BackOff::new(Instant::now()),
            deadline: None,
            warnings: Warnings::default(),
        });
        let outbox =
            Arc::new(Self { sink, state, changed: Condvar::new(), finished: Notify::new() });
        let courier = Arc::clone(&outbox);
        // The thread is never joined: at exit it may be stuck on a server or a disk.
        thread.spawn(move || courier.deliver_all()).context("cannot start a thread")?;
        Ok(outbox)
    }

    pub fn sink(&self) -> &dyn Sink {
        &*self.sink
    }

    pub fn stats(&self) -> DeliveryStats {
        lock(&self.state).queue.stats.clone()
    }

    pub fn post(&self, window: &Profile) {
        let payloads = self.sink.pack(window);
        let mut state = lock(&self.state);
        let State { queue, warnings, .. } = &mut *state;
        queue.push(payloads, Instant::now());
        warnings.report_drops(self.sink(), &queue.stats);
        self.changed.notify_one();
    }

    /// Says that no more windows will come. That cuts our own back-off short, but not a wait that
    /// a server asked for.
    pub fn hurry(&self, deadline: Instant) {
        let mut state = lock(&self.state);
        state.deadline = Some(deadline);
        state.back_off.reset();
        self.changed.notify_one();
    }

    /// After [`Self::hurry`], resolves once the queue is empty or cannot be emptied in time.
    pub async fn finished(&self) {
        self.finished.notified().await;
    }

    /// Drops what still waits, and logs the totals.
    pub fn close(&self) -> DeliveryStats {
        let undelivered = lock(&self.state).queue.abandon();
        if !undelivered.is_empty() {
            self.sink.rescue(&undelivered);
        }
        let stats = self.stats();
        log::info!("{}: delivered {}", self.sink, stats.delivered);
        for (reason, contents) in &stats.dropped {
            log::warn!("{}: dropped {contents} in all: {}", self.sink, reason.explanation());
        }
        stats
    }

    fn deliver_all(&self) {
        while let Some(mut entry) = self.wait_for_turn() {
            let outcome = entry.decide(self.sink.deliver(&entry.payload));
            let mut state = lock(&self.state);
            let State { queue, back_off, warnings, .. } = &mut *state;
            warnings.report(self.sink(), entry.payload.contents, &outcome);
            queue.settle(entry, &outcome);
            match outcome {
                Outcome::Retry { after, .. } => back_off.fail(Instant::now(), after),
                _ => back_off.reset(),
            }
        }
        self.finished.notify_one();
    }

    fn wait_for_turn(&self) -> Option<Entry> {
        let mut state = lock(&self.state);
        loop {
            let (now, turn) = (Instant::now(), state.back_off.next_attempt);
            if state.deadline.is_some_and(|end| state.queue.is_empty() || turn.max(now) >= end) {
                return None;
            }
            if state.queue.is_empty() {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            } else if now < turn {
                let woken = self.changed.wait_timeout(state, turn - now);
                state = woken.unwrap_or_else(PoisonError::into_inner).0;
            } else if let Some(entry) = state.queue.take(now) {
                return Some(entry);
            }
        }
    }
}

struct BackOff {
    step: Duration,
    /// The end of the last `Retry-After`.
    server_ready: Instant,
    next_attempt: Instant,
}

impl BackOff {
    fn new(now: Instant) -> Self {
        Self { step: FIRST_BACK_OFF, server_ready: now, next_attempt: now }
    }

    fn reset(&mut self) {
        *self = Self::new(self.server_ready);
    }

    /// The jitter comes on top of `Retry-After`, so that a fleet does not return all at once.
    fn fail(&mut self, now: Instant, retry_after: Option<Duration>) {
        let half = self.step / 2;
        let jitter = half.mul_f64(random() as f64 / u64::MAX as f64);
        self.server_ready = now + retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        self.next_attempt = self.server_ready.max(now + half) + jitter;
        self.step = (self.step * 2).min(LONGEST_BACK_OFF);
    }
}

/// Keeps a lasting fault from flooding the log. The totals are logged again at exit.
#[derive(Default)]
struct Warnings {
    last_logged: HashMap<&'static str, Instant>,
    drops_logged: HashMap<&'static str, Contents>,
    recovery_is_news: bool,
}

impl Warnings {
    fn is_due(&mut self, topic: &'static str) -> bool {
        let is_due = self.last_logged.get(topic).is_none_or(|at| at.elapsed() >= WARNING_INTERVAL);
        if is_due {
            self.last_logged.insert(topic, Instant::now());
        }
        is_due
    }

    fn report(&mut self, sink: &dyn Sink, contents: Contents, outcome: &Outcome) {
        let (topic, message) = match outcome {
            Outcome::Delivered => {
                if std::mem::take(&mut self.recovery_is_news) {
                    log::info!("{sink}: delivering again");
                }
                return;
            }
            Outcome::Partial { rejected: 0, why } => ("advice", format!("the server says: {why}")),
            Outcome::Partial { rejected, why } => {
                ("partial", format!("rejected {rejected} of {contents}: {why}"))
            }
            Outcome::Retry { why, .. } => ("retry", format!("{why}; will retry")),
            Outcome::Unclear(why) | Outcome::Refused(why) => {
                ("refusal", format!("dropped {contents}: {why}"))
            }
        };
        if self.is_due(topic) {
            self.recovery_is_news |= !matches!(outcome, Outcome::Partial { .. });
            log::warn!("{sink}: {message}");
        } else {
            log::debug!("{sink}: {message}");
        }
    }

    fn report_drops(&mut self, sink: &dyn Sink, stats: &DeliveryStats) {
        for reason in [DropReason::QueueFull, DropReason::TooOld] {
            if let Some(&total) = stats.dropped.get(&reason)
                && self.drops_logged.get(reason.key()) != Some(&total)
                && self.is_due(reason.key())
            {
                self.drops_logged.insert(reason.key(), total);
                log::warn!("{sink}: dropped {total} so far: {}", reason.explanation());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn back_off_doubles_up_to_its_cap() {
        let now = Instant::now();
        let mut back_off = BackOff::new(now);
        for longest in [500, 1_000, 2_000, 4_000, 8_000, 16_000, 30_000, 30_000] {
            back_off.fail(now, None);
            let wait = (back_off.next_attempt - now).as_millis();
            assert!((longest / 2..=longest).contains(&wait), "{wait} ms, against {longest}");
        }
        back_off.reset();
        assert_eq!((back_off.next_attempt, back_off.step), (now, FIRST_BACK_OFF));
    }

    #[test]
    fn retry_after_outlasts_a_reset_and_is_capped() {
        let now = Instant::now();
        let mut back_off = BackOff::new(now);
        back_off.fail(now, Some(Duration::MAX));
        back_off.reset();
        assert_eq!(back_off.next_attempt, now + LONGEST_RETRY_AFTER);
    }
}
