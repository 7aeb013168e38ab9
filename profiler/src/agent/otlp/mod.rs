//! Sends windows as OTLP/HTTP profiles: one request per window, with one resource per origin.

mod dictionary;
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
use super::sink::{Contents, Outcome, Payload, Sink, pack_within_limits};
use crate::pprof;
use crate::profile::{Measure, Profile, Sample, Tally};
use dictionary::Dictionary;

pub const API_PATH: &str = "/v1development/profiles";

pub struct Otlp {
    pub client: Client,
    pub labels: Labels,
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
        pack_within_limits(&window.samples, &|samples| {
            let request = self.request(window, samples);
            let contents = Contents::new(request.resource_profiles.len(), samples);
            let plain = request.encode_to_vec();
            (Payload { address: String::new(), body: gzip(&plain).into(), contents }, plain.len())
        })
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
            return answer.failure(matches!(answer.status.as_u16(), 429 | 502..=504), &message);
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
        samples: &[Sample],
    ) -> schema::ExportProfilesServiceRequest {
        let mut dictionary = Dictionary::default();
        let mut resource_profiles = Vec::new();
        for (origin, samples) in Origin::group(window, samples, self.labels.service.as_deref()) {
            let attributes = (self.labels.of(&origin, OTLP_KEYS)).map(|(key, value)| {
                schema::KeyValue { key: key.into(), value: Some(value.into()) }
            });
            let scope = schema::InstrumentationScope {
                name: env!("CARGO_PKG_NAME").to_owned(),
                version: env!("CARGO_PKG_VERSION").to_owned(),
            };
            let profiles = vec![profile(window, &samples, &mut dictionary)];
            resource_profiles.push(schema::ResourceProfiles {
                resource: Some(schema::Resource { attributes: attributes.collect() }),
                scope_profiles: vec![schema::ScopeProfiles { scope: Some(scope), profiles }],
            });
        }
        schema::ExportProfilesServiceRequest {
            resource_profiles,
            dictionary: Some(dictionary.finish()),
        }
    }
}

fn profile(window: &Profile, samples: &[Sample], dictionary: &mut Dictionary) -> schema::Profile {
    // The schema wants one sample for each stack and set of attributes. Time slices merge, and so
    // do stacks that differ only in what it cannot express.
    let mut merged = BTreeMap::<_, Tally>::new();
    for of_thread in samples.chunk_by(|a, b| a.thread == b.thread) {
        let attributes = dictionary.thread_attributes(&window[of_thread[0].thread]);
        for sample in of_thread {
            let stack = dictionary.stack(window, sample.stack);
            *merged.entry((attributes.clone(), stack)).or_default() += sample.tally;
        }
    }
    let meta = &window.meta;
    // Back ends know a CPU profile by `samples` with a period in `cpu` nanoseconds.
    let counts_ticks = meta.measure == Measure::CpuTime;
    let samples = merged.into_iter().map(|((attribute_indices, stack_index), tally)| {
        let value = if counts_ticks { tally.count } else { tally.weight };
        schema::Sample { stack_index, attribute_indices, values: vec![value as i64] }
    });
    let weight_type = pprof::weight_type(&meta.measure);
    let sample_type = if counts_ticks { ("samples", pprof::COUNT) } else { weight_type };
    let period_type = Some(weight_type).filter(|_| !meta.measure.is_wait());
    let start = meta.start.and_then(|start| start.duration_since(UNIX_EPOCH).ok());
    schema::Profile {
        sample_type: Some(dictionary.value_type(sample_type)),
        samples: samples.collect(),
        time_unix_nano: start.unwrap_or_default().as_nanos() as u64,
        duration_nano: meta.duration.as_nanos() as u64,
        period_type: period_type.map(|names| dictionary.value_type(names)),
        period: period_type.map_or(0, |_| meta.period as i64),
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
    use crate::profile::{Accounting, FrameKind, Meta, ProfileBuilder, Slice, Thread};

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

        let samples = profile(&window, &window.samples, &mut Dictionary::default()).samples;
        assert_eq!(Vec::from_iter(samples.into_iter().map(|sample| sample.values)), [[400]]);
    }
}
