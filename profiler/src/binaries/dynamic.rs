//! The tables that the loader uses. They are all that a file without section headers has.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self as abi, Dyn64, FileHeader64, Rela64, Sym64};
use object::read::elf::{FileHeader, GnuHashTable, HashTable};

use super::{Layout, elf};
use crate::arch;

type Header = FileHeader64<LE>;

const MOST_ENTRIES: usize = 4096;

pub struct Dynamic<'a> {
    file: &'a [u8],
    layout: Layout,
    entries: &'a [Dyn64<LE>],
}

fn items<T: object::Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(items, _)| items)
}

impl<'a> Dynamic<'a> {
    /// Returns `None` if the file has its sections, which say the same and more.
    pub fn if_sectionless(file: &'a [u8]) -> Option<Self> {
        let is_ours = Header::parse(file).ok()?.e_machine(LE) == arch::ELF_MACHINE;
        (is_ours && !elf::has_sections(file)).then_some(())?;
        let layout = Layout::new(file);
        let all: &[Dyn64<LE>] = items(&file[layout.bytes_from(layout.dynamic?, file.len())?]);
        let entries = all.iter().take(MOST_ENTRIES).take_while(|entry| entry.d_tag.get(LE) != 0);
        Some(Self { file, layout, entries: &all[..entries.count()] })
    }

    fn value(&self, tag: i64) -> Option<u64> {
        Some(self.entries.iter().find(|entry| entry.d_tag.get(LE) == tag)?.d_val.get(LE))
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> &'a [u8] {
        self.layout.bytes_from(address, self.file.len()).map_or(&[], |range| &self.file[range])
    }

    fn word_at(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes_at(address).first_chunk()?))
    }

    fn table(&self, address_tag: i64, size_tag: i64) -> &'a [u8] {
        let find = || self.bytes_at(self.value(address_tag)?).get(..self.value(size_tag)? as usize);
        find().unwrap_or_default()
    }

    pub fn strings(&self) -> &'a [u8] {
        self.table(abi::DT_STRTAB, abi::DT_STRSZ)
    }

    /// The table states no size, so this goes on past its end. It is for looking up by index.
    pub fn symbols_and_beyond(&self) -> &'a [Sym64<LE>] {
        self.value(abi::DT_SYMTAB).map_or(&[], |address| items(self.bytes_at(address)))
    }

    /// The symbols up to the last that the file exports.
    pub fn symbols(&self) -> &'a [Sym64<LE>] {
        let bytes = |tag| Some(self.bytes_at(self.value(tag)?));
        let in_gnu_hash = || {
            GnuHashTable::<Header>::parse(LE, bytes(abi::DT_GNU_HASH)?)
                .ok()?
                .symbol_table_length(LE)
        };
        let in_hash = || {
            Some(HashTable::<Header>::parse(LE, bytes(abi::DT_HASH)?).ok()?.symbol_table_length())
        };
        let count = in_hash().or_else(in_gnu_hash).unwrap_or(0);
        self.symbols_and_beyond().get(..count as usize).unwrap_or_default()
    }

    pub fn lazy_relocations(&self) -> &'a [Rela64<LE>] {
        items(self.table(abi::DT_JMPREL, abi::DT_PLTRELSZ))
    }

    pub fn other_relocations(&self) -> &'a [Rela64<LE>] {
        items(self.table(abi::DT_RELA, abi::DT_RELASZ))
    }

    /// `_init`, `_fini`, and the first constructor and destructor.
    pub fn loader_calls(&self) -> Vec<u64> {
        let direct = [abi::DT_INIT, abi::DT_FINI].map(|tag| self.value(tag));
        let listed =
            [abi::DT_INIT_ARRAY, abi::DT_FINI_ARRAY].map(|tag| self.word_at(self.value(tag)?));
        direct.into_iter().chain(listed).flatten().collect()
    }

    /// The PLT's addresses. Until it is bound, a function's slot points into the PLT.
    pub fn plts(&self) -> Vec<Range<u64>> {
        let slots = self.lazy_relocations().iter().take(MOST_ENTRIES);
        let unbound = slots.filter_map(|relocation| self.word_at(relocation.r_offset.get(LE)));
        let first = unbound.filter(|&address| address != 0).min();
        first.map(|first| arch::plt::around(|at| self.bytes_at(at), first)).unwrap_or_default()
    }
}
