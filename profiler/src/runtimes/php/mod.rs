//! PHP.

mod detect;
mod layouts;

use profiler_common::runtimes::php::{self, kind};
use profiler_common::runtimes::{FunctionReport, RuntimeId, Workspace};
use profiler_common::stack::Stack;

use super::chained::{BUILT_IN, programs, texts};
use super::{Build, Chained, Language, LiveProcess, ScriptFunction, Sources};
use crate::bpf::RuntimePrograms;

pub struct Php;

impl Language for Php {
    fn id(&self) -> RuntimeId {
        RuntimeId::Php
    }

    fn name(&self) -> &'static str {
        "php"
    }

    fn programs(&self) -> RuntimePrograms {
        programs!(self.id(), "php")
    }

    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)> {
        let (version, supported) = detect::detect(file)?;
        Some((version, supported.map(|build| Build::Chained(Box::new(build)))))
    }

    fn chained(&self) -> Option<&dyn Chained> {
        Some(self)
    }
}

impl Chained for Php {
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>) {
        process.walk::<php::Php>(workspace, stack);
    }

    fn function(&self, report: &FunctionReport, _: &Sources<'_>) -> Option<ScriptFunction> {
        let [class, name, file] = texts(report);
        let name = match name.as_str() {
            "" if report.kind == kind::EVAL => "{eval}".into(),
            "" => "{main}".into(),
            // Before 8.4 it follows its namespace, and from then on it holds its file or its method.
            _ if name.contains("{closure") => format!("{{closure:{}}}", report.first_line),
            _ => name,
        };
        // An anonymous class's name goes on, after a zero byte, with where it is written.
        let name = match class.split('\0').next().unwrap_or_default() {
            "" => name,
            class => format!("{class}::{name}"),
        };
        let file = if report.kind == kind::INTERNAL { BUILT_IN.into() } else { file };
        Some(ScriptFunction { name, file, is_stub: false })
    }
}
