//! Tells which function a PLT stub leads to.

use std::ops::Range;

use foldhash::HashMap;
use object::elf::{Rela64, Sym64};
use object::{LittleEndian as LE, Object, ObjectSection};

use crate::arch::{self, Stub};
use crate::binaries::Dynamic;
use crate::binaries::elf::{self, Elf};

const MOST_RELOCATIONS: usize = 16 << 20;

#[derive(Default)]
pub struct Plt<'a> {
    /// Each section's addresses and code.
    sections: Vec<(Range<u64>, &'a [u8])>,
    got: u64,
    lazy_relocations: &'a [Rela64<LE>],
    other_relocations: &'a [Rela64<LE>],
    symbols: &'a [Sym64<LE>],
    strings: &'a [u8],
}

pub enum Target<'a> {
    Symbol(&'a [u8]),
    /// The address of the function that picks an implementation. An ifunc symbol there names the callee.
    Resolver(u64),
}

impl<'a> Plt<'a> {
    pub fn new(elf: &Elf<'a>) -> Self {
        fn table<'a, T: object::Pod>(elf: &Elf<'a>, name: &str) -> &'a [T] {
            let bytes = elf::section(elf, name).unwrap_or_default();
            object::slice_from_all_bytes(bytes).unwrap_or_default()
        }
        let section = |name| {
            let section = elf.section_by_name(name)?;
            let end = section.address().checked_add(section.size())?;
            Some((section.address()..end, section.data().ok()?))
        };
        let names: &[&str] =
            if arch::plt::IS_AMONG_FUNCTIONS { &[".text", ".init"] } else { &elf::PLT_SECTIONS };
        let names = names.iter().copied().filter(|_| elf.architecture() == arch::ARCHITECTURE);
        Self {
            sections: names.filter_map(section).collect(),
            got: elf.section_by_name(".got").map_or(0, |got| got.address()),
            lazy_relocations: table(elf, ".rela.plt"),
            other_relocations: table(elf, ".rela.dyn"),
            symbols: table(elf, ".dynsym"),
            strings: elf::section(elf, ".dynstr").unwrap_or_default(),
        }
    }

    pub fn without_sections(dynamic: &Dynamic<'a>) -> Self {
        let with_code = |range: Range<u64>| (range.clone(), dynamic.bytes_at(range.start));
        Self {
            sections: dynamic.plts().into_iter().map(with_code).collect(),
            got: 0,
            lazy_relocations: dynamic.lazy_relocations(),
            other_relocations: dynamic.other_relocations(),
            symbols: dynamic.symbols_and_beyond(),
            strings: dynamic.strings(),
        }
    }

    /// The targets of those `addresses` that are in stubs.
    pub fn targets(&self, addresses: &[u64]) -> HashMap<u64, Target<'a>> {
        let mut by_slot: HashMap<u64, Vec<u64>> = HashMap::default();
        for &address in addresses {
            if let Some(slot) = self.slot_of(address) {
                by_slot.entry(slot).or_default().push(address);
            }
        }
        let mut targets = HashMap::default();
        let relocations = self.lazy_relocations.iter().chain(self.other_relocations.iter().rev());
        for relocation in relocations.take(MOST_RELOCATIONS) {
            if by_slot.is_empty() {
                break;
            }
            for address in by_slot.remove(&relocation.r_offset.get(LE)).unwrap_or_default() {
                targets.extend(self.target_of(relocation).map(|target| (address, target)));
            }
        }
        targets
    }

    /// Whether `address` is in the code that all stubs share, which has no symbol in any file.
    pub fn is_header(&self, address: u64) -> bool {
        !arch::plt::IS_AMONG_FUNCTIONS
            && self.sections.iter().any(|(range, _)| range.contains(&address))
            && self.slot_of(address).is_none()
    }

    fn slot_of(&self, address: u64) -> Option<u64> {
        let (range, code) = self.sections.iter().find(|(range, _)| range.contains(&address))?;
        match arch::plt::stub_at(code, range.start, address - range.start)? {
            Stub::JumpsThrough { slot } => Some(slot),
            Stub::JumpsThroughGot { offset } => Some(self.got.wrapping_add_signed(offset)),
            Stub::BindsLazily { relocation } => {
                Some(self.lazy_relocations.get(relocation)?.r_offset.get(LE))
            }
        }
    }

    fn target_of(&self, relocation: &Rela64<LE>) -> Option<Target<'a>> {
        if relocation.r_type(LE, false) == arch::plt::RESOLVER_RELOCATION {
            return Some(Target::Resolver(relocation.r_addend.get(LE) as u64));
        }
        let symbol = self.symbols.get(relocation.r_sym(LE, false) as usize)?;
        elf::string_at(self.strings, symbol.st_name.get(LE) as usize).map(Target::Symbol)
    }
}
