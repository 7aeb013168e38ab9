//! Finishes one walk, and gives the kernel what it lacked.
//!
//! User space keeps no rules of its own: it fills the kernel's cache and reads the answer back.

use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::arch::{Kind, Rule};
use profiler_common::cache::{CHUNK_BYTES, Mapped, NO_RUNTIME, row};
use profiler_common::frame::Frame;
use profiler_common::reason::Reason;
use profiler_common::runtimes::steps::{self, Site, Target};
use profiler_common::runtimes::{GeneratedCode, Heap, Workspace};
use profiler_common::stack::{Miss, ProgramId};
use profiler_common::walk::{Code, Located, Memory, Progress};

use super::cache::{KernelCache, UNKNOWN_SIZE};
use super::copy::WalkedStack;
use super::inspectors::Inspectors;
use super::rules::{Elf, Landmarks, RuleMaker};
use super::scripts::{Scripts, Sighting};
use crate::binaries::worker::reading;
use crate::binaries::{CodeFile, CodeId, Contents, LiveMemory, contain_panic};
use crate::processes::View;

/// A program that is starting maps new code while its files are being opened.
const MOST_TRIES_TO_PUBLISH: usize = 4;

pub struct Walker {
    cache: Arc<KernelCache>,
    scripts: Arc<Scripts>,
    pub inspectors: Inspectors,
    frame_pointers_only: bool,
    maker: RuleMaker,
    landmarks: HashMap<CodeId, Landmarks>,
    /// The files that have pages in our resident set.
    read: HashMap<CodeId, Arc<CodeFile>>,
}

impl Walker {
    pub fn new(cache: Arc<KernelCache>, scripts: Arc<Scripts>, frame_pointers_only: bool) -> Self {
        let (maker, landmarks, read) = Default::default();
        let inspectors = Inspectors::new(cache.clone(), scripts.clone());
        Self { cache, scripts, inspectors, frame_pointers_only, maker, landmarks, read }
    }

    /// Walks on until `miss.stack` is whole or marked. `unreadable` is the reason to give if the
    /// walk needs a word that `stack` lacks. Returns the interpreter that it went through, unless
    /// the walk knew its frames.
    pub fn finish(
        &mut self,
        miss: &mut Miss,
        stack: impl WalkedStack,
        unreadable: Reason,
        view: &View<'_>,
    ) -> Option<Sighting> {
        let code = LiveMemory::new(&miss.program);
        let description = self.inspectors.description(&miss.program);
        let mut runtime = bytemuck::Zeroable::zeroed();
        let is_described =
            self.cache.read().describe_runtime(miss.program.runtime_key(), &mut runtime);
        let generated = is_described.then(|| GeneratedCode::of(&runtime));
        let mut walked =
            Walked { walker: self, view, stack, code, generated, sighting: None, is_stale: false };
        if let Some(description) = description {
            let mut workspace = bytemuck::zeroed_box::<Workspace>();
            (workspace.description, workspace.site.program) = (description, miss.program);
            workspace.wants_lines = walked.walker.scripts.wants_lines.into();
            let start = (miss.cursor, miss.stack);
            steps::finish(&mut workspace, &mut miss.cursor, &mut miss.stack, &mut walked);
            if walked.is_stale {
                (miss.cursor, miss.stack) = start;
                steps::finish(&mut workspace, &mut miss.cursor, &mut miss.stack, &mut walked);
            }
        } else {
            while miss.cursor.advance(&mut miss.stack, &mut walked) == Progress::More {}
        }
        if miss.stack.truncation() == Some(Reason::UnreadableStack) {
            miss.stack.truncate(unreadable);
        }
        description.is_none().then_some(())?;
        // A walk that stops in the C library, as it does in musl, never reaches the interpreter.
        let may_hide_one = miss.stack.truncation().is_some() && !miss.stack.has_read_scripts();
        walked.sighting.or_else(|| self.scripts.sight_among(&may_hide_one.then(|| view.spans())?))
    }

    /// Gives the kernel a sampled program's mappings, unless it has what this miss needs.
    pub fn publish_mappings(&mut self, miss: &Miss, view: &mut View<'_>) {
        let (program, pc) = (&miss.program, miss.cursor.pc);
        let size = if view.is_complete { program.code_pages } else { UNKNOWN_SIZE };
        let is_current = match self.cache.read().frame(program.key, pc) {
            None => false,
            Some(Mapped::At(_)) => true,
            Some(Mapped::Outside(UNKNOWN_SIZE)) if view.is_unsettled(pc) => true,
            Some(Mapped::Outside(known)) => known == size && view.frame(pc).is_none(),
        };
        let lacks_runtime =
            |(_, key)| key != NO_RUNTIME && self.cache.read().tables.programs.find(key).is_none();
        let is_current =
            is_current && !self.cache.read().program(program.key).is_some_and(lacks_runtime);
        for _ in 0..MOST_TRIES_TO_PUBLISH {
            if is_current || !view.refresh() {
                return;
            }
            let mut spans = view.spans();
            let runtime_key = self
                .scripts
                .sight_among(&spans)
                .and_then(|it| self.publish_runtime(&it, program, view))
                .unwrap_or(NO_RUNTIME);
            let held_back = spans.extract_if(.., |span| view.is_unsettled(span.start)).count();
            let size =
                if view.are_spans_complete() && held_back == 0 { size } else { UNKNOWN_SIZE };
            if view
                .if_unchanged(|| self.cache.write_mappings(program.key, size, runtime_key, spans))
            {
                return;
            }
        }
    }

