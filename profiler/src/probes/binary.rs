//! One program or library: its functions, and its machine code.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use gimli::{BaseAddresses, UnwindContext, UnwindSection};
use object::elf::{STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE};
use object::{Object, ObjectSection, ObjectSymbol, SymbolFlags};

use super::Site;
use crate::arch::{Instruction, Probing, instructions};
use crate::binaries::frames::{Bytes, Fde, FdeVisitor};
use crate::binaries::gopclntab::TableLocation;
use crate::binaries::{CodeFile, elf};
use crate::symbols::mapped_elf::MappedElf;
use crate::symbols::plt::{Plt, Target};
use crate::symbols::search::DebugFileSearch;
use crate::text::printable_path;

/// Symbols can share their names' bytes, so a small file can hold a vast amount of text.
const MOST_NAME_BYTES: usize = 512 << 20;
const MOST_FUNCTIONS: usize = 4 << 20;

pub struct Binary {
    pub code: Arc<CodeFile>,
    debug_dirs: Arc<[PathBuf]>,
    debug_file: OnceCell<Option<MappedElf>>,
    functions: OnceCell<Vec<Function>>,
    opened: OnceCell<Arc<File>>,
}

pub struct Function {
    pub symbol: Box<str>,
    pub address: u64,
    /// It is 0 if the symbol does not say.
    pub size: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// An ifunc: the code only chooses an implementation, when the file is loaded.
    Resolver,
    Go,
}

impl Binary {
    pub fn new(code: Arc<CodeFile>, debug_dirs: Arc<[PathBuf]>) -> Self {
        let (debug_file, functions, opened) = Default::default();
        Self { code, debug_dirs, debug_file, functions, opened }
    }

    pub fn shown_path(&self) -> String {
        printable_path(self.code.path())
    }

    fn debug_file(&self) -> Option<&MappedElf> {
        let find = || {
            let elf = elf::parse(self.code.bytes()).filter(|elf| !elf::has_dwarf(elf))?;
            let mut search = DebugFileSearch::new(&self.debug_dirs, Arc::default());
            let separate = search.debug_file(&self.code, &elf, false).map(|(found, _)| found);
            separate.or_else(|| MappedElf::mini_debug_info(&elf))
        };
        self.debug_file.get_or_init(find).as_ref()
    }

    /// Whether only the functions that it exports have names.
    pub fn is_stripped(&self) -> bool {
        let has_names =
            |elf| [".symtab", ".gopclntab"].iter().any(|it| elf::section(&elf, it).is_some());
        !elf::parse(self.code.bytes()).is_some_and(has_names) && self.debug_file().is_none()
    }

    /// In order of address. A function that has several names is there once for each.
    pub fn functions(&self) -> &[Function] {
        self.functions.get_or_init(|| {
            let mut functions = self.read_functions();
            functions.sort_unstable_by(|a, b| (a.address, &a.symbol).cmp(&(b.address, &b.symbol)));
            functions.dedup_by(|a, b| (a.address, &a.symbol) == (b.address, &b.symbol));
            functions
        })
    }

    fn read_functions(&self) -> Vec<Function> {
        let bytes: &[u8] = self.code.bytes();
        let go = TableLocation::find(bytes).and_then(|location| location.table(bytes));
        let files = [bytes].into_iter().chain(self.debug_file().map(|file| &file.bytes[..]));
        let files: Vec<_> = files.filter_map(elf::parse).collect();
        let is_old_go =
            go.is_none() && files.iter().any(|elf| elf.section_by_name(".gopclntab").is_some());
        let is_go = |at| is_old_go || go.as_ref().is_some_and(|go| go.function_at(at).is_some());
        let symbols = files.iter().flat_map(|elf| elf.symbols().chain(elf.dynamic_symbols()));
        let from_symbols = symbols.filter(|it| it.section_index().is_some()).filter_map(|symbol| {
            let SymbolFlags::Elf { st_info, .. } = symbol.flags() else { return None };
            let kind = match st_info & 0xf {
                STT_FUNC if is_go(symbol.address()) => Kind::Go,
                STT_FUNC => Kind::Plain,
                // A label with no type can be data, unless unwind rules start a function there.
                STT_NOTYPE if self.code.function_start(symbol.address())? == symbol.address() => {
                    Kind::Plain
                }
                STT_GNU_IFUNC => Kind::Resolver,
                _ => return None,
            };
            Some((symbol.name_bytes().ok()?, symbol.address(), symbol.size(), kind))
        });
        let from_go = go.iter().flat_map(|go| go.functions_in(0..u64::MAX)).map(|function| {
            let Range { start, end } = function.addresses;
            (function.name, start, end.saturating_sub(start), Kind::Go)
        });
        let mut name_bytes = 0;
        (from_symbols.chain(from_go).take(MOST_FUNCTIONS))
            .take_while(|(name, ..)| {
                name_bytes += name.len();
                name_bytes <= MOST_NAME_BYTES
            })
            .filter(|&(_, address, ..)| self.code_from(address).is_some())
            .filter_map(|(name, address, size, kind)| {
                let symbol = String::from_utf8_lossy(elf::string_at(name, 0)?).into();
                Some(Function { symbol, address, size, kind })
            })
            .collect()
    }

