//! Node, and so its JavaScript engine, V8.

mod code;
mod constants;
mod functions;
mod maglev;
mod objects;
pub mod outline;
pub mod positions;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use object::LittleEndian;
use object::elf::FileHeader64;
use profiler_common::frame::Frame;
use profiler_common::runtimes::RuntimeId;
use profiler_common::runtimes::steps::Site;
use profiler_common::runtimes::v8::{Instance, kind};
use regex::bytes::Regex;

use code::{Code, CodeFinder, Optimised};
use constants::Constants;
use functions::{Function, Functions};
use objects::Objects;

use super::symbols::Symbols;
use super::{
    Build, Call, Inspector, Language, Loaded, Reader, Readiness, Role, ScriptFunction, SteppedBuild,
};
use crate::binaries::Layout;
use crate::binaries::frames::FrameIndex;
use crate::bpf::RuntimePrograms;

/// The odd ones before 25 were never for production.
const MAJORS: [u16; 6] = [18, 20, 22, 24, 25, 26];
/// `v8::V8::GetVersion`, which add-ons may call.
const EXPORTED_FUNCTION: &str = "_ZN2v82V810GetVersionEv";
const FEWEST_BUILTIN_BYTES: u64 = 1 << 20;

const WEBASSEMBLY: &str = "[webassembly]";
const REGULAR_EXPRESSION: &str = "[regular expression]";
/// How the names start of the functions through which native code calls JavaScript.
const PLUMBING: [&str; 3] = [
    "v8::internal::(anonymous namespace)::Invoke",
    "v8::internal::Execution::",
    "v8::Function::Call",
];

pub struct Node;

impl Language for Node {
    fn id(&self) -> RuntimeId {
        RuntimeId::V8
    }

    fn name(&self) -> &'static str {
        "node"
    }

    fn frame_type(&self) -> &'static str {
        "v8js"
    }

    fn programs(&self) -> RuntimePrograms {
        RuntimePrograms {
            id: self.id(),
            on_tick: "v8_on_tick",
            on_trace: "v8_on_trace",
            on_probe: "v8_on_probe",
        }
    }

    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)> {
        let symbols = Symbols::<FileHeader64<LittleEndian>>::parse(file, constants::is_constant)?;
        symbols.exported(EXPORTED_FUNCTION)?;
        let (version, major) = version(symbols.section(".rodata").unwrap_or(file))?;
        let supported = || {
            (MAJORS.contains(&major) && symbols.machine == crate::arch::ELF_MACHINE)
                .then_some(())?;
            let layout = Layout::new(file);
            let value = |name: &str| {
                let Range { start, end } = symbols.find(name)?;
                file[layout.bytes_from(start, file.len())?].get(..(end - start) as usize)
            };
            let constants = Arc::new(Constants::new(major, value)?);
            // The built-ins have no symbols in a stripped file, and never any unwind rules.
            let text = symbols.section_addresses(".text").unwrap_or(0..u64::MAX);
            let builtins = FrameIndex::new(file, &layout).widest_gap(file, text)?;
            (builtins.end - builtins.start >= FEWEST_BUILTIN_BYTES).then_some(())?;
            Some(Build::Stepped(Box::new(Supported { constants, builtins })))
        };
        Some((version, supported()))
    }

    fn is_plumbing(&self, function: &str) -> bool {
        PLUMBING.iter().any(|start| function.starts_with(start))
    }
}

/// The release and its first number, from the name that Node gives itself in trace files.
fn version(constants: &[u8]) -> Option<(String, u16)> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)node\.js/v((\d{1,3})\.\d{1,3}\.\d{1,3})").expect("the pattern is valid")
    });
    let found = NAME.captures(constants)?;
    let [release, major] = [1, 2].map(|group| String::from_utf8_lossy(&found[group]));
    Some((release.into_owned(), major.parse().ok()?))
}

struct Supported {
    constants: Arc<Constants>,
    builtins: Range<u64>,
}

impl SteppedBuild for Supported {
    fn role(&self, address: u64) -> Role {
        if self.builtins.contains(&address) { Role::Interpreter } else { Role::Other }
    }

