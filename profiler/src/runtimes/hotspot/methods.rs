//! Names a `Method`, and finds its lines.

use std::sync::Arc;

use profiler_common::runtimes::hotspot::Layout;
use profiler_common::runtimes::steps::Site;

use super::stream;
use super::tables::Tables;
use crate::runtimes::{Call, LONGEST_NAME, Reader, ScriptFunction};

const HAS_LINE_TABLE: u8 = 1;

pub struct Methods {
    layout: Layout,
    wants_lines: bool,
    symbol_length: u64,
    symbol_body: u64,
    const_flags: u64,
    const_code_size: u64,
    /// The bytecode follows a `ConstMethod`, and the table of lines follows the bytecode.
    const_bytes: u64,
    source_file: SourceFile,
}

/// Where the index of the source file's name is.
enum SourceFile {
    InPool(u64),
    InClass(u64),
    Unknown,
}

impl Methods {
    pub fn new(tables: &Tables, layout: Layout, wants_lines: bool) -> Option<Self> {
        let in_pool = tables.field("ConstantPool::_source_file_name_index").map(SourceFile::InPool);
        let in_class = tables.field("InstanceKlass::_source_file_name_index");
        Some(Self {
            layout,
            wants_lines,
            symbol_length: tables.field("Symbol::_length")?,
            symbol_body: tables.field("Symbol::_body")?,
            const_flags: tables.any(&["ConstMethod::_flags", "ConstMethod::_flags._flags"])?,
            const_code_size: tables.field("ConstMethod::_code_size")?,
            const_bytes: tables.size("ConstMethod")?,
            source_file: in_pool
                .or(in_class.map(SourceFile::InClass))
                .unwrap_or(SourceFile::Unknown),
        })
    }

    pub fn interpreted(&self, site: &Site, memory: &mut Reader<'_>) -> Option<Call> {
        let function = self.function(site.subject, memory)?;
        let bytecode = self.constant_part(site.subject, memory)?.wrapping_add(self.const_bytes);
        let index = site.detail.wrapping_sub(bytecode).try_into().ok();
        let line = index.and_then(|index| self.line(site.subject, index, memory)).unwrap_or(0);
        // This sees the very blocks that gave the names.
        let is_same = self.layout.identity_of(site.subject, memory) == site.identity;
        is_same.then_some(Call { function, line })
    }

    pub fn function(&self, method: u64, memory: &mut Reader<'_>) -> Option<Arc<ScriptFunction>> {
        let [class, name] = self.layout.symbols_of(method, memory);
        let (class, name) = (self.text(class, memory)?, self.text(name, memory)?);
        let package = class.rfind('/').map_or("", |end| &class[..=end]);
        let file = self.source_file(method, memory).map(|file| format!("{package}{file}"));
        let name = format!("{}.{name}", shown_class(&class));
        Some(Arc::new(ScriptFunction { name, file: file.unwrap_or_default(), is_stub: false }))
    }

    /// Returns `None` unless lines are wanted.
    pub fn line(&self, method: u64, index: u32, memory: &mut Reader<'_>) -> Option<u32> {
        self.wants_lines.then_some(())?;
        let constant = self.constant_part(method, memory)?;
        let code_bytes: u16 = memory.get(constant, self.const_code_size)?;
        let flags: u8 = memory.get(constant, self.const_flags)?;
        (flags & HAS_LINE_TABLE != 0 && index < code_bytes.into()).then_some(())?;
        let table = constant.wrapping_add(self.const_bytes).wrapping_add(code_bytes.into());
        stream::line(memory.stream(table), self.layout.major, index)
    }

    fn constant_part(&self, method: u64, memory: &mut Reader<'_>) -> Option<u64> {
        memory.word(method, self.layout.method_const.into())
    }

    fn source_file(&self, method: u64, memory: &mut Reader<'_>) -> Option<String> {
        let constant = self.constant_part(method, memory)?;
        let pool = memory.word(constant, self.layout.const_pool.into())?;
        let index: u16 = match self.source_file {
            SourceFile::InPool(offset) => memory.get(pool, offset)?,
            SourceFile::InClass(offset) => {
                let class = memory.word(pool, self.layout.pool_holder.into())?;
                memory.get(class, offset)?
            }
            SourceFile::Unknown => 0,
        };
        let entry = u64::from(self.layout.pool_bytes) + 8 * u64::from(index);
        let symbol = memory.word(pool, entry).filter(|_| index != 0)?;
        // A class that the JVM generated states a file such as `LambdaForm$MH`.
        self.text(symbol & !1, memory).filter(|file| file.contains('.'))
    }

    fn text(&self, symbol: u64, memory: &mut Reader<'_>) -> Option<String> {
        let length = memory.get::<u16>(symbol, self.symbol_length).filter(|&it| it > 0)?;
        let body = symbol.wrapping_add(self.symbol_body);
        let bytes = memory.bytes(body, LONGEST_NAME.min(length.into()))?;
        // Java writes a character beyond 16 bits as two, each in three bytes.
        let text = cesu8::from_java_cesu8(&bytes);
        Some(text.unwrap_or_else(|_| String::from_utf8_lossy(&bytes)).into_owned())
    }
}

/// Drops the address and the serial number of a generated class, which differ from run to run.
fn shown_class(name: &str) -> String {
    const LAMBDA: &str = "$$Lambda";
    let end = name.find(LAMBDA).map(|start| start + LAMBDA.len()).or_else(|| name.rfind("+0x"));
    name[..end.unwrap_or(name.len())].replace('/', ".")
}
