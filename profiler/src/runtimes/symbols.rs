//! Looks up a runtime's symbols in an ELF file. A file without them costs a few pages.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashMap;
use object::read::elf::{
    FileHeader, GnuHashTable, HashTable, SectionHeader, SectionTable, Sym, SymbolTable,
    VersionTable,
};
use object::{LittleEndian as LE, ReadRef, elf as abi};

use crate::binaries::{Dynamic, Layout};

pub type Elf64 = abi::FileHeader64<LE>;

/// A larger table is ignored. The largest programs have about a million symbols.
const MOST_SYMBOLS: usize = 4 << 20;
const MOST_SECTIONS: usize = 4096;
/// All the names that are looked up are shorter.
const LONGEST_NAME: u64 = 128;

/// A file's bytes, in which the search for the end of a name soon gives up. Without that, a file
/// with many symbols and one endless name would take hours.
#[derive(Clone, Copy)]
struct ShortNames<'a>(&'a [u8]);

impl<'a> ReadRef<'a> for ShortNames<'a> {
    fn len(self) -> Result<u64, ()> {
        ReadRef::len(self.0)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        self.0.read_bytes_at(offset, size)
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let end = range.end.min(range.start.saturating_add(LONGEST_NAME));
        self.0.read_bytes_at_until(range.start..end, delimiter)
    }
}

pub struct Function<'a> {
    /// Empty if it is too long to be one that is looked up.
    pub name: &'a [u8],
    pub addresses: Range<u64>,
    /// For a static function, a number that it shares with the others of its source file.
    pub source_file: Option<usize>,
}

pub struct Symbols<'a, Elf: FileHeader> {
    pub machine: u16,
    file: ShortNames<'a>,
    sections: SectionTable<'a, Elf, ShortNames<'a>>,
    exported: SymbolTable<'a, Elf, ShortNames<'a>>,
    /// What stands in for `exported` in a file without section headers.
    dynamic: Option<Dynamic<'a>>,
    is_wanted: fn(&[u8]) -> bool,
    /// The wanted names in `.symtab`, which has no hash table and so is read only on demand.
    unexported: OnceCell<HashMap<&'a [u8], Range<u64>>>,
}

impl<'a, Elf: FileHeader<Endian = LE>> Symbols<'a, Elf> {
    /// `is_wanted` says which names [`Self::find`] may be asked for.
    pub fn parse(bytes: &'a [u8], is_wanted: fn(&[u8]) -> bool) -> Option<Self> {
        let file = ShortNames(bytes);
        let header = Elf::parse(file).ok().filter(|header| header.is_little_endian())?;
        let dynamic = Dynamic::if_sectionless(bytes);
        let sections = header.sections(LE, file).ok().filter(|all| all.len() <= MOST_SECTIONS);
        let sections = sections.or_else(|| dynamic.as_ref().map(|_| SectionTable::default()))?;
        Some(Self {
            machine: header.e_machine(LE),
            file,
            exported: Self::table(&sections, file, abi::SHT_DYNSYM),
            sections,
            dynamic,
            is_wanted,
            unexported: OnceCell::new(),
        })
    }

    fn table(
        sections: &SectionTable<'a, Elf, ShortNames<'a>>,
        file: ShortNames<'a>,
        kind: u32,
    ) -> SymbolTable<'a, Elf, ShortNames<'a>> {
        let table = sections.symbols(LE, file, kind).ok();
        table.filter(|table| table.len() <= MOST_SYMBOLS).unwrap_or_default()
    }

