//! The small facts that an ELF file states about itself.

use std::fmt::Write;
use std::ops::RangeInclusive;

use object::elf::SHT_NOBITS;
use object::read::elf::{ElfFile, FileHeader, SectionHeader};
use object::{Endianness, Object, ObjectSection};

pub type Elf<'a> = object::File<'a>;

/// Longer names are cut. Few C++ templates get near this.
pub const LONGEST_NAME: usize = 16 << 10;

pub const BUILD_ID_BYTES: RangeInclusive<usize> = 2..=64;

pub const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

/// Finding a section by name reads every name, so their number times their size is bounded.
const MOST_NAME_WORK: u64 = 1 << 28;

pub fn parse(bytes: &[u8]) -> Option<Elf<'_>> {
    fn name_work<H: FileHeader<Endian = Endianness>>(elf: &ElfFile<'_, H>) -> u64 {
        let sections = elf.elf_section_table();
        let index = elf.elf_header().shstrndx(elf.endian(), elf.data()).unwrap_or(0);
        let names = sections.iter().nth(index as usize);
        let names = names.filter(|names| names.sh_type(elf.endian()) != SHT_NOBITS);
        let size: u64 = names.map_or(0, |names| names.sh_size(elf.endian()).into());
        size.max(64).saturating_mul(sections.len() as u64)
    }
    let elf = Elf::parse(bytes).ok()?;
    let work = match &elf {
        Elf::Elf32(elf) => name_work(elf),
        Elf::Elf64(elf) => name_work(elf),
        _ => return None,
    };
    (work <= MOST_NAME_WORK).then_some(elf)
}

/// Whether the section table is there. The loader needs none, so some tools drop it.
pub fn has_sections(bytes: &[u8]) -> bool {
    parse(bytes).is_some_and(|elf| elf.sections().any(|section| section.address() != 0))
}

/// A section's bytes as they are in the file, unless there are none.
pub fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<&'a [u8]> {
    elf.section_by_name(name)?.data().ok().filter(|bytes| !bytes.is_empty())
}

pub fn build_id(bytes: &[u8]) -> Option<&[u8]> {
    parse(bytes)?.build_id().ok()?.filter(|id| BUILD_ID_BYTES.contains(&id.len()))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// The string at `offset` in a string table.
pub fn string_at(table: &[u8], offset: usize) -> Option<&[u8]> {
    let rest = table.get(offset..)?;
    let rest = &rest[..rest.len().min(LONGEST_NAME)];
    rest.split(|&byte| byte == 0).next().filter(|name| !name.is_empty())
}

pub fn has_dwarf(elf: &Elf<'_>) -> bool {
    section(elf, ".debug_info").is_some()
}

/// The path and the identity of the file that `dwz` moved shared entries to.
pub fn supplement_link<'a>(elf: &Elf<'a>) -> Option<(&'a [u8], &'a [u8])> {
    elf.gnu_debugaltlink().ok()?.or_else(|| debug_sup(elf).filter(|(path, _)| !path.is_empty()))
}

/// DWARF 5's form of that link. The supplement has one too, with no path.
pub fn debug_sup<'a>(elf: &Elf<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let after_version_and_flag = section(elf, ".debug_sup")?.get(3..)?;
    let path = string_at(after_version_and_flag, 0).unwrap_or_default();
    let (&length, checksum) = after_version_and_flag.get(path.len() + 1..)?.split_first()?;
    Some((path, checksum.get(..length.into())?))
}
