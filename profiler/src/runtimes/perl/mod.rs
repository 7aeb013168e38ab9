//! Perl 5.

mod detect;
mod layouts;

use profiler_common::runtimes::perl::{self, kind};
use profiler_common::runtimes::{FunctionReport, RuntimeId, Workspace};
use profiler_common::stack::Stack;

use super::chained::{programs, texts};
use super::{Build, Chained, Language, LiveProcess, ScriptFunction, Sources};
use crate::bpf::RuntimePrograms;

pub struct Perl;

impl Language for Perl {
    fn id(&self) -> RuntimeId {
        RuntimeId::Perl
    }

    fn name(&self) -> &'static str {
        "perl"
    }

    fn programs(&self) -> RuntimePrograms {
        programs!(self.id(), "perl")
    }

    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)> {
        let (version, supported) = detect::detect(file)?;
        Some((version, supported.map(|build| Build::Chained(Box::new(build)))))
    }

    fn chained(&self) -> Option<&dyn Chained> {
        Some(self)
    }
}

impl Chained for Perl {
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>) {
        process.walk::<perl::Perl>(workspace, stack);
    }

    fn function(&self, report: &FunctionReport, _: &Sources<'_>) -> Option<ScriptFunction> {
        let [package, name, file] = texts(report);
        let qualified = if package.is_empty() { name } else { format!("{package}::{name}") };
        let name = match report.kind {
            kind::ANONYMOUS_SUB if report.first_line != 0 => {
                format!("{qualified}:{}", report.first_line)
            }
            kind::MAIN => "<main>".into(),
            kind::FILE => "<require>".into(),
            kind::EVAL => "eval".into(),
            kind::SORT_BLOCK => "sort".into(),
            _ => qualified,
        };
        let file = if file == "(eval " { "<string>".into() } else { file };
        Some(ScriptFunction { name, file, is_stub: false })
    }
}
