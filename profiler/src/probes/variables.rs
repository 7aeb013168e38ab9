//! Names the global variable at an address, such as a lock.

use object::{Object, ObjectSymbol, SymbolKind};

use crate::binaries::elf;
use crate::symbols::demangle::demangle;

/// The variable that holds the ELF address, as in `queue`, or `queue+0x10` for a place inside it.
pub fn variable_at(elf: &[u8], address: u64) -> Option<String> {
    let elf = elf::parse(elf)?;
    let holders = elf.symbols().chain(elf.dynamic_symbols()).filter(|symbol| {
        symbol.kind() == SymbolKind::Data
            && !symbol.is_undefined()
            && address.checked_sub(symbol.address()).is_some_and(|it| it < symbol.size())
    });
    let symbol = holders.min_by_key(|symbol| (symbol.size(), !symbol.is_global()))?;
    let name = demangle(&String::from_utf8_lossy(elf::string_at(symbol.name_bytes().ok()?, 0)?));
    match address - symbol.address() {
        0 => Some(name),
        offset => Some(format!("{name}+{offset:#x}")),
    }
}
