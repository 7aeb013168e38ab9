//! A file's exported functions: what survives `strip`, under the names that callers wrote.

use std::ops::Range;

use object::read::elf::{ElfFile, FileHeader, Sym};
use object::{Endianness, elf as abi};

use super::ranges::RangeIndex;
use crate::binaries::elf::{self, Elf};

const MOST_SYMBOLS: usize = 4 << 20;

/// Each function's addresses, and the offset of its name in `.dynstr`.
#[derive(Default)]
pub struct Exports(RangeIndex<u32>);

pub struct Export<'a> {
    pub start: u64,
    pub name: &'a [u8],
}

impl Exports {
    pub fn new(elf: &Elf<'_>) -> Self {
        fn functions<H: FileHeader<Endian = Endianness>>(elf: &ElfFile<'_, H>) -> RangeIndex<u32> {
            let endian = elf.endian();
            let symbols = elf.elf_dynamic_symbol_table().iter().take(MOST_SYMBOLS);
            let functions = symbols
                .filter(|symbol| matches!(symbol.st_type(), abi::STT_FUNC | abi::STT_GNU_IFUNC))
                .filter(|symbol| !symbol.is_undefined(endian))
                .map(|symbol| {
                    let start: u64 = symbol.st_value(endian).into();
                    let end = start.saturating_add(symbol.st_size(endian).into());
                    (start..end, symbol.st_name(endian))
                });
            RangeIndex::new(functions.collect())
        }
        match elf {
            Elf::Elf32(elf) => Self(functions(elf)),
            Elf::Elf64(elf) => Self(functions(elf)),
            _ => Self::default(),
        }
    }

    /// Of several names for one function, gives the plainest: `free`, not `__libc_free` or `cfree`.
    pub fn at<'a>(&self, strings: &'a [u8], address: u64) -> Option<Export<'a>> {
        let start = self.0.covering(address).next()?.0.start;
        let aliases = self.0.covering(address).filter(|(range, _)| range.start == start);
        let names = aliases.filter_map(|(_, name)| elf::string_at(strings, *name as usize));
        let underscores = |name: &[u8]| name.iter().take_while(|&&byte| byte == b'_').count();
        // The vDSO's plain names are libc's too, so its own tell the two frames apart.
        let name = names.min_by_key(|&name| {
            (!name.starts_with(b"__vdso_"), underscores(name), name.len(), name)
        })?;
        Some(Export { start, name })
    }

    pub fn functions(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.ranges()
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }
}
