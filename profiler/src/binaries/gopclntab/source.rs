//! Reads the source positions and inlined calls that Go records for its own tracebacks.

use super::{GoFunction, GoTable, pc_values, string_at, u32_at};

const FILES_FIELD: usize = 20;
const LINES_FIELD: usize = 24;
const TABLE_COUNT_FIELD: usize = 28;
const UNIT_FIELD: usize = 32;
/// This one of a function's pc-value tables gives the index of the innermost inlined call.
const CALL_INDEX_TABLE: usize = 2;
/// This one of a function's data offsets leads to the array of its inlined calls.
const CALLS_DATA: usize = 3;

const DEEPEST_INLINING: usize = 128;
const LONGEST_TABLE: usize = 1 << 20;

pub struct GoFrame<'a> {
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub line: u32,
}

impl<'a> GoTable<'a> {
    /// Returns the function, then those inlined into it at `address`, outermost first.
    pub fn frames_at(&self, function: &GoFunction<'a>, address: u64) -> Vec<GoFrame<'a>> {
        let function_alone = || vec![GoFrame { name: function.name, file: &[], line: 0 }];
        self.walk_calls(function, address).unwrap_or_else(function_alone)
    }

    fn walk_calls(&self, function: &GoFunction<'a>, mut address: u64) -> Option<Vec<GoFrame<'a>>> {
        let mut frames = Vec::new();
        while let Some(index) = self.call_index(function, address) {
            let call = self.calls(function)?.get(index * self.layout.call_bytes..)?;
            let name = u32_at(call, self.layout.call_name_field)? as usize;
            // A name that starts in the middle of another shows that these are not the calls.
            if frames.len() == DEEPEST_INLINING || name > 0 && *self.names.get(name - 1)? != 0 {
                return None;
            }
            frames.push(self.frame(function, string_at(self.names, name)?, address));
            let call_site = u32_at(call, self.layout.call_name_field + 4)?;
            address = function.addresses.start.checked_add(call_site.into())?;
            function.addresses.contains(&address).then_some(())?;
        }
        frames.push(self.frame(function, function.name, address));
        frames.reverse();
        Some(frames)
    }

    fn frame(&self, function: &GoFunction<'a>, name: &'a [u8], address: u64) -> GoFrame<'a> {
        let file = self.value(function, FILES_FIELD, address).and_then(|index| {
            let unit = u32_at(function.record, UNIT_FIELD)? as usize;
            string_at(self.files, u32_at(self.unit_files, 4 * (unit + index))? as usize)
        });
        let line = self.value(function, LINES_FIELD, address).unwrap_or(0) as u32;
        GoFrame { name, file: file.unwrap_or_default(), line }
    }

    fn call_index(&self, function: &GoFunction<'a>, address: u64) -> Option<usize> {
        let tables = u32_at(function.record, TABLE_COUNT_FIELD)? as usize;
        let field = self.layout.record_bytes + 4 * CALL_INDEX_TABLE;
        self.value(function, field, address).filter(|_| CALL_INDEX_TABLE < tables)
    }

    fn calls(&self, function: &GoFunction<'a>) -> Option<&'a [u8]> {
        let tables = u32_at(function.record, TABLE_COUNT_FIELD)? as usize;
        let data_count = usize::from(*function.record.get(self.layout.record_bytes - 1)?);
        let field = self.layout.record_bytes + 4 * (tables + CALLS_DATA);
        let offset = u32_at(function.record, field).filter(|_| CALLS_DATA < data_count)?;
        self.function_data.get(offset as usize..)
    }

    /// Returns the value at `address` in the table that `field` points to, unless it is negative.
    fn value(&self, function: &GoFunction<'a>, field: usize, address: u64) -> Option<usize> {
        let offset = u32_at(function.record, field).filter(|&offset| offset != 0)?;
        let table = self.pc_values.get(offset as usize..)?;
        let mut stretches = pc_values(table, function.addresses.clone()).take(LONGEST_TABLE);
        stretches.find(|(addresses, _)| address < addresses.end)?.1.try_into().ok()
    }
}
