//! Names script frames, and marks the native frames that belong to an interpreter.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::binaries::CodeId;
use crate::profile::{Binary, FrameKind, Function, Line, Location, ProfileBuilder, Runtime};
use crate::runtimes::{self, Interpreter, Language, Script};
use crate::text::printable_path;

/// The interpreters that are known now.
pub struct Interpreters {
    pub by_code: HashMap<CodeId, Arc<Interpreter>>,
    warned_of: HashSet<String>,
    languages: Vec<Arc<dyn Language>>,
}

impl Default for Interpreters {
    fn default() -> Self {
        let (by_code, warned_of) = Default::default();
        Self { by_code, warned_of, languages: runtimes::languages() }
    }
}

impl Interpreters {
    /// Notes that a stack has a frame in this code. Returns its runtime, if it holds one.
    pub fn meet(&mut self, code: CodeId) -> Option<Runtime> {
        let Interpreter { runtime, file, .. } = &**self.by_code.get(&code)?;
        let Runtime { name, version, supported } = runtime;
        if !supported && self.warned_of.insert(format!("{name} {version}")) {
            log::warn!(
                "{} is {name} {version}, whose script frames cannot be read, so it has only native frames; docs/languages.md lists the versions that work",
                printable_path(file.path())
            );
        }
        Some(runtime.clone())
    }

    /// Notes that a stack ends in JIT code. The frames of an unreadable runtime can all end there,
    /// so that its own file is on no stack.
    pub fn meet_unsupported(&mut self) -> Vec<Runtime> {
        let unsupported = self.by_code.iter().filter(|(_, it)| !it.runtime.supported);
        let codes = Vec::from_iter(unsupported.map(|(&code, _)| code));
        codes.into_iter().filter_map(|code| self.meet(code)).collect()
    }

    /// The marker to add for a call to `callee` from an interpreter's own code.
    pub fn marker_for(&self, callee: &str) -> Option<&'static str> {
        self.languages.iter().find_map(|language| language.chained()?.marker_for(callee))
    }
}

pub fn location(script: &Script, position: u16, builder: &mut ProfileBuilder) -> Location {
    let path = format!("[{}]", script.language.frame_type());
    let binary = Some(builder.binary(Binary { path, build_id: String::new() }));
    let is_stub = script.calls.iter().all(|call| call.function.is_stub);
    let kind = if is_stub { FrameKind::Jit } else { FrameKind::Script };
    let lines = script.calls.iter().map(|call| {
        let (name, source_file) = (call.function.name.clone(), call.function.file.clone());
        let function = builder.function(Function { name, kind, source_file });
        Line { function, number: script.line_at(position).unwrap_or(call.line) }
    });
    Location { binary, lines: lines.collect(), is_interpreter: is_stub, address: 0 }
}