    fn inspect(&self, loaded: &Loaded<'_>) -> Box<dyn Inspector> {
        let frame = |address| {
            let offset = loaded.file.offset_of(address).unwrap_or(0);
            Frame::native(loaded.code, offset as u32).0
        };
        Box::new(Process {
            constants: self.constants.clone(),
            builtins: [self.builtins.start, self.builtins.end].map(frame),
            wants_lines: loaded.wants_lines,
            functions: Functions::default(),
            finder: CodeFinder::default(),
        })
    }
}

/// One Node process, with all its workers.
struct Process {
    constants: Arc<Constants>,
    builtins: [u64; 2],
    wants_lines: bool,
    functions: Functions,
    finder: CodeFinder,
}

fn label(name: &str) -> Vec<Call> {
    vec![ScriptFunction { name: name.into(), ..ScriptFunction::default() }.into()]
}

impl Inspector for Process {
    fn describe(&mut self, _: &mut Reader<'_>, has_perf_map: bool) -> Readiness {
        let instance = Instance::new(self.builtins, has_perf_map, self.constants.for_walk());
        Readiness::Ready(bytemuck::cast(instance))
    }

    fn name(&mut self, site: &Site, memory: &mut Reader<'_>) -> Option<Vec<Call>> {
        let constants = self.constants.clone();
        if site.kind == kind::TYPED {
            return Some(match site.identity {
                frame if constants.webassembly_frames.contains(&frame) => label(WEBASSEMBLY),
                frame if constants.regular_expression_frame == Some(frame) => {
                    label(REGULAR_EXPRESSION)
                }
                _ => Vec::new(),
            });
        }
        let objects = &mut Objects { memory, constants: &constants, has_dangled: false };
        let calls = self.calls(site, objects);
        calls.or_else(|| matches!(site.kind, kind::GUESS | kind::CODE).then(Vec::new))
    }
}

impl Process {
    fn calls(&mut self, site: &Site, objects: &mut Objects<'_, '_>) -> Option<Vec<Call>> {
        let is_sure = site.kind == kind::FUNCTION;
        let code = (site.pc != 0).then(|| self.finder.find(site, objects)).flatten();
        let mut running_bytecode =
            (site.kind == kind::STALE && site.pc == 0).then_some(site.detail);
        let mut offset = (is_sure && site.pc == 0).then_some(site.detail);
        match code {
            Some(Code::RegularExpression) if !is_sure => return Some(label(REGULAR_EXPRESSION)),
            // By now, another function's code may have taken the address.
            Some(Code::Optimised(code))
                if self.functions.get(code.shared, objects)?.identity == site.identity =>
            {
                return self.optimised_calls(&code, objects);
            }
            Some(Code::Baseline(code)) => {
                running_bytecode = Some(code.bytecode);
                offset = self.wants_lines.then(|| code.bytecode_offset(objects)).flatten();
            }
            _ => {}
        }
        let function = self.functions.get(site.subject, objects)?;
        let bytecode = objects.bytecode_of(site.subject);
        let agrees = match function.script {
            Some(_) => bytecode.is_some() && running_bytecode == bytecode,
            None => site.pc == 0 || function.shown.is_none(),
        };
        (function.identity == site.identity && (is_sure || agrees)).then_some(())?;
        let position =
            offset.zip(bytecode).and_then(|(at, code)| code::source_position(code, at, objects));
        Some(Vec::from_iter(self.call(&function, position)))
    }

    fn optimised_calls(
        &mut self,
        code: &Optimised,
        objects: &mut Objects<'_, '_>,
    ) -> Option<Vec<Call>> {
        let places = code.places(objects).unwrap_or(vec![(code.shared, None)]);
        let mut calls = Vec::new();
        for &(shared, position) in places.iter().rev() {
            let function = self.functions.get(shared, objects)?;
            calls.extend(self.call(&function, position));
        }
        // An inlined function has no identity to check. If the code still points to it, the
        // collector has not moved it meanwhile.
        if places.len() > 1 {
            objects.memory.forget();
            (code.places(objects)? == places).then_some(())?;
        }
        Some(calls)
    }

    /// `position` is an offset in the function's script.
    fn call(&self, function: &Function, position: Option<u32>) -> Option<Call> {
        let line = function.script.as_ref().zip(position.filter(|_| self.wants_lines));
        let line = line.and_then(|(script, position)| script.outline.line(position)).unwrap_or(0);
        Some(Call { function: function.shown.clone()?, line })
    }
}
