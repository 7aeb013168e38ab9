//! Tells which function an x86-64 PLT stub leads to.

use std::ops::Range;

use foldhash::HashMap;
use object::elf::{R_X86_64_IRELATIVE, Rela64, Sym64};
use object::{Architecture, LittleEndian as LE, Object, ObjectSection};

use crate::binaries::elf::{self, Elf};

const MOST_RELOCATIONS: usize = 16 << 20;

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BND: &[u8] = &[0xf2];

pub struct Plt<'a> {
    /// Each section's addresses and code.
    sections: Vec<(Range<u64>, &'a [u8])>,
    lazy_relocations: &'a [Rela64<LE>],
    other_relocations: &'a [Rela64<LE>],
    symbols: &'a [Sym64<LE>],
    strings: &'a [u8],
}

pub enum Target<'a> {
    Symbol(&'a [u8]),
    /// The address of the function that picks an implementation, which bears the callee's name.
    Resolver(u64),
}

#[derive(Debug, PartialEq)]
enum Stub {
    JumpsThrough { slot: u64 },
    BindsLazily { relocation: usize },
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
        let names =
            elf::PLT_SECTIONS.into_iter().filter(|_| elf.architecture() == Architecture::X86_64);
        Self {
            sections: names.filter_map(section).collect(),
            lazy_relocations: table(elf, ".rela.plt"),
            other_relocations: table(elf, ".rela.dyn"),
            symbols: table(elf, ".dynsym"),
            strings: elf::section(elf, ".dynstr").unwrap_or_default(),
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

    fn slot_of(&self, address: u64) -> Option<u64> {
        let (range, code) = self.sections.iter().find(|(range, _)| range.contains(&address))?;
        // A stub that is one jump and two bytes of padding takes 8 bytes, and all others 16.
        let size = if matches!(code, [0xff, 0x25, _, _, _, _, 0x66 | 0xcc, ..]) { 8 } else { 16 };
        let offset = (address - range.start) / size * size;
        match decode(code.get(offset as usize..)?, range.start + offset)? {
            Stub::JumpsThrough { slot } => Some(slot),
            Stub::BindsLazily { relocation } => {
                Some(self.lazy_relocations.get(relocation)?.r_offset.get(LE))
            }
        }
    }

    fn target_of(&self, relocation: &Rela64<LE>) -> Option<Target<'a>> {
        if relocation.r_type(LE, false) == R_X86_64_IRELATIVE {
            return Some(Target::Resolver(relocation.r_addend.get(LE) as u64));
        }
        let symbol = self.symbols.get(relocation.r_sym(LE, false) as usize)?;
        elf::string_at(self.strings, symbol.st_name.get(LE) as usize).map(Target::Symbol)
    }
}

fn decode(stub: &[u8], address: u64) -> Option<Stub> {
    let code = stub.strip_prefix(ENDBR64).unwrap_or(stub);
    // mold first moves the relocation's index to r11.
    let code = if let [0x41, 0xbb, _, _, _, _, rest @ ..] = code { rest } else { code };
    match *code.strip_prefix(BND).unwrap_or(code) {
        [0xff, 0x25, a, b, c, d, ref rest @ ..] => {
            let next = address.wrapping_add((stub.len() - rest.len()) as u64);
            let slot = next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            Some(Stub::JumpsThrough { slot })
        }
        [0x68, a, b, c, d, ..] => {
            Some(Stub::BindsLazily { relocation: u32::from_le_bytes([a, b, c, d]) as usize })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_linkers_stubs_are_decoded() {
        let through = |slot| Some(Stub::JumpsThrough { slot });
        assert_eq!(decode(b"\xff\x25\x10\0\0\0\x68", 0x100), through(0x116));
        assert_eq!(decode(b"\xf3\x0f\x1e\xfa\xf2\xff\x25\xf0\xff\xff\xff", 0x100), through(0xfb));
        assert_eq!(decode(b"\xf3\x0f\x1e\xfa\x41\xbb\x01\0\0\0\xff\x25\0\0\0\0", 0), through(16));
        let lazy = Some(Stub::BindsLazily { relocation: 7 });
        assert_eq!(decode(b"\xf3\x0f\x1e\xfa\x68\x07\0\0\0", 0), lazy);
        assert_eq!(decode(b"\xff\x35\x10\0\0\0", 0), None);
        assert_eq!(decode(b"\xff\x25\x10", 0), None);
    }
}
