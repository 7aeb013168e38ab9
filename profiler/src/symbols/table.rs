//! Looks addresses up in a `.symtab`, which is read in place.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::sync::Arc;

use object::read::elf::Sym;
use object::{Endianness, elf as abi};

use super::exports::plainest;
use super::mapped_elf::MappedElf;
use crate::binaries::Mapped;
use crate::binaries::elf::{self, Elf};

const LARGEST_TABLE_BYTES: usize = 1 << 30;
/// Hand-written assembly often gives its functions no type, or that of data.
const NAMING_TYPES: [u8; 4] = [abi::STT_FUNC, abi::STT_GNU_IFUNC, abi::STT_NOTYPE, abi::STT_OBJECT];

pub struct SymbolTable {
    file: Arc<Mapped>,
    /// The symbols' indices, by address and then largest first. They are sorted on first use,
    /// because DWARF or Go's own table often names every address.
    by_address: OnceCell<Box<[u32]>>,
    memory_bytes: usize,
}

/// A [`SymbolTable`] with its file's headers parsed, for one batch of addresses.
pub struct SymbolReader<'a> {
    by_address: &'a OnceCell<Box<[u32]>>,
    symbols: RawSymbols<'a>,
    endian: Endianness,
    strings: &'a [u8],
}

enum RawSymbols<'a> {
    Elf32(&'a [abi::Sym32<Endianness>]),
    Elf64(&'a [abi::Sym64<Endianness>]),
}

pub struct Symbol {
    pub start: u64,
    pub name: String,
    /// A symbol with no size is only the last one before the address, and may not reach it.
    pub has_size: bool,
}

impl SymbolTable {
    pub fn new(file: &MappedElf) -> Option<Self> {
        let elf = &elf::parse(&file.bytes)?;
        let bytes = elf::section(elf, ".symtab")?.len() + elf::section(elf, ".strtab")?.len();
        (bytes <= LARGEST_TABLE_BYTES).then(|| Self {
            file: file.bytes.clone(),
            by_address: OnceCell::new(),
            memory_bytes: if file.is_copy { file.bytes.len() } else { bytes },
        })
    }

    pub fn reader(&self) -> Option<SymbolReader<'_>> {
        let elf = elf::parse(&self.file)?;
        let bytes = elf::section(&elf, ".symtab").filter(|it| it.len() <= LARGEST_TABLE_BYTES)?;
        let (symbols, endian) = match &elf {
            Elf::Elf32(elf) => {
                (RawSymbols::Elf32(object::slice_from_all_bytes(bytes).ok()?), elf.endian())
            }
            Elf::Elf64(elf) => {
                (RawSymbols::Elf64(object::slice_from_all_bytes(bytes).ok()?), elf.endian())
            }
            _ => return None,
        };
        let strings = elf::section(&elf, ".strtab")?;
        Some(SymbolReader { by_address: &self.by_address, symbols, endian, strings })
    }

    /// Takes the pages read so far out of our resident set.
    pub fn release_pages(&self) {
        self.file.release_pages();
    }

    /// The most that the table takes, which is while all of its pages are resident.
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}

/// Whether the string at `offset` is `name`, with or without a version.
pub fn is_named(strings: &[u8], offset: u32, name: &str) -> bool {
    let rest = strings.get(offset as usize..).and_then(|it| it.strip_prefix(name.as_bytes()));
    matches!(rest, Some([0 | b'@', ..]))
}

impl<'a> SymbolReader<'a> {
    /// The name that callers use for the function whose resolver is at `address`.
    pub fn ifunc_at(&self, address: u64) -> Option<&'a [u8]> {
        let names = self.names_of(abi::STT_GNU_IFUNC).filter(|&(start, _)| start == address);
        plainest(names.filter_map(|(_, name)| elf::string_at(self.strings, name as usize)))
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.names_of(abi::STT_FUNC).any(|(_, offset)| is_named(self.strings, offset, name))
    }

    /// The address and the name's offset of each symbol of a type. Few addresses need this pass.
    fn names_of(&self, kind: u8) -> Box<dyn Iterator<Item = (u64, u32)> + 'a> {
        fn list<S: Sym>(
            symbols: &[S],
            endian: S::Endian,
            kind: u8,
        ) -> impl Iterator<Item = (u64, u32)> {
            let wanted = symbols.iter().filter(move |symbol| symbol.st_type() == kind);
            wanted.map(move |symbol| (symbol.st_value(endian).into(), symbol.st_name(endian)))
        }
        match self.symbols {
            RawSymbols::Elf32(symbols) => Box::new(list(symbols, self.endian, kind)),
            RawSymbols::Elf64(symbols) => Box::new(list(symbols, self.endian, kind)),
        }
    }

    /// Of the symbols that start last at or before `address`, returns the largest if it reaches
    /// that far, or else one with no size.
    pub fn at(&self, address: u64) -> Option<Symbol> {
        match self.symbols {
            RawSymbols::Elf32(symbols) => self.search(symbols, address),
            RawSymbols::Elf64(symbols) => self.search(symbols, address),
        }
    }

    fn search<S: Sym<Endian = Endianness>>(&self, symbols: &[S], address: u64) -> Option<Symbol> {
        // The file may have been rewritten since it was sorted, so an index can be out of range.
        let symbol = |index: &u32| symbols.get(*index as usize);
        let start = |index: &u32| symbol(index).map_or(0, |it| it.st_value(self.endian).into());
        let size = |index: &u32| symbol(index).map_or(0, |it| it.st_size(self.endian).into());
        let by_address = self.by_address.get_or_init(|| {
            // On arm64, `$x` and `$d` only mark where code and data start.
            let is_mark = |it: &S| {
                it.st_type() == abi::STT_NOTYPE
                    && self.strings.get(it.st_name(self.endian) as usize) == Some(&b'$')
            };
            let naming = (0..)
                .zip(symbols)
                .filter(|(_, it)| NAMING_TYPES.contains(&it.st_type()) && !is_mark(it));
            let mut indices: Box<[u32]> = naming.map(|(index, _)| index).collect();
            indices.sort_unstable_by(|a, b| {
                start(a).cmp(&start(b)).then_with(|| size(b).cmp(&size(a)))
            });
            indices
        });

        let started = &by_address[..by_address.partition_point(|index| start(index) <= address)];
        let last_start = start(started.last()?);
        let aliases = &started[started.partition_point(|index| start(index) < last_start)..];
        let distance = address.checked_sub(last_start)?;
        let found = (aliases.iter())
            .filter(|index| symbol(index).is_some_and(|it| !it.is_undefined(self.endian)))
            .find(|index| size(index) == 0 || distance < size(index))?;

        let name = self.strings.get(symbol(found)?.st_name(self.endian) as usize..)?;
        let name = CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?;
        let name = name[..name.floor_char_boundary(elf::LONGEST_NAME)].to_owned();
        (!name.is_empty()).then(|| Symbol { start: last_start, name, has_size: size(found) != 0 })
    }
}
