//! Turns raw frames into a profile's locations, naming each distinct frame once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use profiler_common::frame::{Frame, Payload};

use super::Progress;
use crate::batch::RawStack;
use crate::binaries::{Code, CodeId};
use crate::profile::{FrameKind, Function, Line, Location, LocationId, ProfileBuilder};
use crate::symbols::{Named, Namer};

/// How deep the frames of our own program and its tracepoint can go.
const MAX_TRACING_FRAMES: usize = 8;
const TRACING_PREFIXES: [&str; 5] =
    ["bpf_prog_", "bpf_get_stack", "bpf_trace_run", "__bpf_trace_", "__traceiter_"];

/// What naming keeps for a whole session.
pub struct Naming {
    pub namer: Namer,
    /// Each comes with the base of its offsets.
    pub codes: HashMap<CodeId, (Code, u64)>,
    pub progress: Arc<Progress>,
}

/// The locations of one profile.
#[derive(Default)]
pub struct Locations {
    by_frame: HashMap<Frame, LocationId>,
    tracing: foldhash::HashSet<LocationId>,
    /// JIT code is named last, when its map is fullest. Until then it has stand-ins.
    unnamed_jit: HashMap<CodeId, Vec<Frame>>,
    named_jit: Vec<(LocationId, Location)>,
}

/// A stack's frames, innermost first, each within its instruction. The user half already is.
fn lookups(stack: &RawStack) -> impl DoubleEndedIterator<Item = Frame> {
    let frames = stack.frames.iter().enumerate();
    frames.map(|(depth, &frame)| match frame.payload() {
        Payload::Kernel { address } if depth > 0 => Frame(address - 1),
        _ => frame,
    })
}

impl Locations {
    /// Names the frames not seen before, a file at a time.
    pub fn name_new<'a>(
        &mut self,
        stacks: impl Iterator<Item = &'a RawStack>,
        naming: &mut Naming,
        builder: &mut ProfileBuilder,
    ) {
        let mut new = BTreeMap::<Option<CodeId>, Vec<Frame>>::new();
        for frame in stacks.flat_map(lookups) {
            self.by_frame.entry(frame).or_insert_with(|| {
                match frame.payload() {
                    Payload::Native { code, .. } if code.is_anonymous() => {
                        self.unnamed_jit.entry(code).or_default().push(frame);
                        return builder
                            .location(Location { address: frame.0, ..Location::default() });
                    }
                    Payload::Native { code, .. } => new.entry(Some(code)).or_default().push(frame),
                    _ => new.entry(None).or_default().push(frame),
                }
                LocationId(0)
            });
        }
        naming
            .progress
            .frames_to_name
            .fetch_add(new.values().map(|frames| frames.len() as u64).sum(), Relaxed);
        for (code, mut frames) in new {
            frames.sort_unstable();
            for (frame, (location, is_tracing)) in
                frames.iter().zip(naming.locate(code, &frames, builder))
            {
                let id = builder.location(location);
                self.tracing.extend((code.is_none() && is_tracing).then_some(id));
                self.by_frame.insert(*frame, id);
            }
            naming.progress.frames_named.fetch_add(frames.len() as u64, Relaxed);
        }
    }

    /// Appends a stack that [`Self::name_new`] has seen, outermost first.
    pub fn append(&self, stack: &RawStack, is_from_tracepoint: bool, to: &mut Vec<LocationId>) {
        let start = to.len();
        to.extend(lookups(stack).rev().map(|frame| self.by_frame[&frame]));
        let innermost = to.len().saturating_sub(MAX_TRACING_FRAMES).max(start);
        if is_from_tracepoint
            && let Some(at) = to[innermost..].iter().position(|id| self.tracing.contains(id))
        {
            to.truncate(innermost + at);
        }
    }

    pub fn name_jit(&mut self, code: CodeId, naming: &mut Naming, builder: &mut ProfileBuilder) {
        let Some(frames) = self.unnamed_jit.remove(&code) else { return };
        let locations =
            naming.locate(Some(code), &frames, builder).into_iter().map(|located| located.0);
        self.named_jit.extend(frames.iter().map(|frame| self.by_frame[frame]).zip(locations));
    }

    /// What to put in place of each stand-in.
    pub fn finish(
        mut self,
        naming: &mut Naming,
        builder: &mut ProfileBuilder,
    ) -> Vec<(LocationId, Location)> {
        for code in Vec::from_iter(self.unnamed_jit.keys().copied()) {
            self.name_jit(code, naming, builder);
        }
        self.named_jit
    }
}

impl Naming {
    /// Each frame's location, and whether it is named as tracing code is. No code means the kernel.
    fn locate(
        &mut self,
        code: Option<CodeId>,
        frames: &[Frame],
        builder: &mut ProfileBuilder,
    ) -> Vec<(Location, bool)> {
        let named = match code.map(|code| self.codes.get(&code)) {
            None => self.namer.name_kernel(bytemuck::cast_slice(frames)),
            Some(Some((code, base))) => {
                let positions: Vec<_> =
                    frames.iter().map(|frame| base + u64::from(frame.offset())).collect();
                self.namer.name(code, &positions)
            }
            Some(None) => {
                let name = "[unknown]".to_owned();
                let function = builder.function(Function {
                    name,
                    kind: FrameKind::Unnamed,
                    source_file: String::new(),
                });
                return vec![
                    (
                        Location {
                            lines: vec![Line { function, number: 0 }],
                            ..Location::default()
                        },
                        false
                    );
                    frames.len()
                ];
            }
        };
        let is_tracing = |named: &Named| {
            named
                .frames
                .iter()
                .any(|frame| TRACING_PREFIXES.iter().any(|prefix| frame.name.starts_with(prefix)))
        };
        named.iter().map(|named| (location(named, builder), is_tracing(named))).collect()
    }
}

fn location(named: &Named, builder: &mut ProfileBuilder) -> Location {
    let binary = Some(builder.binary((*named.binary).clone()));
    let lines = named.frames.iter().map(|frame| {
        let function = Function {
            name: frame.name.clone(),
            kind: frame.kind,
            source_file: frame.source_file.clone(),
        };
        Line { function: builder.function(function), number: frame.line }
    });
    Location { binary, address: named.address, lines: lines.collect(), is_interpreter: false }
}