    pub fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.sections.section_by_name(LE, name.as_bytes())?.1.data(LE, self.file).ok()
    }

    pub fn section_addresses(&self, name: &str) -> Option<Range<u64>> {
        let (_, section) = self.sections.section_by_name(LE, name.as_bytes())?;
        let start: u64 = section.sh_addr(LE).into();
        Some(start..start.checked_add(section.sh_size(LE).into())?)
    }

    /// The addresses of `name`, if the file defines and exports it.
    pub fn exported(&self, name: &str) -> Option<Range<u64>> {
        if self.dynamic.is_some() {
            return self
                .without_sections()
                .find(|(_, it)| it.name == name.as_bytes())
                .map(|(_, it)| it.addresses);
        }
        let (name, table, versions) = (name.as_bytes(), &self.exported, VersionTable::default());
        let section = |kind| {
            let section = self.sections.iter().find(|section| section.sh_type(LE) == kind)?;
            section.data(LE, self.file).ok()
        };
        // `object` divides and shifts by numbers in a table's header without checking them.
        let header =
            |bytes: &[u8]| Some(bytemuck::cast::<[u8; 16], [u32; 4]>(*bytes.first_chunk()?));
        let (_, symbol) = if let Some(bytes) = section(abi::SHT_GNU_HASH) {
            header(bytes)
                .filter(|&[buckets, _, filter, shift]| buckets > 0 && filter > 0 && shift < 32)?;
            let hashes = GnuHashTable::<Elf>::parse(LE, bytes).ok()?;
            hashes.find(LE, name, abi::gnu_hash(name), None, table, &versions)?
        } else {
            let bytes = section(abi::SHT_HASH)?;
            header(bytes).filter(|&[buckets, ..]| buckets > 0)?;
            let hashes = HashTable::<Elf>::parse(LE, bytes).ok()?;
            (hashes.symbol_table_length() as usize <= MOST_SYMBOLS).then_some(())?;
            hashes.find(LE, name, abi::hash(name), None, table, &versions)?
        };
        Self::addresses(symbol)
    }

    /// The same, exported or not. The first name that is not exported costs a pass over `.symtab`.
    pub fn find(&self, name: &str) -> Option<Range<u64>> {
        let read_all = || {
            let table = Self::table(&self.sections, self.file, abi::SHT_SYMTAB);
            let named = table.iter().filter_map(|symbol| {
                let name =
                    table.symbol_name(LE, symbol).ok().filter(|name| (self.is_wanted)(name))?;
                Some((name, Self::addresses(symbol)?))
            });
            named.collect()
        };
        let unexported = || self.unexported.get_or_init(read_all).get(name.as_bytes()).cloned();
        self.exported(name).or_else(unexported)
    }

    /// The bytes that the variable `name` starts out with.
    pub fn variable(&self, name: &str, segments: &Layout) -> Option<&'a [u8]> {
        let (addresses, bytes) = (self.find(name)?, self.file.0);
        let rest = bytes.get(segments.bytes_from(addresses.start, bytes.len())?)?;
        rest.get(..(addresses.end - addresses.start) as usize)
    }

    /// Every function that has a symbol, by address.
    pub fn functions(&self) -> Vec<Function<'a>> {
        let all = Self::table(&self.sections, self.file, abi::SHT_SYMTAB);
        let table = if all.is_empty() { &self.exported } else { &all };
        let is_function =
            |(kind, it): &(u8, Function<'_>)| *kind == abi::STT_FUNC && !it.addresses.is_empty();
        let mut functions =
            Vec::from_iter(self.without_sections().filter(is_function).map(|it| it.1));
        let mut source_file = 0;
        for symbol in table.iter() {
            source_file += usize::from(symbol.st_type() == abi::STT_FILE);
            if symbol.st_type() == abi::STT_FUNC
                && let Some(addresses) = Self::addresses(symbol).filter(|range| !range.is_empty())
            {
                functions.push(Function {
                    name: table.symbol_name(LE, symbol).unwrap_or_default(),
                    addresses,
                    source_file: symbol.is_local().then_some(source_file),
                });
            }
        }
        functions.sort_by_key(|function| function.addresses.start);
        functions
    }

    /// The type of each symbol that a file without section headers exports, and the symbol.
    fn without_sections(&self) -> impl Iterator<Item = (u8, Function<'a>)> {
        let tables = self.dynamic.as_ref().map(|dynamic| (dynamic.symbols(), dynamic.strings()));
        let (symbols, strings) = tables.unwrap_or_default();
        symbols.iter().take(MOST_SYMBOLS).filter(|it| !it.is_undefined(LE)).filter_map(
            move |symbol| {
                let (start, names) =
                    (symbol.st_value(LE), symbol.st_name(LE).into()..strings.len() as u64);
                let name = ShortNames(strings).read_bytes_at_until(names, 0).unwrap_or_default();
                let addresses = start..start.checked_add(symbol.st_size(LE))?;
                Some((symbol.st_type(), Function { name, addresses, source_file: None }))
            },
        )
    }

    fn addresses(symbol: &Elf::Sym) -> Option<Range<u64>> {
        let start: u64 = symbol.st_value(LE).into();
        let end = start.checked_add(symbol.st_size(LE).into())?;
        (!symbol.is_undefined(LE)).then_some(start..end)
    }
}
