//! speedscope's file format: one profile of everything, then one per thread, heaviest first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::profile::{
    FrameKind, GroupBy, Profile, ShownFrameId, ShownFrames, StackId, Tally, Thread, ThreadId,
};
use crate::text::printable;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    name: String,
    exporter: &'static str,
    active_profile_index: u32,
    shared: serde_json::Value,
    profiles: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled<'a> {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Stack<'a>>,
    weights: Vec<u64>,
}

/// A stack that is expanded into frames only while it is written.
struct Stack<'a> {
    frames: &'a ShownFrames<'a>,
    roots: &'a [ShownFrameId],
    id: StackId,
}

impl Stack<'_> {
    fn ids(&self) -> impl Iterator<Item = u32> {
        self.roots.iter().copied().chain(self.frames.stack(self.id)).map(|frame| frame.0)
    }
}

impl Serialize for Stack<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.ids())
    }
}

type Tallies<'a> = BTreeMap<(&'a [ShownFrameId], StackId), Tally>;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    // The viewer would give them the waiter's time as their own.
    let own = profile.without_waker_frames();
    let profile = own.as_ref().unwrap_or(profile);
    let frames = ShownFrames::new(profile);
    let own_threads = own_threads(profile);
    let mut everything = Tallies::new();
    let mut by_thread = BTreeMap::<ThreadId, Tallies<'_>>::new();
    for sample in &profile.samples {
        let key = (frames.roots(sample.thread), sample.stack);
        *everything.entry(key).or_default() += sample.tally;
        let thread = own_threads[sample.thread.0 as usize];
        *by_thread.entry(thread).or_default().entry(key).or_default() += sample.tally;
    }

    let title = profile.meta.title();
    let mut profiles = vec![sampled(profile, &frames, title.clone(), everything)];
    if by_thread.len() > 1 {
        profiles.extend(by_thread.into_iter().map(|(thread, tallies)| {
            sampled(profile, &frames, thread_name(&profile[thread]), tallies)
        }));
        profiles[1..].sort_by_key(|thread| Reverse(thread.end_value));
    }
    let names = (frames.all().iter())
        .map(|it| json!({ "name": it.name.clone() + it.kind.map_or("", FrameKind::suffix) }));
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: title,
        exporter: concat!("profiler@", env!("CARGO_PKG_VERSION")),
        active_profile_index: 0,
        shared: json!({ "frames": names.collect::<Vec<_>>() }),
        profiles,
    };
    serde_json::to_writer(&mut *out, &file)?;
    writeln!(out)
}

/// For each entry of the table of threads, the first one that differs only in its call or lock.
fn own_threads(profile: &Profile) -> Vec<ThreadId> {
    let mut first = BTreeMap::new();
    ((0..).zip(&profile.threads))
        .map(|(id, it)| {
            *first.entry((it.pid, it.tid, &it.comm, &it.name, &it.cgroup)).or_insert(ThreadId(id))
        })
        .collect()
}

fn thread_name(thread: &Thread) -> String {
    match &thread.root_names(GroupBy::Thread)[..] {
        [] => "[unknown]".to_owned(),
        names => printable(&names.join(" / ")).into_owned(),
    }
}

fn sampled<'a>(
    profile: &Profile,
    frames: &'a ShownFrames<'a>,
    name: String,
    tallies: Tallies<'a>,
) -> Sampled<'a> {
    let mut stacks: Vec<_> = (tallies.into_iter())
        .map(|((roots, id), tally)| (Stack { frames, roots, id }, profile.meta.value(tally)))
        .collect();
    // The viewer opens in "time order". Sorted, that is a flame graph and suggests no false one.
    stacks.sort_unstable_by(|(a, _), (b, _)| a.ids().cmp(b.ids()));
    let (samples, weights): (_, Vec<_>) = stacks.into_iter().unzip();
    let unit = profile.meta.unit();
    Sampled {
        name,
        unit: (["nanoseconds", "microseconds", "milliseconds", "seconds", "bytes"].into_iter())
            .find(|known| *known == unit)
            .unwrap_or("none"),
        start_value: 0,
        end_value: weights.iter().fold(0, |sum, &weight| sum.saturating_add(weight)),
        samples,
        weights,
    }
}
