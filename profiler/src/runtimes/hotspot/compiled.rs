//! Finds the methods at an address in compiled code, from the `nmethod`'s debug information.

use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use profiler_common::runtimes::hotspot::Layout;
use profiler_common::runtimes::steps::Site;

use super::methods::Methods;
use super::stream;
use super::tables::Tables;
use crate::arch::path::likely_path;
use crate::runtimes::{Call, Reader, ScriptFunction};

const REMEMBERED_METHODS: NonZero<usize> = NonZero::new(4096).unwrap();
/// The compilers inline at most 15 deep, and up to 100 through method handles.
const MOST_SCOPES: usize = 128;

pub struct CompiledCode {
    layout: Layout,
    block_is_used: u64,
    method: u64,
    places: Places,
    /// A `PcDesc` ties an offset in the code to its innermost scope.
    descriptor_bytes: u64,
    descriptor_offset: u64,
    descriptor_scope: u64,
    /// By compile id and `Method`. No method is unloaded while code that has it inlined is alive.
    names: LruCache<(u64, u64), Arc<ScriptFunction>>,
}

/// The fields that locate an `nmethod`'s debug information.
struct Places {
    /// The pointer that the next three count from, if that is not the blob itself.
    immutable_data: Option<u64>,
    descriptors: u64,
    descriptors_end: u64,
    scopes: Place,
    metadata: Place,
}

enum Place {
    Pointer(u64),
    Offset(u64),
    PointerAndOffset(u64, u64),
}

impl Place {
    fn address(&self, blob: u64, memory: &mut Reader<'_>) -> Option<u64> {
        let (base, offset) = match *self {
            Self::Pointer(field) => return memory.word(blob, field),
            Self::Offset(field) => (blob, field),
            Self::PointerAndOffset(pointer, field) => (memory.word(blob, pointer)?, field),
        };
        Some(base.wrapping_add(memory.get::<u32>(blob, offset)?.into()))
    }
}

impl Places {
    fn new(tables: &Tables) -> Option<Self> {
        let field = |name| tables.field(name);
        let descriptors = field("nmethod::_scopes_pcs_offset")?;
        let scopes_offset = field("nmethod::_scopes_data_offset");
        Some(match field("nmethod::_immutable_data") {
            Some(data) => Self {
                immutable_data: Some(data),
                descriptors,
                descriptors_end: scopes_offset?,
                scopes: Place::PointerAndOffset(data, scopes_offset?),
                metadata: Place::PointerAndOffset(
                    field("CodeBlob::_mutable_data")?,
                    field("CodeBlob::_relocation_size")?,
                ),
            },
            None => Self {
                immutable_data: None,
                descriptors,
                descriptors_end: field("nmethod::_dependencies_offset")?,
                scopes: (scopes_offset.map(Place::Offset))
                    .or(field("CompiledMethod::_scopes_data_begin").map(Place::Pointer))?,
                metadata: Place::Offset(field("nmethod::_metadata_offset")?),
            },
        })
    }

    fn in_data(&self, field: u64) -> Place {
        self.immutable_data
            .map_or(Place::Offset(field), |data| Place::PointerAndOffset(data, field))
    }
}

impl CompiledCode {
    pub fn new(tables: &Tables, layout: Layout) -> Option<Self> {
        Some(Self {
            layout,
            block_is_used: tables.field("HeapBlock::Header::_used")?,
            method: tables.any(&["nmethod::_method", "CompiledMethod::_method"])?,
            places: Places::new(tables)?,
            descriptor_bytes: tables.size("PcDesc")?,
            descriptor_offset: tables.field("PcDesc::_pc_offset")?,
            descriptor_scope: tables.field("PcDesc::_scope_decode_offset")?,
            names: LruCache::new(REMEMBERED_METHODS),
        })
    }

