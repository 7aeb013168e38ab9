//! Fits the eBPF object to a plan.

use std::borrow::Cow;
use std::mem::offset_of;

use anyhow::{Context, Result};
use object::elf::Sym64;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol};

use super::Plan;
use crate::arch::PROGRAMS;

/// What any recording may load. The last also ends the name of each runtime's program for ticks.
const FOR_TICKS: [&str; 5] = ["describe", "find_children", "on_fork", "read_kernel", "on_tick"];

/// aya links every program that it finds, each with its own copy of the walker, which would be a
/// twentieth of the start-up. So a plan that needs only ticks gets an object whose other programs
/// have no symbol type, and aya passes over them.
pub fn fitted_to(plan: &Plan) -> Result<Cow<'static, [u8]>> {
    if !plan.needs_only_ticks() {
        return Ok(PROGRAMS.into());
    }
    let elf = ElfFile64::<NativeEndian>::parse(PROGRAMS)?;
    let table = elf.section_by_name(".symtab").and_then(|section| section.file_range());
    let (table, _) = table.context("the eBPF object has no symbols")?;
    let functions = elf.section_by_name(".text").map(|section| section.index());
    let mut bytes = PROGRAMS.to_vec();
    for symbol in elf.symbols().filter(|it| it.kind() == object::SymbolKind::Text) {
        let name = symbol.name()?;
        if symbol.section_index() != functions && !FOR_TICKS.iter().any(|it| name.ends_with(it)) {
            type Entry = Sym64<NativeEndian>;
            let entry = table as usize + symbol.index().0 * size_of::<Entry>();
            bytes[entry + offset_of!(Entry, st_info)] = 0;
        }
    }
    Ok(bytes.into())
}
