//! Names addresses in one ELF file, from its DWARF, Go table, symbols and PLT.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use foldhash::HashMap;
use object::{Object, ObjectSection};

use super::context::Context;
use super::demangle::{demangle, possible_parent};
use super::dwarf::{self, DebugInfo};
use super::exports::Exports;
use super::guard::Deadline;
use super::mapped_elf::MappedElf;
use super::plt::{Plt, Target};
use super::search::SearchPath;
use super::table::{Symbol, SymbolReader, SymbolTable};
use super::{NamedFrame, Options, VDSO, vdso};
use crate::binaries::elf::{self, Elf};
use crate::binaries::gopclntab::{GoFrame, TableLocation};
use crate::binaries::{CodeFile, Dynamic};
use crate::profile::FrameKind;

#[derive(Default)]
pub struct ParsedFile {
    go: Option<TableLocation>,
    exports: Exports,
    table: Option<SymbolTable>,
    debug_info: Option<DebugInfo>,
    /// The time at which to ask a failed debuginfod server for this file's debug info again.
    pub retry_at: Option<Instant>,
}

impl ParsedFile {
    /// How many parsed files are kept at once. Each holds a few mappings, which Linux limits.
    pub const MOST_KEPT: usize = 512;

    pub fn new(file: &CodeFile, context: &mut Context) -> Self {
        let bare = Dynamic::if_sectionless(file.bytes()).map(|it| Exports::without_sections(&it));
        let Some(elf) = elf::parse(file.bytes()) else {
            return Self { exports: bare.unwrap_or_default(), ..Self::default() };
        };
        let (has_dwarf, has_table) =
            (elf::has_dwarf(&elf), elf::section(&elf, ".symtab").is_some());
        let own = (has_dwarf || has_table).then(|| MappedElf::code(file));
        let may_download = !has_table || context.wants_dwarf();
        let (separate, place) =
            if has_dwarf { None } else { context.search.debug_file(file, &elf, may_download) }
                .unzip();
        let lacks_download = !has_dwarf && may_download && separate.is_none();
        let table = (separate.iter().chain(&own).find_map(SymbolTable::new))
            .or_else(|| SymbolTable::new(&MappedElf::mini_debug_info(&elf)?));
        let debug_info = (separate.or(own).filter(MappedElf::has_dwarf))
            .filter(|_| (context.wants_dwarf() || table.is_none()) && !context.hurry.load(Relaxed))
            .and_then(|debug| open_debug_info(file, debug, place.flatten(), context));
        Self {
            go: TableLocation::find(file.bytes()),
            exports: bare.unwrap_or_else(|| Exports::new(&elf)),
            table,
            debug_info,
            retry_at: context.search.next_retry_at().filter(|_| lacks_download),
        }
    }

    /// Returns the frames at each of the sorted `addresses`. An address with no name has none.
    pub fn look_up(
        &mut self,
        file: &CodeFile,
        addresses: &[u64],
        context: &mut Context,
    ) -> Vec<Vec<NamedFrame>> {
        let elf = elf::parse(file.bytes());
        let (plt, strings) = match (Dynamic::if_sectionless(file.bytes()), &elf) {
            (Some(dynamic), _) => (Plt::without_sections(&dynamic), dynamic.strings()),
            (None, Some(elf)) => (Plt::new(elf), elf::section(elf, ".dynstr").unwrap_or_default()),
            (None, None) => return Vec::new(),
        };
        let stubs = plt.targets(addresses);
        let go = self.go.as_ref().and_then(|location| location.table(file.bytes()));
        let in_go = |address| go.as_ref().and_then(|go| Some((go, go.function_at(address)?)));
        let needs_dwarf = |address: &u64| !stubs.contains_key(address) && in_go(*address).is_none();
        let others: Vec<_> = addresses.iter().copied().filter(needs_dwarf).collect();
        let mut source_frames = self.frames_from_dwarf(file, &others, context).unwrap_or_default();

        let table = self.table.as_ref().and_then(SymbolTable::reader);
        let symbol_at =
            |address| self.symbol_at(file, elf.as_ref(), strings, table.as_ref(), address);
        let ifunc_at = |resolver| {
            let name = self.exports.ifunc_at(strings, resolver);
            let name = name.or_else(|| table.as_ref()?.ifunc_at(resolver));
            name.map(|name| String::from_utf8_lossy(name).into_owned())
        };
        let has_function = |name: &str| {
            table.as_ref().is_some_and(|table| table.has_function(name))
                || self.exports.has_function(strings, name)
        };
        let mut previous = (String::new(), String::new());
        let mut name_at = |address| {
            if let Some(target) = stubs.get(&address) {
                let callee = match *target {
                    Target::Symbol(name) => demangle(&String::from_utf8_lossy(name)),
                    Target::Resolver(resolver) => {
                        let name = ifunc_at(resolver).or_else(|| symbol_at(resolver))?;
                        let suffixes = [".resolver", ".ifunc"];
                        demangle(
                            suffixes.iter().find_map(|it| name.strip_suffix(it)).unwrap_or(&name),
                        )
                    }
                };
                return Some(callee + "@plt");
            }
            let symbol = symbol_at(address).or_else(|| {
                let is_vdso = file.path() == Path::new(VDSO);
                symbol_at(is_vdso.then(|| vdso::wrapper_of(file, &self.exports, address))??)
            });
            let symbol = symbol.or_else(|| plt.is_header(address).then(|| ".plt".into()))?;
            // On POWER, gold's stubs are known only by such symbols.
            if let Some((_, callee)) = symbol.split_once(".plt_call.") {
                return Some(demangle(callee) + "@plt");
            }
            // Neighbouring addresses are mostly in one function, so its name is demangled once.
            if previous.0 != symbol {
                let is_own_name = possible_parent(&symbol).is_some_and(|it| !has_function(it));
                previous = (symbol.clone(), if is_own_name { symbol } else { demangle(&symbol) });
            }
            Some(previous.1.clone())
        };
        let deadline = Deadline::start(&context.hurry);
        let frames_at = |&address: &u64| {
            let source_frames = match in_go(address) {
                Some((go, function)) => from_go_frames(go.frames_at(&function, address)),
                None => source_frames.remove(&address).unwrap_or_default(),
            };
            combine(source_frames, || name_at(address), &context.options)
        };
        let frames =
            addresses.iter().take_while(|_| !deadline.has_passed()).map(frames_at).collect();
        self.table.iter().for_each(SymbolTable::release_pages);
        frames
    }

