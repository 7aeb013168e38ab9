//! Sends windows as OTLP/HTTP profiles: one request per window and origin.
//!
//! A request holds one profile. Pyroscope stores a request's profiles one by one, stops at the first
//! that it refuses, and ignores their ids, so a retry would count the earlier ones twice.

mod dictionary;
mod executables;
mod schema;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::time::UNIX_EPOCH;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::http::Client;
use super::labels::{Labels, OTLP_KEYS};
use super::origin::Origin;
use super::random;
use super::sink::{
    Contents, Outcome, Payload, Sink, is_series_limit, pack_within_limits, type_name,
};
use crate::pprof;
use crate::profile::{Measure, Profile, Sample, Tally, Thread};
use dictionary::Dictionary;
use executables::Executables;

pub const API_PATH: &str = "/v1development/profiles";

pub struct Otlp {
    pub client: Client,
    pub labels: Labels,
    /// Whether samples carry their pid, and their thread's id and name.
    pub labels_threads: bool,
}

impl Display for Otlp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.client.fmt(f)
    }
}

impl Sink for Otlp {
    fn kind(&self) -> &'static str {
        "otlp"
    }

    fn pack(&self, window: &Profile) -> Vec<Payload> {
        let window = &*window.shown();
        let executables = Executables::of(window);
        let origins = Origin::group(window, &window.samples, self.labels.service.as_deref());
        let pack_origin = |(origin, samples): (Origin<'_>, Vec<Sample>)| {
            pack_within_limits(&samples, &|samples| {
                let plain = self.request(window, &origin, samples, &executables).encode_to_vec();
                let (body, contents) = (gzip(&plain).into(), Contents::new(1, samples));
                (Payload { address: String::new(), body, contents }, plain.len())
            })
        };
        origins.into_iter().flat_map(pack_origin).collect()
    }

    fn deliver(&self, payload: &Payload) -> Outcome {
        let content = [(CONTENT_TYPE, "application/x-protobuf"), (CONTENT_ENCODING, "gzip")];
        let answer = match self.client.post("", &content, &payload.body) {
            Ok(answer) => answer,
            Err(outcome) => return outcome,
        };
        if !answer.status.is_success() {
            // A proxy on the way answers in text.
            let message = schema::Status::decode(&*answer.body)
                .map_or_else(|_| String::from_utf8_lossy(&answer.body).into(), |it| it.message);
            // The protocol forbids a retry on any other status, 500 included.
            let is_transient = matches!(answer.status.as_u16(), 429 | 502..=504);
            return answer.failure(is_transient && !is_series_limit(&message), &message);
        }
        let response = schema::ExportProfilesServiceResponse::decode(&*answer.body);
        match response.ok().and_then(|response| response.partial_success) {
            Some(partial) if partial.rejected_profiles > 0 || !partial.error_message.is_empty() => {
                let rejected = partial.rejected_profiles.max(0) as u64;
                Outcome::Partial { rejected, why: answer.quote(&partial.error_message) }
            }
            _ => Outcome::Delivered,
        }
    }
}

impl Otlp {
    fn request(
        &self,
        window: &Profile,
        origin: &Origin<'_>,
        samples: &[Sample],
        executables: &Executables,
    ) -> schema::ExportProfilesServiceRequest {
        let mut dictionary = Dictionary::default();
        let attributes = (self.labels.of(origin, OTLP_KEYS))
            .map(|(key, value)| schema::KeyValue { key: key.into(), value: Some(value.into()) });
        let scope = schema::InstrumentationScope {
            name: env!("CARGO_PKG_NAME").to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        let label = |dictionary: &mut Dictionary, thread: &Thread| {
            let mut indices = dictionary.process_attributes(thread, executables.name(thread));
            if self.labels_threads {
                indices.extend(dictionary.thread_attributes(thread));
            }
            indices
        };
        let profiles = vec![profile(window, samples, &mut dictionary, label)];
        schema::ExportProfilesServiceRequest {
            resource_profiles: vec![schema::ResourceProfiles {
                resource: Some(schema::Resource { attributes: attributes.collect() }),
                scope_profiles: vec![schema::ScopeProfiles { scope: Some(scope), profiles }],
            }],
            dictionary: Some(dictionary.finish()),
        }
    }
}

/// `label` gives the attributes of a thread's samples.
fn profile(
    window: &Profile,
    samples: &[Sample],
    dictionary: &mut Dictionary,
    label: impl Fn(&mut Dictionary, &Thread) -> Vec<i32>,
) -> schema::Profile {
    // The schema wants one sample for each stack and set of attributes. Time slices merge, and so
    // do stacks that differ only in what it cannot express.
    let mut merged = BTreeMap::<_, Tally>::new();
    for of_thread in samples.chunk_by(|a, b| a.thread == b.thread) {
        let attributes = label(dictionary, &window[of_thread[0].thread]);
        for sample in of_thread {
            let stack = dictionary.stack(window, sample.stack);
            *merged.entry((attributes.clone(), stack)).or_default() += sample.tally;
        }
    }
    let meta = &window.meta;
    // Back ends know a CPU profile by `samples` with a period in `cpu` nanoseconds.
    let counts_ticks = meta.measure == Measure::CpuTime && meta.period > 0;
    let samples = merged.into_iter().map(|((attribute_indices, stack_index), tally)| {
        let value = if counts_ticks { tally.count } else { tally.weight };
        schema::Sample { stack_index, attribute_indices, values: vec![value as i64] }
    });
    let (name, unit) = pprof::weight_type(&meta.measure);
    let weight_type = (&*type_name(name), unit);
    let sample_type = if counts_ticks { ("samples", pprof::COUNT) } else { weight_type };
    // Pyroscope names a profile after its period's type, and refuses one with no period. The
    // exception is `off_cpu`, which it recognises only without.
    let period_type =
        if meta.measure.is_heap() { pprof::period_type(&meta.measure) } else { weight_type };
    let period_type = Some(period_type).filter(|_| meta.measure != Measure::OffCpuTime);
    let start = meta.start.and_then(|start| start.duration_since(UNIX_EPOCH).ok());
    schema::Profile {
        sample_type: Some(dictionary.value_type(sample_type)),
        samples: samples.collect(),
        time_unix_nano: start.unwrap_or_default().as_nanos() as u64,
        duration_nano: meta.duration.as_nanos() as u64,
        period_type: period_type.map(|names| dictionary.value_type(names)),
        period: period_type.map_or(0, |_| meta.period.max(1) as i64),
        // The id is the same in every attempt, so that a server can drop a duplicate.
        profile_id: [random().to_be_bytes(), random().to_be_bytes()].concat(),
    }
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(plain).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Accounting, FrameKind, Meta, ProfileBuilder, Slice};

    #[test]
    fn samples_that_look_the_same_merge_and_events_go_by_weight() {
        let mut builder = ProfileBuilder::default();
        let (thread, slice) = (builder.thread(Thread::default()), builder.slice(Slice::default()));
        for kind in [FrameKind::User, FrameKind::Unnamed] {
            let location = builder.bare_location("app+0x10", kind);
            let tally = Tally { count: 2, weight: 200, longest_ns: 0 };
            let stack = builder.stack(&[location]);
            builder.add(Sample { stack, thread, slice, tally });
        }
        let meta = Meta { measure: Measure::Event("page-faults".into()), ..Meta::default() };
        let window = builder.finish(meta, Accounting::default());

        let samples =
            profile(&window, &window.samples, &mut Dictionary::default(), |_, _| vec![]).samples;
        assert_eq!(Vec::from_iter(samples.into_iter().map(|sample| sample.values)), [[400]]);
    }
}
