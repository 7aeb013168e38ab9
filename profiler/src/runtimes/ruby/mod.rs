//! Ruby. Its functions are named as in the backtraces of Ruby 3.4.

mod detect;
mod layouts;

use profiler_common::runtimes::ruby::{self, kind};
use profiler_common::runtimes::{FunctionReport, RuntimeId, Workspace};
use profiler_common::stack::Stack;

use super::chained::{BUILT_IN, programs, texts};
use super::{Build, Chained, Language, LiveProcess, ScriptFunction, Sources};
use crate::bpf::RuntimePrograms;

pub struct Ruby;

impl Language for Ruby {
    fn id(&self) -> RuntimeId {
        RuntimeId::Ruby
    }

    fn name(&self) -> &'static str {
        "ruby"
    }

    fn programs(&self) -> RuntimePrograms {
        programs!(self.id(), "ruby")
    }

    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)> {
        let (version, supported) = detect::detect(file)?;
        Some((version, supported.map(|build| Build::Chained(Box::new(build)))))
    }

    fn chained(&self) -> Option<&dyn Chained> {
        Some(self)
    }
}

impl Chained for Ruby {
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>) {
        process.walk::<ruby::Ruby>(workspace, stack);
    }

    /// Each fiber's is one.
    fn has_unmarked_roots(&self) -> bool {
        true
    }

    fn function(&self, report: &FunctionReport, _: &Sources<'_>) -> Option<ScriptFunction> {
        let [class, mut name, file] = texts(report);
        if !class.is_empty() {
            // In a label, the method comes last: `block (2 levels) in tally`.
            let words = name.rfind(" in ").filter(|_| report.kind & kind::LABELLED != 0);
            let separator = if report.kind & kind::SINGLETON != 0 { '.' } else { '#' };
            name.insert_str(
                words.map_or(0, |at| at + " in ".len()),
                &format!("{class}{separator}"),
            );
        }
        let file = if report.kind & kind::BUILT_IN != 0 { BUILT_IN.into() } else { file };
        Some(ScriptFunction { name, file, is_stub: false })
    }
}