    pub fn memory_bytes(&self) -> usize {
        self.exports.memory_bytes()
            + self.table.as_ref().map_or(0, SymbolTable::memory_bytes)
            + self.debug_info.as_ref().map_or(0, DebugInfo::memory_bytes)
    }

    /// Looks `addresses` up in DWARF. Debug info that is corrupt or over a limit is dropped.
    fn frames_from_dwarf(
        &mut self,
        file: &CodeFile,
        addresses: &[u64],
        context: &mut Context,
    ) -> Option<HashMap<u64, Vec<dwarf::SourceFrame>>> {
        let mut debug_info = self.debug_info.take()?;
        let source_frames =
            context.within_limits(file, debug_info.memory_bytes(), |search, budget| {
                let open_split = |path: &Path| Some(search.split_unit(file, path)?.bytes);
                debug_info.look_up(addresses, &open_split, budget)
            })?;
        self.debug_info = Some(debug_info);
        Some(source_frames)
    }

    fn symbol_at(
        &self,
        file: &CodeFile,
        elf: Option<&Elf<'_>>,
        strings: &[u8],
        table: Option<&SymbolReader<'_>>,
        address: u64,
    ) -> Option<String> {
        let symbol = table.and_then(|table| table.at(address));
        match (self.exports.at(strings, address), symbol) {
            (Some(export), Some(inner)) if inner.has_size && inner.start > export.start => {
                Some(inner.name)
            }
            (Some(export), _) => Some(String::from_utf8_lossy(export.name).into_owned()),
            (None, Some(symbol)) if reaches(&symbol, address, file, elf) => Some(symbol.name),
            _ => None,
        }
    }
}

fn open_debug_info(
    file: &CodeFile,
    debug: MappedElf,
    place: Option<SearchPath>,
    context: &mut Context,
) -> Option<DebugInfo> {
    let files = dwarf::DebugFiles {
        supplement: context.search.supplement(file, &debug, place.as_ref()).map(|f| f.bytes),
        package: context.search.package(file).map(|found| found.bytes),
        main: debug.bytes,
    };
    let with_lines = context.options.lines;
    context.within_limits(file, 0, |_, budget| DebugInfo::new(&files, with_lines, budget))
}

fn from_go_frames(frames: Vec<GoFrame<'_>>) -> Vec<dwarf::SourceFrame> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (frames.into_iter())
        .map(|frame| dwarf::SourceFrame {
            name: dwarf::FunctionName { text: text(frame.name), is_qualified: true },
            source_file: text(frame.file),
            line: frame.line,
        })
        .collect()
}

/// The function's name is the symbol's, unless DWARF has a mangled one: that tells apart functions
/// that were merged. DWARF's plain names lack namespaces, and glibc's are internal aliases.
fn combine(
    source_frames: Vec<dwarf::SourceFrame>,
    symbol: impl FnOnce() -> Option<String>,
    options: &Options,
) -> Vec<NamedFrame> {
    let named = |frame: dwarf::SourceFrame, kind| NamedFrame {
        name: frame.name.text,
        kind,
        source_file: if options.lines { frame.source_file } else { String::new() },
        line: if options.lines { frame.line } else { 0 },
    };
    let mut source_frames = source_frames.into_iter();
    let mut function = source_frames.next().unwrap_or_default();
    if !function.name.is_qualified {
        function.name.text = symbol().unwrap_or(function.name.text);
    }
    if function.name.text.is_empty() {
        return Vec::new();
    }
    let inlined = source_frames.filter(|frame| options.inlined && !frame.name.text.is_empty());
    let inlined = inlined.map(|frame| named(frame, FrameKind::Inlined));
    let mut frames = Vec::from_iter([named(function, FrameKind::User)].into_iter().chain(inlined));
    frames.shrink_to_fit();
    frames
}

/// A symbol without a size ends where its section does, or where unwind rules start a function.
fn reaches(symbol: &Symbol, address: u64, file: &CodeFile, elf: Option<&Elf<'_>>) -> bool {
    let holds_both = |section: object::Section<'_, '_>| {
        section.address() != 0
            && section.address() <= symbol.start
            && address - section.address() < section.size()
    };
    symbol.has_size
        || elf.is_some_and(|elf| elf.sections().any(holds_both))
            && file.function_start(address).is_none_or(|start| start <= symbol.start)
}
