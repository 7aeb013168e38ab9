//! Knows the language runtimes: how to recognise each in a file, and how to name its functions.
//!
//! All that differs between them is behind [`Language`]. Each has one of two shapes: see [`chained`]
//! and [`stepped`].

mod chained;
mod eval_loop;
pub mod hotspot;
mod merge;
mod perl;
mod php;
pub mod python;
mod reader;
mod ruby;
mod source;
mod stepped;
mod symbols;
pub mod v8;

use std::ops::Range;
use std::sync::Arc;

use profiler_common::runtimes::RuntimeId;

pub use chained::{Chained, ChainedBuild, Host, LineTable, LiveProcess};
pub use merge::merge;
pub use reader::Reader;
pub use source::Sources;
pub use stepped::{Inspector, Loaded, Readiness, SteppedBuild};

use crate::binaries::CodeFile;
use crate::bpf::RuntimePrograms;
use crate::profile::Runtime;

/// A name or a path that is read from a process is cut after this many units.
const LONGEST_NAME: usize = 1024;

pub fn languages() -> Vec<Arc<dyn Language>> {
    vec![
        Arc::new(python::CPython::default()),
        Arc::new(hotspot::HotSpot),
        Arc::new(v8::Node),
        Arc::new(ruby::Ruby),
        Arc::new(php::Php),
        Arc::new(perl::Perl),
    ]
}

pub trait Language: Send + Sync {
    fn id(&self) -> RuntimeId;

    /// The name in `--stats`.
    fn name(&self) -> &'static str;

    /// OpenTelemetry's name for its frames.
    fn frame_type(&self) -> &'static str {
        self.name()
    }

    fn programs(&self) -> RuntimePrograms;

    /// Returns the version, if the interpreter's code is in this ELF file. If that version's frames
    /// can be read, it also returns how.
    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)>;

    /// Whether this native function of the runtime only passes a call on to script code.
    fn is_plumbing(&self, _function: &str) -> bool {
        false
    }

    fn chained(&self) -> Option<&dyn Chained> {
        None
    }
}

/// One build of an interpreter. Its addresses are those of its ELF file.
pub enum Build {
    Chained(Box<dyn ChainedBuild>),
    Stepped(Box<dyn SteppedBuild>),
}

/// What a native frame is to its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The function that runs a chain's script frames.
    EvalLoop,
    /// The same, in a runtime that may start it again from inside itself for the same frames.
    RestartingLoop,
    Interpreter,
    Other,
}

impl Role {
    pub fn is_loop(self) -> bool {
        matches!(self, Self::EvalLoop | Self::RestartingLoop)
    }

    /// The role of an address in an interpreter's file, if this is that of the code in `parts`.
    fn within(self, parts: &[Range<u64>], address: u64) -> Self {
        if parts.iter().any(|part| part.contains(&address)) { self } else { Self::Interpreter }
    }
}

/// A file that holds an interpreter.
pub struct Interpreter {
    pub language: Arc<dyn Language>,
    pub runtime: Runtime,
    pub file: Arc<CodeFile>,
    pub build: Option<Build>,
}

impl Interpreter {
    /// This reads the file.
    pub fn detect(languages: &[Arc<dyn Language>], file: &Arc<CodeFile>) -> Option<Self> {
        languages.iter().find_map(|language| {
            let (version, build) = language.detect(file.bytes())?;
            let build = build.filter(|_| profiler_common::arch::can_read(language.id()));
            let runtime =
                Runtime { name: language.name().into(), version, supported: build.is_some() };
            Some(Self { language: language.clone(), runtime, file: file.clone(), build })
        })
    }

    /// For a build whose script frames turn out to be out of reach.
    pub fn given_up(&self) -> Self {
        let runtime = Runtime { supported: false, ..self.runtime.clone() };
        Self { language: self.language.clone(), runtime, file: self.file.clone(), build: None }
    }

    /// The role of the code at an offset in the file.
    pub fn role(&self, offset: u32) -> Role {
        match self.build.as_ref().zip(self.file.address_of(offset.into())) {
            Some((Build::Chained(build), address)) => build.role(address),
            Some((Build::Stepped(build), address)) => build.role(address),
            None => Role::Other,
        }
    }
}

/// What the id in a script frame stands for.
pub struct Script {
    pub language: Arc<dyn Language>,
    /// A function, then those inlined into it, outermost first. It is never empty.
    pub calls: Box<[Call]>,
    /// For a chain's frame, whose line depends on its position.
    pub line_table: Option<LineTable>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Arc<ScriptFunction>,
    /// 0 if it is not wanted or not known.
    pub line: u32,
}

#[derive(Debug, Default)]
pub struct ScriptFunction {
    pub name: String,
    pub file: String,
    /// Whether it is code that the runtime generates for its own use.
    pub is_stub: bool,
}

impl From<ScriptFunction> for Call {
    fn from(function: ScriptFunction) -> Self {
        Self { function: Arc::new(function), line: 0 }
    }
}

impl Script {
    /// The line of a chain's frame.
    pub fn line_at(&self, position: u16) -> Option<u32> {
        self.language.chained()?.line(self.line_table.as_ref()?, position)
    }
}
