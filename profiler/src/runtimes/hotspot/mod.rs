//! HotSpot, the JVM of OpenJDK and of its vendors' builds.

mod compiled;
mod instance;
mod methods;
pub mod stream;
mod tables;

use std::sync::LazyLock;

use object::LittleEndian;
use object::elf::FileHeader64;
use profiler_common::runtimes::RuntimeId;
use profiler_common::runtimes::hotspot::{Instance, kind};
use profiler_common::runtimes::steps::Site;
use regex::bytes::Regex;

use compiled::CompiledCode;
use methods::Methods;
use tables::{Exports, Tables};

use super::symbols::Symbols;
use super::{
    Build, Call, Inspector, Language, Loaded, Reader, Readiness, ScriptFunction, SteppedBuild,
};
use crate::bpf::RuntimePrograms;

const MAJORS: [u16; 5] = [8, 11, 17, 21, 25];
const LONGEST_STUB_NAME: usize = 128;
/// How the names start of the functions through which native code calls Java.
const PLUMBING: [&str; 7] = [
    "JavaCalls::",
    "jni_invoke_",
    "jni_Call",
    "thread_entry",
    "JavaThread::run",
    "JavaThread::thread_main_inner",
    "Thread::call_run",
];

pub struct HotSpot;

impl Language for HotSpot {
    fn id(&self) -> RuntimeId {
        RuntimeId::HotSpot
    }

    fn name(&self) -> &'static str {
        "hotspot"
    }

    fn frame_type(&self) -> &'static str {
        "jvm"
    }

    fn programs(&self) -> RuntimePrograms {
        RuntimePrograms {
            id: self.id(),
            on_tick: "jvm_on_tick",
            on_trace: "jvm_on_trace",
            on_probe: "jvm_on_probe",
        }
    }

    fn detect(&self, file: &[u8]) -> Option<(String, Option<Build>)> {
        let symbols = Symbols::<FileHeader64<LittleEndian>>::parse(file, |_| false)?;
        let exports = Exports::find(|name| Some(symbols.exported(name)?.start))?;
        let Some((version, major)) = version(symbols.section(".rodata").unwrap_or(file)) else {
            return Some(("unknown".into(), None));
        };
        let is_supported = MAJORS.contains(&major) && symbols.machine == crate::arch::ELF_MACHINE;
        Some((
            version,
            is_supported.then(|| Build::Stepped(Box::new(Supported { major, exports }))),
        ))
    }

    fn is_plumbing(&self, function: &str) -> bool {
        PLUMBING.iter().any(|start| function.starts_with(start))
    }
}

/// The release and its first number, from the line that `java -Xinternalversion` prints.
fn version(constants: &[u8]) -> Option<(String, u16)> {
    static BANNER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?-u) VM \(((\d{1,3})[\d.]{0,20})(-b\d)?[ -(*-~]{0,80}\) for ";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let found = BANNER.captures(constants)?;
    let [release, major] = [1, 2].map(|group| String::from_utf8_lossy(&found[group]));
    // Up to 8 the VM had numbers of its own: 25.472-b08 is that of 8u472.
    match release.strip_prefix("25.").filter(|_| found.get(3).is_some()) {
        Some(update) => Some((format!("8u{update}"), 8)),
        None if found.get(3).is_some() && release.matches('.').count() == 1 => None,
        None => Some((release.into_owned(), major.parse().ok()?)),
    }
}

struct Supported {
    major: u16,
    exports: Exports,
}

impl SteppedBuild for Supported {
    fn inspect(&self, loaded: &Loaded<'_>) -> Box<dyn Inspector> {
        let &Loaded { bias, wants_lines, sees_exit, .. } = loaded;
        let (major, exports) = (self.major, self.exports.moved_by(bias));
        Box::new(Jvm { major, exports, wants_lines, sees_exit, tables: None, started: None })
    }
}

/// One process's JVM.
struct Jvm {
    major: u16,
    exports: Exports,
    wants_lines: bool,
    sees_exit: bool,
    /// They are kept only while it is starting.
    tables: Option<Tables>,
    started: Option<Started>,
}

struct Started {
    instance: Instance,
    writes_perf_map: bool,
    methods: Methods,
    compiled: CompiledCode,
}

impl Jvm {
    fn start(&self, tables: &Tables, memory: &mut Reader<'_>) -> Option<Started> {
        let instance = instance::describe(tables, self.major, memory)?;
        Some(Started {
            instance,
            writes_perf_map: self.sees_exit
                && tables.flag("DumpPerfMapAtExit", memory) == Some(true),
            methods: Methods::new(tables, instance.layout, self.wants_lines)?,
            compiled: CompiledCode::new(tables, instance.layout)?,
        })
    }
}

impl Inspector for Jvm {
    fn describe(&mut self, memory: &mut Reader<'_>, has_perf_map: bool) -> Readiness {
        if self.started.is_none() {
            let tables = self.tables.take().or_else(|| Tables::read(&self.exports, memory));
            let Some(tables) = tables else { return Readiness::Starting };
            if !instance::has_started(&tables, memory) {
                self.tables = Some(tables);
                return Readiness::Starting;
            }
            self.started = self.start(&tables, memory);
        }
        let Some(started) = &self.started else { return Readiness::Unreadable };
        let mut instance = started.instance;
        instance.layout.keeps_native_frames = (has_perf_map || started.writes_perf_map).into();
        Readiness::Ready(bytemuck::cast(instance))
    }

    fn name(&mut self, site: &Site, memory: &mut Reader<'_>) -> Option<Vec<Call>> {
        let Started { methods, compiled, .. } = self.started.as_mut()?;
        match site.kind {
            kind::INTERPRETED => Some(vec![methods.interpreted(site, memory)?]),
            kind::COMPILED => compiled.calls(site, methods, memory),
            _ => {
                let name = memory.c_string(site.identity, LONGEST_STUB_NAME)?;
                Some(vec![ScriptFunction { name, file: String::new(), is_stub: true }.into()])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions() {
        for (stated, expected) in [
            ("17.0.15+6-Debian-1deb12u1", Some(("17.0.15", 17))),
            ("25+36-LTS", Some(("25", 25))),
            ("25.0.1-internal-adhoc.conda.src", Some(("25.0.1", 25))),
            ("25.472-b08", Some(("8u472", 8))),
            ("24.80-b11", None),
        ] {
            let banner = format!("\0OpenJDK 64-Bit Server VM ({stated}) for linux-amd64 JRE");
            let expected = expected.map(|(release, major)| (release.to_owned(), major));
            assert_eq!(super::version(banner.as_bytes()), expected);
        }
    }
}
