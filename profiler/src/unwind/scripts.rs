//! Finds the interpreters among the targets' files, and keeps the script functions that they report.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use profiler_common::frame::{Frame, Payload, ScriptId};
use profiler_common::reason::Reason;
use profiler_common::runtimes::{Description, FunctionReport, Workspace};
use profiler_common::stack::{Miss, ProgramId};

use super::stacks::Recent;
use crate::batch::RawStack;
use crate::binaries::worker::reading;
use crate::binaries::{Code, CodeFile, CodeId, LiveMemory, Whereabouts, contain_panic};
use crate::bpf::{Plan, RuntimeLoader};
use crate::clock;
use crate::processes::{Span, View};
use crate::runtimes::{
    self, Build, Call, Host, Inspector, Interpreter, Language, LineTable, LiveProcess, Loaded,
    Role, Script, Sources,
};

pub struct Scripts {
    /// It is empty if no runtime is to be read.
    languages: Vec<Arc<dyn Language>>,
    loader: RuntimeLoader,
    pub wants_lines: bool,
    sees_exits: bool,
    /// Each file that has been looked at.
    interpreters: Mutex<HashMap<CodeId, Option<Arc<Interpreter>>>>,
    /// A function that is not to be shown is `None`.
    functions: Mutex<Recent<ScriptId, Option<Arc<Script>>>>,
}

/// An interpreter in one process.
#[derive(Clone)]
pub struct Sighting {
    code: CodeId,
    interpreter: Arc<Interpreter>,
    bias: u64,
}

impl Scripts {
    pub fn new(loader: RuntimeLoader, plan: &Plan) -> Self {
        let languages = if plan.reads_runtimes { runtimes::languages() } else { Vec::new() };
        let (interpreters, functions) = Default::default();
        Self {
            languages,
            loader,
            wants_lines: plan.script_lines,
            sees_exits: plan.filter.launches,
            interpreters,
            functions,
        }
    }

    /// The interpreter whose code is at `address`, if its frames can be read.
    pub fn sight(&self, address: u64, frame: Frame, code: &Code) -> Option<Sighting> {
        let file = code.file().filter(|_| !self.languages.is_empty())?;
        let known = self.interpreters.lock().get(&code.id).cloned();
        let interpreter = known.unwrap_or_else(|| {
            let found = self.detect(file).map(Arc::new);
            self.interpreters.lock().insert(code.id, found.clone());
            found
        });
        let interpreter = interpreter.filter(|interpreter| interpreter.runtime.supported)?;
        Some(Sighting {
            code: code.id,
            interpreter,
            bias: file.layout().bias(address, frame.offset().into())?,
        })
    }

    pub fn sight_among(&self, spans: &[Span]) -> Option<Sighting> {
        let first_frame = |span: &Span| Frame(span.start.wrapping_add(span.bias));
        spans.iter().find_map(|span| self.sight(span.start, first_frame(span), &span.code))
    }

    fn detect(&self, file: &Arc<CodeFile>) -> Option<Interpreter> {
        let detect = || Interpreter::detect(&self.languages, file);
        let found = reading(file.place(), || contain_panic(file.path(), detect).flatten());
        file.bytes().release_pages();
        let interpreter = found??;
        if interpreter.runtime.supported
            && let Err(error) = self.loader.load(interpreter.language.programs())
        {
            log::debug!("{error:#}");
            log::warn!(
                "this kernel refused the {} program; -v shows why",
                interpreter.runtime.name
            );
            return Some(interpreter.given_up());
        }
        Some(interpreter)
    }

    /// For a build that is not laid out as its version should be.
    pub fn give_up(&self, sighting: &Sighting) {
        self.interpreters
            .lock()
            .insert(sighting.code, Some(sighting.interpreter.given_up().into()));
    }

    /// Returns `None` unless the runtime's frames are on the native stack.
    pub fn inspect(&self, sighting: &Sighting) -> Option<Box<dyn Inspector>> {
        let &Sighting { code, ref interpreter, bias } = sighting;
        let Some(Build::Stepped(build)) = &interpreter.build else { return None };
        let (wants_lines, sees_exit) = (self.wants_lines, self.sees_exits);
        Some(build.inspect(&Loaded { file: &interpreter.file, code, bias, wants_lines, sees_exit }))
    }

    pub fn interpreters(&self) -> HashMap<CodeId, Arc<Interpreter>> {
        let interpreters = self.interpreters.lock();
        interpreters.iter().filter_map(|(&code, found)| Some((code, found.clone()?))).collect()
    }

    pub fn forget(&self, code: CodeId) {
        self.interpreters.lock().remove(&code);
    }

    pub fn finish_drain(&self) {
        self.functions.lock().finish_drain();
    }

    pub fn is_known(&self, function: ScriptId) -> bool {
        self.functions.lock().get(&function).is_some()
    }

