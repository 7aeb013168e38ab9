//! The payloads that wait for one sink, and what became of the earlier ones.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::sink::{Contents, Outcome, Payload};

/// By default, Pyroscope refuses profiles that are older than this.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const MOST_UNCLEAR_ANSWERS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropReason {
    QueueFull,
    TooOld,
    Refused,
    Exit,
}

impl DropReason {
    pub const ALL: [Self; 4] = [Self::QueueFull, Self::TooOld, Self::Refused, Self::Exit];

    pub fn key(self) -> &'static str {
        match self {
            Self::QueueFull => "queue_full",
            Self::TooOld => "too_old",
            Self::Refused => "refused",
            Self::Exit => "exit",
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::QueueFull => "the queue was full (see --queue-size)",
            Self::TooOld => "still undelivered after an hour",
            Self::Refused => "refused",
            Self::Exit => "still undelivered at exit (see --flush-timeout)",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct DeliveryStats {
    pub delivered: Contents,
    pub dropped: BTreeMap<DropReason, Contents>,
    pub retries: u64,
    pub queued_bytes: u64,
}

pub struct Entry {
    pub payload: Payload,
    queued_at: Instant,
    unclear_answers: u32,
}

impl Entry {
    /// Turns an unclear outcome into a retry, or into a refusal once there have been enough.
    pub fn decide(&mut self, outcome: Outcome) -> Outcome {
        let Outcome::Unclear(why) = outcome else { return outcome };
        self.unclear_answers += 1;
        if self.unclear_answers < MOST_UNCLEAR_ANSWERS {
            Outcome::Retry { after: None, why }
        } else {
            Outcome::Refused(why)
        }
    }
}

/// Payloads that failed take turns behind the untried ones. A back end can turn one service away for
/// good with a status that asks for a retry, and that payload must not hold up the rest.
#[derive(Default)]
pub struct Queue {
    capacity_bytes: u64,
    untried: VecDeque<Entry>,
    failed: VecDeque<Entry>,
    in_flight: Option<Contents>,
    pub stats: DeliveryStats,
}

impl Queue {
    pub fn new(capacity_bytes: u64) -> Self {
        Self { capacity_bytes, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.untried.is_empty() && self.failed.is_empty()
    }

    /// Earlier payloads make room. The newest window is always admitted, whatever its size.
    pub fn push(&mut self, window: Vec<Payload>, now: Instant) {
        self.stats.queued_bytes += window.iter().map(Payload::bytes).sum::<u64>();
        while self.stats.queued_bytes > self.capacity_bytes
            && let Some(oldest) = self.failed.pop_front().or_else(|| self.untried.pop_front())
        {
            self.stats.queued_bytes -= oldest.payload.bytes();
            self.count_dropped(DropReason::QueueFull, oldest.payload.contents);
        }
        let entry = |payload| Entry { payload, queued_at: now, unclear_answers: 0 };
        self.untried.extend(window.into_iter().map(entry));
    }

    /// The next payload to attempt, which is in flight until it is settled.
    pub fn take(&mut self, now: Instant) -> Option<Entry> {
        loop {
            let entry = self.untried.pop_front().or_else(|| self.failed.pop_front())?;
            self.stats.queued_bytes -= entry.payload.bytes();
            if now.duration_since(entry.queued_at) < LONGEST_WAIT {
                self.in_flight = Some(entry.payload.contents);
                return Some(entry);
            }
            self.count_dropped(DropReason::TooOld, entry.payload.contents);
        }
    }

    pub fn settle(&mut self, entry: Entry, outcome: &Outcome) {
        let Some(contents) = self.in_flight.take() else { return };
        match *outcome {
            Outcome::Delivered | Outcome::Partial { rejected: 0, .. } => {
                self.stats.delivered += contents;
            }
            // The answer does not say which profiles, so their samples cannot be told apart.
            Outcome::Partial { rejected, .. } if rejected < contents.profiles => {
                self.stats.delivered +=
                    Contents { profiles: contents.profiles - rejected, ..contents };
                self.count_dropped(
                    DropReason::Refused,
                    Contents { profiles: rejected, samples: 0 },
                );
            }
            Outcome::Partial { .. } | Outcome::Unclear(_) | Outcome::Refused(_) => {
                self.count_dropped(DropReason::Refused, contents);
            }
            Outcome::Retry { .. } => {
                self.stats.retries += 1;
                self.stats.queued_bytes += entry.payload.bytes();
                self.failed.push_back(entry);
            }
        }
    }

    /// Drops everything, the payload in flight too, and returns the payloads that waited.
    pub fn abandon(&mut self) -> Vec<Payload> {
        let waiting = self.failed.drain(..).chain(self.untried.drain(..));
        let waiting: Vec<_> = waiting.map(|entry| entry.payload).collect();
        for contents in waiting.iter().map(|payload| payload.contents).chain(self.in_flight.take())
        {
            self.count_dropped(DropReason::Exit, contents);
        }
        self.stats.queued_bytes = 0;
        waiting
    }

    fn count_dropped(&mut self, reason: DropReason, contents: Contents) {
        *self.stats.dropped.entry(reason).or_default() += contents;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RETRY: Outcome = Outcome::Retry { after: None, why: String::new() };

    fn payload(name: &str) -> Payload {
        let contents = Contents { profiles: 2, samples: 10 };
        Payload { address: name.to_owned(), body: [0; 1000].into(), contents }
    }

    fn attempt(queue: &mut Queue, outcome: &Outcome) -> String {
        let entry = queue.take(Instant::now()).unwrap();
        let name = entry.payload.address.clone();
        queue.settle(entry, outcome);
        name
    }

    #[test]
    fn a_failing_payload_does_not_hold_up_the_others() {
        let mut queue = Queue::new(10_000);
        queue.push(vec![payload("a"), payload("b")], Instant::now());
        assert_eq!(attempt(&mut queue, &RETRY), "a");
        queue.push(vec![payload("c")], Instant::now());
        assert_eq!([(); 3].map(|()| attempt(&mut queue, &Outcome::Delivered)), ["b", "c", "a"]);
        assert_eq!(queue.stats.delivered, Contents { profiles: 6, samples: 30 });
        assert_eq!((queue.stats.retries, queue.stats.queued_bytes), (1, 0));
    }

    #[test]
    fn the_oldest_make_room_but_never_the_newest_window() {
        let mut queue = Queue::new(2_500);
        for name in ["a", "b", "c"] {
            queue.push(vec![payload(name)], Instant::now());
        }
        assert_eq!(attempt(&mut queue, &RETRY), "b");
        queue.push(["d", "e", "f"].map(payload).into(), Instant::now());
        assert_eq!([(); 3].map(|()| attempt(&mut queue, &Outcome::Delivered)), ["d", "e", "f"]);
        assert!(queue.is_empty());
        assert_eq!(queue.stats.dropped[&DropReason::QueueFull].samples, 30);
    }

    #[test]
    fn payloads_expire() {
        let (mut queue, start) = (Queue::new(10_000), Instant::now());
        queue.push(vec![payload("old")], start);
        queue.push(vec![payload("new")], start + LONGEST_WAIT / 2);
        assert_eq!(queue.take(start + LONGEST_WAIT).unwrap().payload.address, "new");
        assert_eq!(queue.stats.dropped[&DropReason::TooOld].samples, 10);
    }

    #[test]
    fn every_profile_is_counted_once() {
        let mut queue = Queue::new(10_000);
        queue.push(["a", "b", "c", "d", "e"].map(payload).into(), Instant::now());
        for rejected in [0, 1, 99] {
            attempt(&mut queue, &Outcome::Partial { rejected, why: String::new() });
        }
        let in_flight = queue.take(Instant::now()).unwrap();
        queue.abandon();
        queue.settle(in_flight, &Outcome::Delivered);
        let DeliveryStats { delivered, dropped, .. } = queue.stats;
        assert_eq!(delivered, Contents { profiles: 3, samples: 20 });
        assert_eq!(dropped[&DropReason::Refused], Contents { profiles: 3, samples: 10 });
        assert_eq!(dropped[&DropReason::Exit], Contents { profiles: 4, samples: 20 });
    }
}
