//! Knows the language runtimes: how to recognise each in a file, and how to name its functions.
//!
//! All that differs between them is behind [`Language`].

mod live;
mod merge;
pub mod python;
mod source;

use std::sync::Arc;

use profiler_common::runtimes::{Description, FunctionReport, RuntimeId, Workspace};
use profiler_common::stack::Stack;

pub use live::LiveProcess;
pub use merge::merge;
pub use source::Sources;

use crate::binaries::CodeFile;
use crate::bpf::RuntimePrograms;
use crate::profile::Runtime;

pub fn languages() -> Vec<Arc<dyn Language>> {
    vec![Arc::new(python::CPython::default())]
}

pub trait Language: Send + Sync {
    fn id(&self) -> RuntimeId;

    /// The name in `--stats`, which is also OpenTelemetry's for its frames.
    fn name(&self) -> &'static str;

    fn programs(&self) -> RuntimePrograms;

    /// Returns the version, if the interpreter's code is in this ELF file. If that version's frames
    /// can be read, it also returns how.
    fn detect(&self, file: &[u8]) -> Option<(String, Option<Box<dyn Build>>)>;

    /// Runs the runtime's chain to its end, as the kernel would.
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>);

    /// The function's qualified name and its file, or `None` if the runtime's own tracebacks hide it.
    fn names(&self, report: &FunctionReport, sources: &Sources<'_>) -> Option<(String, String)>;

    fn line(&self, function: &ScriptFunction, position: u16) -> Option<u32>;

    /// The frame to add when the interpreter's own code is in this function of the C library.
    fn marker_for(&self, callee: &str) -> Option<&'static str>;
}

/// One build of an interpreter. Its addresses are those of its ELF file.
pub trait Build: Send + Sync {
    fn role(&self, address: u64) -> Role;

    /// `bias` is what a process has added to the file's addresses. If the process's executable is
    /// another file, its bytes and its bias are given too.
    fn describe(&self, bias: u64, executable: Option<(&[u8], u64)>) -> [u64; 15];
}

/// What a native frame is to its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The function that runs script frames.
    EvalLoop,
    Interpreter,
    Other,
}

/// A file that holds an interpreter.
pub struct Interpreter {
    pub language: Arc<dyn Language>,
    pub runtime: Runtime,
    pub file: Arc<CodeFile>,
    build: Option<Box<dyn Build>>,
}

impl Interpreter {
    /// This reads the file.
    pub fn detect(languages: &[Arc<dyn Language>], file: &Arc<CodeFile>) -> Option<Self> {
        languages.iter().find_map(|language| {
            let (version, build) = language.detect(file.bytes())?;
            let runtime =
                Runtime { name: language.name().into(), version, supported: build.is_some() };
            Some(Self { language: language.clone(), runtime, file: file.clone(), build })
        })
    }

    /// For a build whose script frames turn out to be out of reach.
    pub fn give_up(&mut self) {
        (self.build, self.runtime.supported) = (None, false);
    }

    /// The role of the code at an offset in the file.
    pub fn role(&self, offset: u32) -> Role {
        let found = self.build.as_ref().zip(self.file.address_of(offset.into()));
        found.map_or(Role::Other, |(build, address)| build.role(address))
    }

    /// As [`Build::describe`].
    pub fn describe(&self, bias: u64, executable: Option<(&[u8], u64)>) -> Option<Description> {
        let words = self.build.as_ref()?.describe(bias, executable);
        Some(Description { runtime: self.language.id() as u64, words })
    }
}

pub struct ScriptFunction {
    pub language: Arc<dyn Language>,
    pub name: String,
    pub file: String,
    /// These three are as the runtime reported them.
    version: u32,
    first_line: u32,
    line_table: Box<[u8]>,
}

impl ScriptFunction {
    /// Returns `None` for a function that is not to be shown.
    pub fn new(
        language: &Arc<dyn Language>,
        report: &FunctionReport,
        line_table: &[u8],
        sources: &Sources<'_>,
    ) -> Option<Self> {
        let (name, file) = language.names(report, sources)?;
        let FunctionReport { version, first_line, .. } = *report;
        Some(Self {
            language: language.clone(),
            name,
            file,
            version,
            first_line,
            line_table: line_table.into(),
        })
    }
}
