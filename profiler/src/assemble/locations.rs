//! Turns raw frames into a profile's locations, naming each distinct frame once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};
use profiler_common::frame::{Frame, Payload};
use profiler_common::reason::Reason;

use super::Progress;
use super::scripts::{self, Interpreters};
use crate::batch::RawStack;
use crate::binaries::{Code, CodeId};
use crate::profile::{FrameKind, Function, Line, Location, LocationId, ProfileBuilder, Runtime};
use crate::runtimes::Role;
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
    pub interpreters: Interpreters,
    pub progress: Arc<Progress>,
}

/// The locations of one profile.
#[derive(Default)]
pub struct Locations {
    by_frame: HashMap<Frame, LocationId>,
    tracing: HashSet<LocationId>,
    in_interpreter: HashSet<LocationId>,
    /// The marker that a location gets when an interpreter calls it.
    markers: HashMap<LocationId, &'static str>,
    /// The runtimes whose code is on some stack, or whose JIT may have cut one short.
    pub runtimes: BTreeSet<Runtime>,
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
        let mut any_ends_in_jit = false;
        for stack in stacks {
            any_ends_in_jit |= stack.flaw == Some(Reason::NoFramePointer);
            let mut functions = stack.functions.iter();
            for frame in lookups(stack) {
                let payload = frame.payload();
                let function =
                    matches!(payload, Payload::Script { .. }).then(|| functions.next()).flatten();
                self.by_frame.entry(frame).or_insert_with(|| {
                    let code = match (payload, function) {
                        (Payload::Script { position, .. }, Some(function)) => {
                            let location = scripts::location(function, position, builder);
                            return builder.location(location);
                        }
                        (Payload::Native { code, .. }, _) if code.is_anonymous() => {
                            self.unnamed_jit.entry(code).or_default().push(frame);
                            return builder
                                .location(Location { address: frame.0, ..Location::default() });
                        }
                        (Payload::Native { code, .. }, _) => Some(code),
                        _ => None,
                    };
                    new.entry(code).or_default().push(frame);
                    LocationId(0)
                });
            }
        }
        if any_ends_in_jit {
            self.runtimes.extend(naming.interpreters.meet_unsupported());
        }
        naming
            .progress
            .frames_to_name
            .fetch_add(new.values().map(|frames| frames.len() as u64).sum(), Relaxed);
        for (code, mut frames) in new {
            frames.sort_unstable();
            self.runtimes.extend(code.and_then(|code| naming.interpreters.meet(code)));
            let interpreter = code.and_then(|code| naming.interpreters.by_code.get(&code)).cloned();
            for (frame, named) in frames.iter().zip(naming.name(code, &frames)) {
                let function = named.as_ref().map_or("", |named| &named.frames[0].name);
                let is_interpreter = interpreter.as_ref().is_some_and(|it| {
                    it.role(frame.offset()) != Role::Other || it.language.is_plumbing(function)
                });
                let location = Location { is_interpreter, ..location(named.as_deref(), builder) };
                let id = builder.location(location);
                let chained = interpreter.as_ref().and_then(|it| it.language.chained());
                let has_markers = is_interpreter && chained.is_some_and(|it| it.has_markers());
                self.in_interpreter.extend(has_markers.then_some(id));
                let mut names =
                    named.iter().flat_map(|named| &named.frames).map(|frame| &frame.name);
                if code.is_none() {
                    let is_tracing =
                        |name: &String| TRACING_PREFIXES.iter().any(|it| name.starts_with(it));
                    self.tracing.extend(names.any(is_tracing).then_some(id));
                } else if let Some(marker) =
                    names.find_map(|name| naming.interpreters.marker_for(name))
                {
                    self.markers.insert(id, marker);
                }
                self.by_frame.insert(*frame, id);
            }
            naming.progress.frames_named.fetch_add(frames.len() as u64, Relaxed);
        }
    }

    /// Appends a stack that [`Self::name_new`] has seen, outermost first.
    pub fn append(
        &self,
        stack: &RawStack,
        is_from_tracepoint: bool,
        to: &mut Vec<LocationId>,
        builder: &mut ProfileBuilder,
    ) {
        let start = to.len();
        to.extend(lookups(stack).rev().map(|frame| self.by_frame[&frame]));
        let in_kernel = |frame: &&Frame| matches!(frame.payload(), Payload::Kernel { .. });
        let user_end = to.len() - stack.frames.iter().take_while(in_kernel).count();
        if profiler_common::arch::KERNEL_STACKS_REPEAT {
            let mut kernel = to.split_off(user_end);
            kernel.dedup();
            to.extend(kernel);
        }
        let user = &to[start..user_end];
        if let Some(caller) = user.iter().rposition(|id| self.in_interpreter.contains(id))
            && let Some(marker) = user.get(caller + 1).and_then(|callee| self.markers.get(callee))
        {
            to.insert(user_end, builder.bare_location(marker, FrameKind::Marker));
        }
        let innermost = to.len().saturating_sub(MAX_TRACING_FRAMES).max(start);
        if is_from_tracepoint
            && let Some(at) = to[innermost..].iter().position(|id| self.tracing.contains(id))
        {
            to.truncate(innermost + at);
        }
    }

    pub fn name_jit(&mut self, code: CodeId, naming: &mut Naming, builder: &mut ProfileBuilder) {
        let Some(frames) = self.unnamed_jit.remove(&code) else { return };
        let named = naming.name(Some(code), &frames);
        let locations = named.iter().map(|named| location(named.as_deref(), builder));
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
    /// No `code` means the kernel. A frame in code that has been forgotten has no name.
    fn name(&mut self, code: Option<CodeId>, frames: &[Frame]) -> Vec<Option<Arc<Named>>> {
        let named = match code.map(|code| self.codes.get(&code)) {
            None => self.namer.name_kernel(bytemuck::cast_slice(frames)),
            Some(Some((code, base))) => {
                let positions: Vec<_> =
                    frames.iter().map(|frame| base + u64::from(frame.offset())).collect();
                self.namer.name(code, &positions)
            }
            Some(None) => return vec![None; frames.len()],
        };
        named.into_iter().map(Some).collect()
    }
}

fn location(named: Option<&Named>, builder: &mut ProfileBuilder) -> Location {
    let Some(named) = named else {
        let (name, source_file) = ("[unknown]".to_owned(), String::new());
        let function = builder.function(Function { name, kind: FrameKind::Unnamed, source_file });
        return Location { lines: vec![Line { function, number: 0 }], ..Location::default() };
    };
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
