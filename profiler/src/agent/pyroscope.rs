//! Sends windows to Pyroscope's `/ingest` API: one pprof profile per window and service.
//!
//! Pyroscope makes a series of each set of labels, so pids and threads are left out.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{SystemTime, UNIX_EPOCH};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::header::CONTENT_TYPE;

use super::http::{Answer, Client};
use super::labels::{Labels, PYROSCOPE_KEYS, is_syntax};
use super::origin::Origin;
use super::sink::{
    Contents, Outcome, Payload, Sink, is_series_limit, pack_within_limits, type_name,
};
use crate::output::pprof;
use crate::profile::{
    Accounting, Copier, Flow, Measure, Profile, ProfileBuilder, Sample, Slice, Tally, Thread,
};

pub const API_PATH: &str = "/ingest";
/// One of these is in the message of a profile that Pyroscope's validation has refused.
const VALIDATION_PHRASES: [&str; 9] = [
    "invalid_argument",
    "invalid labels",
    "invalid utf8",
    "label pair is required",
    "profile series '",
    "profile with labels",
    "sample type contains",
    " id is 0",
    "failed to parse",
];

pub struct Pyroscope {
    pub client: Client,
    pub labels: Labels,
}

impl Display for Pyroscope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.client.fmt(f)
    }
}

impl Sink for Pyroscope {
    fn kind(&self) -> &'static str {
        "pyroscope"
    }

    fn pack(&self, window: &Profile) -> Vec<Payload> {
        let mut services = BTreeMap::<_, Vec<_>>::new();
        let is_wanted = |it: &&Sample| window[it.thread].flow != Some(Flow::Freed);
        let wanted = Vec::from_iter(window.samples.iter().filter(is_wanted).copied());
        for (origin, samples) in Origin::group(window, &wanted, self.labels.service.as_deref()) {
            services.entry(origin.service).or_default().extend(samples);
        }
        let pack_service = |(service, samples): (&str, Vec<Sample>)| {
            pack_within_limits(&samples, &|samples| {
                let body = pprof::encode_labelled(&excerpt(window, samples), sample_labels);
                // gzip ends with the size of what it holds.
                let plain_bytes = body.last_chunk().map_or(0, |&size| u32::from_le_bytes(size));
                let (address, contents) = (self.query(window, service), contents(window, samples));
                (Payload { address, body: body.into(), contents }, plain_bytes as usize)
            })
        };
        services.into_iter().flat_map(pack_service).collect()
    }

    fn deliver(&self, payload: &Payload) -> Outcome {
        let content = [(CONTENT_TYPE, "application/octet-stream")];
        match self.client.post(&payload.address, &content, &payload.body) {
            Ok(answer) if answer.status.is_success() => Outcome::Delivered,
            Ok(answer) => failure(&answer),
            Err(outcome) => outcome,
        }
    }
}

fn failure(answer: &Answer) -> Outcome {
    let (status, message) = (answer.status.as_u16(), String::from_utf8_lossy(&answer.body));
    let is_final = is_series_limit(&message);
    let is_invalid = VALIDATION_PHRASES.iter().any(|phrase| message.contains(phrase));
    // Pyroscope answers 408 to a body that broke off.
    let is_transient = matches!(status, 408 | 429 | 500 | 502..=504) && !is_final;
    match answer.failure(is_transient, &message) {
        // It answers 422 to a bad profile, but also when its storage fails.
        Outcome::Refused(why) if status == 422 && !is_invalid && !is_final => Outcome::Unclear(why),
        outcome => outcome,
    }
}

impl Pyroscope {
    fn query(&self, window: &Profile, service: &str) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
        let application = service.replace(|c| !is_plain(c), "_");
        let origin = Origin { service, ..Origin::default() };
        let labels: Vec<_> = (self.labels.of(&origin, PYROSCOPE_KEYS))
            .map(|(key, value)| format!("{key}={}", value.replace(is_syntax, "_")))
            .collect();
        let name = format!("{application}{{{}}}", labels.join(","));

        let seconds =
            |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let start = window.meta.start.unwrap_or_else(SystemTime::now);
        format!(
            "name={}&from={}&until={}&format=pprof&spyName={}",
            utf8_percent_encode(&name, NON_ALPHANUMERIC),
            seconds(start),
            seconds(start + window.meta.duration),
            env!("CARGO_PKG_NAME"),
        )
    }
}

/// The tallies of a ledger count objects, and what it holds was counted when it was allocated.
fn contents(window: &Profile, samples: &[Sample]) -> Contents {
    if window.meta.ledger.is_none() {
        return Contents::new(1, samples);
    }
    let allocated = samples.iter().filter(|it| window[it.thread].flow == Some(Flow::Allocated));
    Contents {
        profiles: 1,
        samples: allocated.map(|it| window.meta.samples_behind(it.tally)).sum(),
    }
}

/// `samples` of `window`, told apart only by stack, process name and cgroup.
fn excerpt(window: &Profile, samples: &[Sample]) -> Profile {
    let mut builder = ProfileBuilder::default();
    let slice = builder.slice(Slice::default());
    let mut copier = Copier::new(window, &mut builder);
    for sample in samples {
        let Thread { comm, cgroup, flow, .. } = window[sample.thread].clone();
        let thread = copier.to.thread(Thread { comm, cgroup, flow, ..Thread::default() });
        let (stack, tally) = (copier.stack(sample.stack), Tally { longest_ns: 0, ..sample.tally });
        copier.to.add(Sample { stack, thread, slice, tally });
    }
    let mut meta = window.meta.clone();
    if let Measure::Event(name) | Measure::Other { name, .. } = &mut meta.measure {
        *name = type_name(name);
    }
    builder.finish(meta, Accounting::default())
}

/// The labels that differ within a service. The pprof writer adds the process's name and cgroup.
fn sample_labels(thread: &Thread) -> Vec<(String, String)> {
    let Origin { container_id, pod_uid, unit, .. } = Origin::of(thread);
    let [.., container_key, pod_key, unit_key] = PYROSCOPE_KEYS;
    [(container_key, container_id), (pod_key, &pod_uid), (unit_key, unit)]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}
