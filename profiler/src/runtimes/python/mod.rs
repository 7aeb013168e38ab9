//! CPython.

mod code_ranges;
pub mod detect;
mod layouts;
pub mod lines;
pub mod qualified;
#[cfg(test)]
mod tests;
mod tokens;
mod version;

use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use profiler_common::runtimes::{FunctionReport, RuntimeId, Workspace, python};
use profiler_common::stack::Stack;

use detect::Supported;
use qualified::Scopes;

use super::{
    Build, Chained, ChainedBuild, Host, Language, LineTable, LiveProcess, Role, ScriptFunction,
    Sources,
};
use crate::binaries::Stamp;
use crate::bpf::RuntimePrograms;
use crate::profile::GIL_WAIT;

const SCANNED_FILES: NonZero<usize> = NonZero::new(256).unwrap();
/// From this version, a code object has its qualified name.
const FIRST_WITH_QUALIFIED_NAMES: u32 = 11;

fn is_pythons(symbol: &[u8]) -> bool {
    symbol.strip_prefix(b"_").unwrap_or(symbol).starts_with(b"Py")
}

pub struct CPython {
    scopes: Mutex<LruCache<Stamp, Arc<Scopes>>>,
}

impl Default for CPython {
    fn default() -> Self {
        Self { scopes: Mutex::new(LruCache::new(SCANNED_FILES)) }
    }
}

impl CPython {
    fn scopes_in(&self, file: &str, sources: &Sources<'_>) -> Option<Arc<Scopes>> {
        // Names such as `<string>` are not paths.
        (!file.starts_with('<')).then_some(())?;
        let source = sources.find(file.as_ref())?;
        let known = self.scopes.lock().get(&source.stamp).cloned();
        known.or_else(|| {
            let scopes = Arc::new(Scopes::new(&source.read()?));
            self.scopes.lock().put(source.stamp, scopes.clone());
            Some(scopes)
        })
    }
}

impl Language for CPython {
    fn id(&self) -> RuntimeId {
        RuntimeId::CPython
    }

    fn name(&self) -> &'static str {
        "cpython"
    }

    fn programs(&self) -> RuntimePrograms {
        super::chained::programs!(self.id(), "python")
    }

    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)> {
        let found = detect::detect(file)?;
        Some((found.version, found.supported.map(|build| Build::Chained(Box::new(build)))))
    }

    fn chained(&self) -> Option<&dyn Chained> {
        Some(self)
    }
}

impl Chained for CPython {
    fn walk(&self, workspace: &mut Workspace, stack: &mut Stack, process: &mut LiveProcess<'_>) {
        process.walk::<python::CPython>(workspace, stack);
    }

    fn function(&self, report: &FunctionReport, sources: &Sources<'_>) -> Option<ScriptFunction> {
        let [name, file] =
            [&report.name, &report.file].map(|text| String::from_iter(text.characters()));
        // From 3.13, the frame that checks what `__init__` returned has this for both.
        if name == "__init__" && file == name {
            return None;
        }
        let from_source =
            || self.scopes_in(&file, sources)?.qualified_name(&name, report.first_line);
        let qualified = (report.version < FIRST_WITH_QUALIFIED_NAMES).then(from_source).flatten();
        Some(ScriptFunction { name: qualified.unwrap_or(name), file, is_stub: false })
    }

    fn line(&self, table: &LineTable, position: u16) -> Option<u32> {
        let LineTable { version, first_line, bytes } = table;
        lines::line(*version as u16, bytes, *first_line, position.checked_sub(1)?.into())
    }

    fn has_markers(&self) -> bool {
        true
    }

    /// The GIL is the only thing for which the interpreter waits on a condition variable. The
    /// function that does so, `take_gil`, has no name in a stripped build.
    fn marker_for(&self, callee: &str) -> Option<&'static str> {
        (callee.contains("pthread_cond_") && callee.contains("wait")).then_some(GIL_WAIT)
    }
}

impl ChainedBuild for Supported {
    fn role(&self, address: u64) -> Role {
        let next_foreign = self.foreign_code.partition_point(|range| range.end <= address);
        if self.eval_loop.iter().any(|range| range.contains(&address)) {
            Role::EvalLoop
        } else if self.foreign_code.get(next_foreign).is_some_and(|range| range.contains(&address))
        {
            Role::Other
        } else {
            Role::Interpreter
        }
    }

    fn describe(&self, host: &Host<'_>) -> [u64; 15] {
        let Host { bias, executable, .. } = *host;
        let (copies, copy_bias) =
            executable.map(|(bytes, bias)| (detect::copies(bytes), bias)).unwrap_or_default();
        let address = |own: u64, copy: Option<u64>| {
            copy.map_or(own.wrapping_add(bias), |copy| copy.wrapping_add(copy_bias))
        };
        bytemuck::cast(python::Instance::new(
            self.layout,
            address(self.runtime, copies.runtime),
            address(self.code_type, copies.code_type),
            address(self.string_type, copies.string_type),
        ))
    }
}
