//! A file's exported functions: what survives `strip`, under the names that callers wrote.

use std::ops::Range;

use object::read::elf::Sym;
use object::{Endian, LittleEndian, elf as abi};

use super::ranges::RangeIndex;
use crate::binaries::Dynamic;
use crate::binaries::elf::{self, Elf};

const MOST_SYMBOLS: usize = 4 << 20;

/// Each function's addresses.
#[derive(Default)]
pub struct Exports(RangeIndex<Entry>);

struct Entry {
    /// An offset in `.dynstr`.
    name: u32,
    is_ifunc: bool,
}

pub struct Export<'a> {
    pub start: u64,
    pub name: &'a [u8],
}

/// Of several names for one function, gives the plainest: `free`, not `__libc_free` or `cfree`.
pub fn plainest<'a>(names: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
    // The vDSO's plain names are libc's too, so its own tell the two frames apart.
    names.min_by_key(|&name| (!name.starts_with(b"__vdso_"), underscores(name), name.len(), name))
}

impl Exports {
    pub fn new(elf: &Elf<'_>) -> Self {
        match elf {
            Elf::Elf32(elf) => Self::of(elf.elf_dynamic_symbol_table().symbols(), elf.endian()),
            Elf::Elf64(elf) => Self::of(elf.elf_dynamic_symbol_table().symbols(), elf.endian()),
            _ => Self::default(),
        }
    }

    pub fn without_sections(dynamic: &Dynamic<'_>) -> Self {
        Self::of(dynamic.symbols(), LittleEndian)
    }

    fn of<E: Endian>(symbols: &[impl Sym<Endian = E>], endian: E) -> Self {
        let functions = (symbols.iter().take(MOST_SYMBOLS))
            .filter(|symbol| match symbol.st_type() {
                abi::STT_FUNC | abi::STT_GNU_IFUNC => true,
                // As the trampoline for signal handlers is, in arm64's vDSO.
                abi::STT_NOTYPE => symbol.st_size(endian).into() > 0,
                _ => false,
            })
            .filter(|symbol| !symbol.is_undefined(endian))
            .map(|symbol| {
                let start: u64 = symbol.st_value(endian).into();
                let end = start.saturating_add(symbol.st_size(endian).into());
                let is_ifunc = symbol.st_type() == abi::STT_GNU_IFUNC;
                (start..end, Entry { name: symbol.st_name(endian), is_ifunc })
            });
        Self(RangeIndex::new(functions.collect()))
    }

    pub fn at<'a>(&self, strings: &'a [u8], address: u64) -> Option<Export<'a>> {
        let start = self.0.covering(address).next()?.0.start;
        let aliases = self.0.covering(address).filter(|(range, _)| range.start == start);
        let names = aliases.filter_map(|(_, it)| elf::string_at(strings, it.name as usize));
        Some(Export { start, name: plainest(names)? })
    }

    /// The name that callers use for the function whose resolver is at `address`.
    pub fn ifunc_at<'a>(&self, strings: &'a [u8], address: u64) -> Option<&'a [u8]> {
        let ifuncs = self.0.covering(address).filter(|(_, entry)| entry.is_ifunc);
        plainest(ifuncs.filter_map(|(_, entry)| elf::string_at(strings, entry.name as usize)))
    }

    pub fn has_function(&self, strings: &[u8], name: &str) -> bool {
        self.0.values().any(|entry| super::table::is_named(strings, entry.name, name))
    }

    pub fn functions(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.ranges()
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}