    pub fn add_function(
        &self,
        report: &FunctionReport,
        line_table: &[u8],
        whereabouts: &dyn Fn() -> Whereabouts,
    ) {
        let language = self.languages.iter().find(|it| it.id() as u32 == report.runtime);
        if let Some(language) = language.filter(|_| !self.is_known(report.id)) {
            let process_started = clock::wall_time(report.program.started_ns);
            let sources = Sources { whereabouts, process_started };
            let function = language.chained().and_then(|it| it.function(report, &sources));
            let FunctionReport { version, first_line, .. } = *report;
            let script = function.map(|function| Script {
                language: language.clone(),
                calls: [function.into()].into(),
                line_table: Some(LineTable { version, first_line, bytes: line_table.into() }),
            });
            self.functions.lock().get_or_add(report.id, || script.map(Arc::new));
        }
    }

    pub fn add_site(&self, id: ScriptId, sighting: &Sighting, calls: Vec<Call>) {
        let language = sighting.interpreter.language.clone();
        let script = Script { language, calls: calls.into(), line_table: None };
        self.functions.lock().get_or_add(id, || (!script.calls.is_empty()).then(|| script.into()));
    }

    /// Adds the frames in the chain of a thread that is blocked.
    pub fn read_blocked(&self, miss: &mut Miss, sighting: &Sighting, view: &View<'_>) {
        let Some(chained) = sighting.interpreter.language.chained() else { return };
        let Some(description) = sighting.describe(&miss.program, view) else { return };
        let mut workspace = bytemuck::zeroed_box::<Workspace>();
        (workspace.description, workspace.thread_pointer) = (description, miss.thread_pointer);
        workspace.native = miss.cursor;
        (workspace.wants_lines, workspace.report.program) = (self.wants_lines.into(), miss.program);
        let (memory, is_known) = (LiveMemory::new(&miss.program), |id| self.is_known(id));
        let mut process = LiveProcess { memory, is_known: &is_known, reports: Vec::new() };
        chained.walk(&mut workspace, &mut miss.stack, &mut process);
        for (report, line_table) in &process.reports {
            self.add_function(report, line_table, &|| view.whereabouts().clone());
        }
    }

    /// The stack with its script frames in their places, or `None` if it stays as it is.
    pub fn merge(
        &self,
        stack: &RawStack,
        interpreters: &HashMap<CodeId, Arc<Interpreter>>,
    ) -> Option<RawStack> {
        let role = |frame: Frame| {
            interpreters.get(&frame.code()).map_or(Role::Other, |it| it.role(frame.offset()))
        };
        let matters = |frame: &Frame| match frame.payload() {
            Payload::Script { .. } => true,
            Payload::Native { .. } => role(*frame).is_loop(),
            Payload::Kernel { .. } => false,
        };
        stack.frames.iter().any(matters).then_some(())?;
        let mut merged = runtimes::merge(&stack.frames, stack.flaw.is_some(), role);
        let (mut known, mut functions) = (self.functions.lock(), Vec::new());
        merged.frames.retain(|frame| {
            let Payload::Script { function, .. } = frame.payload() else { return true };
            let found = known.get(&function);
            merged.lacks_scripts |= found.is_none();
            found.cloned().flatten().map(|function| functions.push(function)).is_some()
        });
        let outermost = stack.frames.last().and_then(|frame| interpreters.get(&frame.code()));
        let is_at_root = merged.reaches_chains_root
            && outermost
                .and_then(|it| it.language.chained())
                .is_some_and(|it| it.has_unmarked_roots());
        let flaw = stack.flaw.filter(|&flaw| !(is_at_root && flaw == Reason::CorruptStack));
        Some(RawStack {
            id: stack.id,
            frames: merged.frames.into(),
            functions: functions.into(),
            flaw: flaw.or(merged.lacks_scripts.then_some(Reason::ScriptFramesUnread)),
        })
    }
}

impl Sighting {
    /// As a [`Description`] has it.
    pub fn runtime(&self) -> u64 {
        self.interpreter.language.id() as u64
    }

    pub fn is_stepped(&self) -> bool {
        matches!(self.interpreter.build, Some(Build::Stepped(_)))
    }

    /// Returns `None` unless the runtime has a chain.
    pub fn describe(&self, program: &ProgramId, view: &View<'_>) -> Option<Description> {
        let Some(Build::Chained(build)) = &self.interpreter.build else { return None };
        let address = program.end_code.wrapping_sub(1);
        let executable = view.frame(address).and_then(|(frame, code)| {
            let file = code.file().filter(|file| !Arc::ptr_eq(file, &self.interpreter.file))?;
            Some((file.clone(), file.layout().bias(address, frame.offset().into())?))
        });
        let host = Host {
            bias: self.bias,
            executable: executable.as_ref().map(|(file, bias)| (&file.bytes()[..], *bias)),
            shared_jit_code: view.shared_jit_code(),
            has_perf_map: &|| view.jit_process().perf_map().is_some(),
            memory: &LiveMemory::new(program),
        };
        let words = match &executable {
            None => build.describe(&host),
            Some((file, _)) => reading(file.place(), || build.describe(&host))?,
        };
        Some(Description { runtime: self.runtime(), words })
    }
}
