//! Finds the runtime's `moduledata`, which says what the table's offsets count from.

use object::elf::Rela64;
use object::{LittleEndian as LE, Object, ObjectSection};

use super::{LONGEST_SCAN_BYTES, u64_at};

const MOST_RELOCATIONS: usize = 4 << 20;

/// Reads pointers, which lld leaves to relocations in a position-independent binary.
pub struct Pointers<'a> {
    elf: &'a object::File<'a>,
    relocations: &'a [Rela64<LE>],
}

impl<'a> Pointers<'a> {
    pub fn new(elf: &'a object::File<'a>) -> Self {
        let bytes = elf.section_by_name(".rela.dyn").and_then(|section| section.data().ok());
        let all: &[_] = object::slice_from_all_bytes(bytes.unwrap_or_default()).unwrap_or_default();
        Self { elf, relocations: &all[..all.len().min(MOST_RELOCATIONS)] }
    }

    /// Finds `moduledata`, which starts with the address of the table. Nothing else holds that.
    pub fn module(&self, table: u64) -> Option<u64> {
        let in_section = |name| {
            let section = self.elf.section_by_name(name)?;
            let mut words = section.data().ok()?.as_chunks().0.iter().take(LONGEST_SCAN_BYTES / 8);
            let index = words.position(|&word| u64::from_le_bytes(word) == table)?;
            section.address().checked_add(8 * index as u64)
        };
        [".go.module", ".noptrdata"].into_iter().find_map(in_section).or_else(|| {
            let found = self.relocations.iter().find(|r| r.r_addend.get(LE) as u64 == table)?;
            Some(found.r_offset.get(LE))
        })
    }

    /// Reads the pointer that is `index` words after `base`.
    pub fn field(&self, base: u64, index: u64) -> Option<u64> {
        let address = base.checked_add(8 * index)?;
        let mut loaded = self.elf.sections().filter(|section| section.address() != 0);
        let stored = loaded.find_map(|section| u64_at(section.data_range(address, 8).ok()??, 0));
        stored.filter(|&pointer| pointer != 0).or_else(|| {
            let found = self.relocations.iter().find(|r| r.r_offset.get(LE) == address)?;
            Some(found.r_addend.get(LE) as u64)
        })
    }
}