    /// The functions that start last at or before `address`.
    pub fn functions_before(&self, address: u64) -> &[Function] {
        let all = self.functions();
        let started = &all[..all.partition_point(|function| function.address <= address)];
        let start = started.last().map_or(0, |function| function.address);
        &started[started.partition_point(|function| function.address < start)..]
    }

    /// The function or the part of one that holds `address`, by its symbol or its unwind rules.
    pub fn range_around(&self, address: u64) -> Option<Range<u64>> {
        let largest = self.functions_before(address).iter().max_by_key(|function| function.size);
        let named = largest.map(|it| it.address..it.address.saturating_add(it.size));
        named.filter(|range| range.contains(&address)).or_else(|| Some(self.rules_at(address)?.0))
    }

    /// Whether the unwind rules say that the function has something on the stack at `address`.
    pub fn has_frame_at(&self, address: u64) -> bool {
        self.rules_at(address).is_some_and(|(_, has_frame)| has_frame)
    }

    pub fn has_rules_at(&self, address: u64) -> bool {
        self.rules_at(address).is_some()
    }

    fn rules_at(&self, address: u64) -> Option<(Range<u64>, bool)> {
        struct Around(u64, Option<(Range<u64>, bool)>);

        impl FdeVisitor for Around {
            fn visit<'a>(
                &mut self,
                section: &impl UnwindSection<Bytes<'a>>,
                bases: &BaseAddresses,
                fde: &Fde<'a>,
            ) {
                if fde.contains(self.0) {
                    let mut context = UnwindContext::new();
                    let row = fde.unwind_info_for_address(section, bases, &mut context, self.0);
                    let has_frame = row.is_ok_and(|row| !instructions::is_frame_empty(row.cfa()));
                    self.1 = Some((fde.initial_address()..fde.end_address(), has_frame));
                }
            }
        }

        let mut around = Around(address, None);
        self.code.frames().visit(self.code.bytes(), address..address.checked_add(1)?, &mut around);
        around.1
    }

    pub fn plt_ranges(&self) -> Vec<Range<u64>> {
        let Some(elf) = elf::parse(self.code.bytes()) else { return Vec::new() };
        let sections = elf::PLT_SECTIONS.iter().filter_map(|name| elf.section_by_name(name));
        sections.map(|it| it.address()..it.address().saturating_add(it.size())).collect()
    }

    /// If `address` is a PLT stub for one of this file's own functions, that function's address.
    pub fn behind_stub(&self, address: u64) -> Option<u64> {
        let elf = elf::parse(self.code.bytes())?;
        let Target::Symbol(name) = Plt::new(&elf).targets(&[address]).remove(&address)? else {
            return None;
        };
        Some(self.functions().iter().find(|it| it.symbol.as_bytes() == name)?.address)
    }

    /// The bytes from `address` to the end of its segment, if that is executable.
    pub fn code_from(&self, address: u64) -> Option<&[u8]> {
        let (layout, bytes) = (self.code.layout(), self.code.bytes());
        let segment =
            layout.segments.iter().find(|it| address.wrapping_sub(it.address) < it.size)?;
        bytes.get(layout.bytes_from(address, bytes.len()).filter(|_| segment.is_code)?)
    }

    pub fn instruction_at(&self, address: u64) -> Option<Instruction> {
        instructions::decode(self.code_from(address)?, address).next()
    }

    pub fn site(&self, instruction: &Instruction) -> Result<Site> {
        let cannot_open = || format!("cannot open {}", self.shown_path());
        let file = match self.opened.get() {
            Some(file) => file.clone(),
            None => Arc::new(self.code.reopen().with_context(cannot_open)?),
        };
        Ok(Site {
            file: self.opened.get_or_init(|| file).clone(),
            offset: self.code.offset_of(instruction.address).with_context(cannot_open)?,
            semaphore_offset: 0,
            is_emulated: instruction.probing == Probing::Emulated,
        })
    }
}