    pub fn calls(
        &mut self,
        site: &Site,
        methods: &Methods,
        memory: &mut Reader<'_>,
    ) -> Option<Vec<Call>> {
        let outermost = self.method_if_alive(site, memory)?;
        let scopes =
            self.scopes(site, memory).filter(|all| all.last().map(|it| it.0) == Some(outermost));
        let mut found = Vec::new();
        for (method, index) in scopes.unwrap_or(vec![(outermost, None)]).into_iter().rev() {
            let known = self.names.get(&(site.identity, method)).cloned();
            let function = known.or_else(|| methods.function(method, memory))?;
            let line = index.and_then(|index| methods.line(method, index, memory)).unwrap_or(0);
            found.push((method, Call { function, line }));
        }
        // If it is alive now, it was during every read.
        memory.forget();
        self.method_if_alive(site, memory)?;
        for (method, call) in &found {
            self.names.put((site.identity, *method), call.function.clone());
        }
        Some(found.into_iter().map(|(_, call)| call).collect())
    }

    fn method_if_alive(&self, site: &Site, memory: &mut Reader<'_>) -> Option<u64> {
        let block = site.subject.wrapping_sub(self.layout.block_header_bytes.into());
        let id: u32 = memory.get(site.subject, self.layout.nmethod_compile_id.into())?;
        let is_same =
            memory.get::<u8>(block, self.block_is_used)? != 0 && site.identity == u64::from(id);
        memory.word(site.subject, self.method).filter(|&method| is_same && method != 0)
    }

    /// Each `Method` at the site and its bytecode index, innermost first.
    fn scopes(&self, site: &Site, memory: &mut Reader<'_>) -> Option<Vec<(u64, Option<u32>)>> {
        let mut offset = self.innermost_scope(site, memory)?;
        let start = self.places.scopes.address(site.subject, memory)?;
        let metadata = self.places.metadata.address(site.subject, memory)?;
        let mut scopes = Vec::new();
        while offset != 0 {
            (scopes.len() < MOST_SCOPES).then_some(())?;
            let [sender, method, index] = {
                let mut bytes = memory.stream(start.wrapping_add(offset.into()));
                [(); 3].map(|()| stream::number(&mut bytes, self.layout.major))
            };
            let method = memory.word(metadata, 8 * u64::from(method?.checked_sub(1)?))?;
            // The method's entry, before its first bytecode, is stored as 0.
            scopes.push((method, Some(index?.saturating_sub(1))));
            offset = sender?;
        }
        Some(scopes)
    }

    /// A call has a descriptor at its return address. Other code takes the next one that it will reach.
    fn innermost_scope(&self, site: &Site, memory: &mut Reader<'_>) -> Option<u32> {
        let (mut next_pc, mut scope) = self.descriptor_from(site.subject, site.pc, memory)?;
        if next_pc != site.pc {
            let path = Vec::from_iter(likely_path(site.pc, |address| memory.get(address, 0)));
            for step in path {
                if step.start >= next_pc {
                    break;
                }
                if let Some(target) = step.target.filter(|_| step.is_taken) {
                    let Some(next) = self.descriptor_from(site.subject, target, memory) else {
                        break;
                    };
                    (next_pc, scope) = next;
                }
            }
        }
        Some(scope)
    }

    /// The address and the scope of the first descriptor at or after `pc`.
    fn descriptor_from(&self, blob: u64, pc: u64, memory: &mut Reader<'_>) -> Option<(u64, u32)> {
        let places = &self.places;
        let code = self.layout.address_in(blob, memory.word(blob, self.layout.blob_code.into())?);
        let wanted = i32::try_from(pc.checked_sub(code)?).ok()?;
        let start = places.in_data(places.descriptors).address(blob, memory)?;
        let end = places.in_data(places.descriptors_end).address(blob, memory)?;
        let count = end.checked_sub(start)?.checked_div(self.descriptor_bytes)?;
        let descriptor = |index| start + index * self.descriptor_bytes;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            match memory.get::<i32>(descriptor(middle), self.descriptor_offset)? < wanted {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        (low < count).then_some(())?;
        let offset: u32 = memory.get(descriptor(low), self.descriptor_offset)?;
        Some((
            code.wrapping_add(offset.into()),
            memory.get(descriptor(low), self.descriptor_scope)?,
        ))
    }
}
