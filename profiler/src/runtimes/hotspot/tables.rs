//! The tables of fields and types that HotSpot exports for its debuggers.
//!
//! They are read from the process, since the loader fills in their pointers.

use foldhash::HashMap;

use crate::runtimes::Reader;

/// Real tables have about a thousand entries.
const MOST_ENTRIES: u64 = 8192;
const LONGEST_NAME: usize = 128;

/// Each is a variable. Those that end in `Offset` give the place of a column in an entry.
const FIELD_EXPORTS: [&str; 6] = [
    "gHotSpotVMStructs",
    "gHotSpotVMStructEntryArrayStride",
    "gHotSpotVMStructEntryTypeNameOffset",
    "gHotSpotVMStructEntryFieldNameOffset",
    "gHotSpotVMStructEntryOffsetOffset",
    "gHotSpotVMStructEntryAddressOffset",
];
const TYPE_EXPORTS: [&str; 4] = [
    "gHotSpotVMTypes",
    "gHotSpotVMTypeEntryArrayStride",
    "gHotSpotVMTypeEntryTypeNameOffset",
    "gHotSpotVMTypeEntrySizeOffset",
];

/// The addresses of those variables.
pub struct Exports {
    fields: [u64; 6],
    types: [u64; 4],
}

fn try_map<A, const N: usize>(
    items: [A; N],
    map: impl FnMut(A) -> Option<u64>,
) -> Option<[u64; N]> {
    items.into_iter().map(map).collect::<Option<Vec<_>>>()?.try_into().ok()
}

impl Exports {
    pub fn find(address_of: impl Fn(&str) -> Option<u64>) -> Option<Self> {
        let fields = try_map(FIELD_EXPORTS, &address_of)?;
        Some(Self { fields, types: try_map(TYPE_EXPORTS, &address_of)? })
    }

    pub fn moved_by(&self, bias: u64) -> Self {
        let moved = |address: u64| address.wrapping_add(bias);
        Self { fields: self.fields.map(moved), types: self.types.map(moved) }
    }
}

#[derive(Default)]
pub struct Tables {
    /// By `Type::field`: an offset, or the address of a static field.
    fields: HashMap<String, u64>,
    sizes: HashMap<String, u64>,
}

impl Tables {
    /// Returns `None` until the library has run its constructors.
    pub fn read(exports: &Exports, memory: &mut Reader<'_>) -> Option<Self> {
        let mut tables = Self::default();
        let [start, stride, class, field, offset, address] =
            try_map(exports.fields, |at| memory.word(at, 0))?;
        for entry in entries(start, stride) {
            let Some(class) = name_at(entry, class, memory) else { break };
            let name = format!("{class}::{}", name_at(entry, field, memory)?);
            tables
                .fields
                .insert(name, memory.word(entry, address)?.max(memory.word(entry, offset)?));
        }
        let [start, stride, name, size] = try_map(exports.types, |at| memory.word(at, 0))?;
        for entry in entries(start, stride) {
            let Some(name) = name_at(entry, name, memory) else { break };
            tables.sizes.insert(name, memory.word(entry, size)?);
        }
        tables.size("nmethod").and(tables.field("Threads::_number_of_threads")).map(|_| tables)
    }

    pub fn field(&self, name: &str) -> Option<u64> {
        self.fields.get(name).copied()
    }

    /// For a field that has had several names.
    pub fn any(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.field(name))
    }

    pub fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied()
    }

    /// The value of a boolean `-XX` flag.
    pub fn flag(&self, wanted: &str, memory: &mut Reader<'_>) -> Option<bool> {
        let start = memory.word(self.field("JVMFlag::flags")?, 0)?;
        let count = memory.word(self.field("JVMFlag::numFlags")?, 0)?;
        let (name, value) = (self.field("JVMFlag::_name")?, self.field("JVMFlag::_addr")?);
        let flag = entries(start, self.size("JVMFlag")?)
            .take(count as usize)
            .find(|&flag| name_at(flag, name, memory).as_deref() == Some(wanted))?;
        let value = memory.word(flag, value)?;
        Some(memory.get::<u8>(value, 0)? != 0)
    }
}

fn entries(start: u64, stride: u64) -> impl Iterator<Item = u64> {
    (0..MOST_ENTRIES).map(move |index| start.wrapping_add(index.wrapping_mul(stride)))
}

fn name_at(entry: u64, column: u64, memory: &mut Reader<'_>) -> Option<String> {
    let name = memory.word(entry, column).filter(|&name| name != 0)?;
    memory.c_string(name, LONGEST_NAME)
}
