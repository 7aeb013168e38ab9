//! What a destination must do.

use std::fmt::Display;
use std::time::Duration;

use crate::profile::{FrameView, Profile, Sample};

/// Pyroscope's default limits, which also keep an OTLP request well under the advised 20 MiB. The
/// size is its burst allowance: a larger profile would be answered with 429 for ever.
const MAX_REQUEST_SAMPLES: usize = 16_000;
const MAX_REQUEST_BYTES: usize = 2 << 20;

/// A destination for windows. It displays as its path or URL.
pub trait Sink: Display + Send + Sync {
    /// The name of the flag that asked for this destination.
    fn kind(&self) -> &'static str;

    /// The frames that this destination gets unless `--frames` chooses others.
    fn default_view(&self) -> FrameView {
        FrameView::Mixed
    }

    fn pack(&self, window: &Profile) -> Vec<Payload>;

    /// Makes one attempt, and may block.
    fn deliver(&self, payload: &Payload) -> Outcome;

    /// Gets the payloads that still wait at exit, to keep them elsewhere if `report` can read them.
    fn rescue(&self, _undelivered: &[Payload]) {}
}

/// One file or request, ready to go.
pub struct Payload {
    /// The start of the file's name, or the request's query.
    pub address: String,
    pub body: Box<[u8]>,
    pub contents: Contents,
}

impl Payload {
    pub fn bytes(&self) -> u64 {
        (size_of::<Self>() + self.address.len() + self.body.len()) as u64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub profiles: u64,
    pub samples: u64,
}

impl Contents {
    pub fn new(profiles: usize, samples: &[Sample]) -> Self {
        Self {
            profiles: profiles as u64,
            samples: samples.iter().map(|sample| sample.tally.count).sum(),
        }
    }
}

impl std::ops::AddAssign for Contents {
    fn add_assign(&mut self, other: Self) {
        self.profiles += other.profiles;
        self.samples += other.samples;
    }
}

impl Display for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        let Self { profiles, samples } = *self;
        write!(f, "{profiles} profile{} with {samples} sample{}", plural(profiles), plural(samples))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    /// The server took all but `rejected` profiles. With none rejected, `why` is only advice.
    Partial {
        rejected: u64,
        why: String,
    },
    /// The payload is worth another attempt, but not before `after`.
    Retry {
        after: Option<Duration>,
        why: String,
    },
    /// The answer does not tell a passing fault from a bad payload, so a few more attempts follow.
    Unclear(String),
    Refused(String),
}

/// The name of a sample type, as a back end gets it. Pyroscope makes a metric's name of it, and
/// refuses one such as `page-faults`.
pub fn type_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// Whether `message` says that Pyroscope is at its limit of series. It has then kept the samples of
/// the series that it knew, which a retry would count twice.
pub fn is_series_limit(message: &str) -> bool {
    message.contains("active series limit")
}

/// Packs `samples` into requests that back ends accept, halving until each fits. `pack` also gives
/// the size before compression.
pub fn pack_within_limits(
    samples: &[Sample],
    pack: &impl Fn(&[Sample]) -> (Payload, usize),
) -> Vec<Payload> {
    if samples.is_empty() {
        return Vec::new();
    }
    if samples.len() <= MAX_REQUEST_SAMPLES {
        let (payload, plain_bytes) = pack(samples);
        if plain_bytes <= MAX_REQUEST_BYTES || samples.len() == 1 {
            return vec![payload];
        }
    }
    let halves = samples.chunks(samples.len().div_ceil(2));
    halves.flat_map(|half| pack_within_limits(half, pack)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{SliceId, StackId, Tally, ThreadId};

    fn payload_sizes(samples: usize, bytes_each: usize) -> Vec<u64> {
        let tally = Tally { count: 1, ..Tally::default() };
        let sample = Sample { stack: StackId(0), thread: ThreadId(0), slice: SliceId(0), tally };
        let pack = |part: &[Sample]| {
            let contents = Contents::new(1, part);
            (Payload { address: String::new(), body: [].into(), contents }, part.len() * bytes_each)
        };
        let payloads = pack_within_limits(&vec![sample; samples], &pack);
        payloads.iter().map(|payload| payload.contents.samples).collect()
    }

    #[test]
    fn requests_are_split_at_either_limit() {
        assert_eq!(payload_sizes(0, 1), [0; 0]);
        assert_eq!(payload_sizes(16_000, 1), [16_000]);
        assert_eq!(payload_sizes(16_001, 1), [8_001, 8_000]);
        assert_eq!(payload_sizes(5, 1 << 20), [2, 1, 2]);
        assert_eq!(payload_sizes(2, 3 << 20), [1, 1]);
    }
}
