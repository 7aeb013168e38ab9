//! Names script frames, and marks the native frames that belong to an interpreter.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::binaries::CodeId;
use crate::profile::{Binary, FrameKind, Function, Line, Location, ProfileBuilder, Runtime};
use crate::runtimes::{self, Interpreter, Language, ScriptFunction};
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

    /// The marker to add for a call to `callee` from an interpreter's own code.
    pub fn marker_for(&self, callee: &str) -> Option<&'static str> {
        self.languages.iter().find_map(|language| language.marker_for(callee))
    }
}

pub fn location(script: &ScriptFunction, position: u16, builder: &mut ProfileBuilder) -> Location {
    let path = format!("[{}]", script.language.name());
    let binary = Some(builder.binary(Binary { path, build_id: String::new() }));
    let (name, source_file) = (script.name.clone(), script.file.clone());
    let function = builder.function(Function { name, kind: FrameKind::Script, source_file });
    let number = script.language.line(script, position).unwrap_or(0);
    Location { binary, lines: vec![Line { function, number }], ..Location::default() }
}
