//! Recognises CPython in an ELF file by its symbols, whatever the file is called.

use std::ops::Range;

use object::LittleEndian;
use object::elf::FileHeader32;
use object::read::elf::FileHeader;
use profiler_common::runtimes::python::Layout;

use super::version::Version;
use super::{code_ranges, is_pythons, layouts};
use crate::binaries;
use crate::runtimes::eval_loop::Code;
use crate::runtimes::symbols::{Elf64, Symbols};

/// How `_Py_DebugOffsets` starts. From 3.13 it is the first member of `_PyRuntime`.
const COOKIE: &[u8] = b"xdebugpy";
/// From 3.10, `_PyRuntime` has a section to itself.
const RUNTIME_SECTION: &str = ".PyRuntime";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// `3.11.2` or `3.14.0t`, or as much of that as the file tells, or `unknown`.
    pub version: String,
    pub supported: Option<Supported>,
}

/// All addresses are the ELF file's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Supported {
    pub layout: Layout,
    /// `_PyRuntime`, `PyCode_Type` and `PyUnicode_Type`, unless the program has [`Copies`].
    pub runtime: u64,
    pub code_type: u64,
    pub string_type: u64,
    /// `_PyEval_EvalFrameDefault`, then the parts that the compiler moved out of it.
    pub eval_loop: Vec<Range<u64>>,
    /// In a program that links the interpreter statically, the program's own code, in order.
    pub foreign_code: Vec<Range<u64>>,
}

/// The variables of `libpython` that live in the executable instead, at its ELF addresses.
///
/// When an executable's code names a library's variable, as `PyUnicode_CheckExact` does, the linker
/// makes room for it in the executable. The loader copies it there, and the library then uses that
/// copy and never its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copies {
    pub runtime: Option<u64>,
    pub code_type: Option<u64>,
    pub string_type: Option<u64>,
}

pub fn copies(executable: &[u8]) -> Copies {
    let symbols = Symbols::<Elf64>::parse(executable, is_pythons);
    let address = |name| Some(symbols.as_ref()?.exported(name)?.start);
    Copies {
        runtime: address("_PyRuntime"),
        code_type: address("PyCode_Type"),
        string_type: address("PyUnicode_Type"),
    }
}

/// `None` unless the interpreter's code is in this very file.
pub fn detect(bytes: &[u8]) -> Option<Found> {
    let (version, supported) = if let Some(symbols) = Symbols::<Elf64>::parse(bytes, is_pythons) {
        let interpreter = Interpreter::recognise(bytes, symbols)?;
        let version = interpreter.version();
        let supported = version.as_ref().and_then(|version| interpreter.supported(version));
        (version, supported)
    } else {
        let symbols = Symbols::<FileHeader32<LittleEndian>>::parse(bytes, is_pythons)?;
        (Interpreter::recognise(bytes, symbols)?.version(), None)
    };
    let version = version.map_or_else(|| "unknown".to_owned(), |version| version.to_string());
    Some(Found { version, supported })
}

struct Interpreter<'a, Elf: FileHeader> {
    bytes: &'a [u8],
    segments: binaries::Layout,
    symbols: Symbols<'a, Elf>,
}

impl<'a, Elf: FileHeader<Endian = LittleEndian>> Interpreter<'a, Elf> {
    fn recognise(bytes: &'a [u8], symbols: Symbols<'a, Elf>) -> Option<Self> {
        // A function must be among the signs, since an executable can hold copies of variables.
        // PyPy's names all start with `PyPy`.
        let exports = |name| symbols.exported(name).is_some();
        let is_cpython = (exports("Py_GetVersion") && exports("PyCode_Type"))
            || symbols.section(RUNTIME_SECTION).is_some();
        is_cpython.then(|| Self { bytes, segments: binaries::Layout::new(bytes), symbols })
    }

    /// The bytes that the variable `name` starts out with.
    fn variable(&self, name: &str) -> Option<&'a [u8]> {
        self.symbols.variable(name, &self.segments)
    }

    fn debug_offsets(&self) -> Option<&'a [u8]> {
        let runtime = self.variable("_PyRuntime").or_else(|| self.symbols.section(RUNTIME_SECTION));
        runtime.filter(|runtime| runtime.starts_with(COOKIE))
    }

    fn version(&self) -> Option<Version> {
        if let Some(offsets) = self.debug_offsets() {
            return Some(Version::from_hex(word(offsets, 8)?, word(offsets, 16)? != 0));
        }
        match self.variable("Py_Version").and_then(<[u8]>::first_chunk) {
            Some(&hex) => Some(Version::from_hex(u32::from_le_bytes(hex).into(), false)),
            None => Version::infer(&self.symbols),
        }
    }

    fn supported(&self, version: &Version) -> Option<Supported> {
        let layout = self.layout(version).filter(|layout| self.has_object_sizes_of(layout))?;
        let address = |name| Some(self.symbols.find(name)?.start);
        let functions = self.symbols.functions();
        let code = Code {
            bytes: self.bytes,
            segments: &self.segments,
            machine: self.symbols.machine,
            functions: &functions,
        };
        Some(Supported {
            layout,
            runtime: address("_PyRuntime")?,
            code_type: address("PyCode_Type")?,
            string_type: address("PyUnicode_Type")?,
            eval_loop: code.parts_of("_PyEval_EvalFrameDefault")?,
            foreign_code: code_ranges::foreign(&functions),
        })
    }

    fn layout(&self, version: &Version) -> Option<Layout> {
        if version.major != 3 || version.is_alpha_or_beta() {
            return None;
        }
        let wanted = (version.minor, version.is_free_threaded);
        let build = layouts::BUILDS.iter().position(|&build| build == wanted)?;
        let usual = layouts::from_headers(build);
        let Some(build) = build.checked_sub(layouts::FIRST_WITH_DEBUG_OFFSETS) else {
            return Some(usual);
        };
        let offsets = self.debug_offsets()?;
        let stated = layouts::from_debug_offsets(build, usual, |entry| match entry {
            (0, _) => Some(0),
            (position, add) => word(offsets, position)?.checked_add_signed(add)?.try_into().ok(),
        })?;
        // No build of a version can move these. Their entries come after all the others that we
        // read, so they also show that no entry was added or removed.
        let fixed =
            |it: Layout| (it.bytes_length, it.bytes_data, it.string_length, it.string_state);
        (fixed(stated) == fixed(usual)).then_some(stated)
    }

    /// Each type states the size of its objects. That gives away a build with larger object
    /// headers, such as one `--with-trace-refs`, and a fork with other code objects.
    fn has_object_sizes_of(&self, layout: &Layout) -> bool {
        // `tp_basicsize` follows `ob_size` and `tp_name`.
        let size = |name| word(self.variable(name)?, usize::from(layout.bytes_length) + 16);
        size("PyBytes_Type") == Some(u64::from(layout.bytes_data) + 1)
            && (layout.code_bytecode == 0
                || size("PyCode_Type") == Some(layout.code_bytecode.into()))
    }
}

fn word(bytes: &[u8], position: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(position..)?.first_chunk()?))
}