    /// Describes the runtime to the kernel, and returns the key of the description.
    pub fn publish_runtime(
        &mut self,
        sighting: &Sighting,
        program: &ProgramId,
        view: &View<'_>,
    ) -> Option<u64> {
        if sighting.is_stepped() {
            self.inspectors.add(sighting, program, view)?;
        } else {
            self.cache.write_runtime(program.runtime_key(), &sighting.describe(program, view)?);
        }
        Some(program.runtime_key())
    }

    /// Rules are made once, so what they were made from need not stay in memory.
    pub fn release_pages(&mut self) {
        self.read.drain().for_each(|(_, file)| file.bytes().release_pages());
    }

    pub fn forget(&mut self, code: CodeId) {
        self.landmarks.remove(&code);
    }

    fn rule(&mut self, frame: Frame, contents: &Contents) -> u64 {
        if let Some(rule) = self.cache.read().rule(frame) {
            return rule;
        }
        let without_rules = |reason| vec![row(0, Rule::frame_pointer(reason).pack())];
        let rows = match contents {
            Contents::File(file) => reading(file.place(), || {
                let rows = contain_panic(file.path(), || self.make_rows(frame, file));
                rows.unwrap_or_else(|| without_rules(Reason::NoRules))
            }),
            _ => None,
        };
        self.cache
            .write_rules(frame, &rows.unwrap_or_else(|| without_rules(Reason::FileOutOfReach)));
        self.cache.read().rule(frame).unwrap_or(Rule::of_kind(Kind::Unsupported).pack())
    }

    fn make_rows(&mut self, frame: Frame, file: &Arc<CodeFile>) -> Vec<u64> {
        self.read.insert(frame.code(), file.clone());
        let elf = Elf { bytes: file.bytes(), layout: file.layout(), frames: file.frames() };
        let landmarks =
            self.landmarks.entry(frame.code()).or_insert_with(|| Landmarks::find(elf.bytes));
        self.maker.rows(elf, landmarks, (frame.offset() / CHUNK_BYTES * CHUNK_BYTES).into())
    }
}

/// A process as it was at the time of a sample.
struct Walked<'a, M> {
    walker: &'a mut Walker,
    view: &'a View<'a>,
    stack: M,
    code: LiveMemory,
    generated: Option<GeneratedCode>,
    sighting: Option<Sighting>,
    /// Whether a frame of a copy no longer matched the runtime's memory. Then any other may lead
    /// to a function that has taken its own one's place, so none is named.
    is_stale: bool,
}

impl<M: Memory> Memory for Walked<'_, M> {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.stack.word(address)
    }
}

impl<M> Code for Walked<'_, M> {
    fn locate(&mut self, address: u64) -> Located {
        let address = self.generated.map_or(address, |it| it.stand_in(address));
        let Some((frame, code)) = self.view.frame(address) else { return Located::NotCode };
        if self.sighting.is_none() {
            self.sighting = self.walker.scripts.sight(address, frame, &code);
        }
        let rule = if self.walker.frame_pointers_only {
            Rule::frame_pointer(Reason::NoFramePointer).pack()
        } else if code.id.is_anonymous() {
            if let Some(generated) = self.generated.filter(|it| it.holds(address)) {
                return Located::Code(Frame::GENERATED, generated.rule);
            }
            Rule::for_anonymous_code(self.code.word(address.wrapping_add(1)).unwrap_or(0)).pack()
        } else {
            self.walker.rule(frame, &code.contents)
        };
        Located::Code(frame, rule)
    }
}

impl<M> Heap for Walked<'_, M> {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        Heap::read(&mut self.code, address, bytes)
    }
}

impl<M: WalkedStack> Target for Walked<'_, M> {
    fn frame_at(&mut self, address: u64) -> Frame {
        self.view.frame(address).map_or(Frame::NONE, |(frame, _)| frame)
    }

    fn announce(&mut self, site: &mut Site) -> bool {
        let is_named = !self.is_stale && self.walker.inspectors.name(site);
        self.is_stale |= M::IS_COPY && !is_named;
        is_named
    }

    fn is_copy(&self) -> bool {
        M::IS_COPY
    }
}
