//! Tells the walk where a JVM's code is, and how its blobs are laid out.

use profiler_common::runtimes::hotspot::{
    CodeHeap, Instance, LARGEST_NMETHOD_HEADER, Layout, MOST_HEAPS,
};

use super::tables::Tables;
use crate::runtimes::Reader;

/// Only Java code starts a second Java thread, so by then the interpreter has been generated.
pub fn has_started(tables: &Tables, memory: &mut Reader<'_>) -> bool {
    let threads = tables.field("Threads::_number_of_threads");
    threads.and_then(|address| memory.get::<i32>(address, 0)) >= Some(2)
}

pub fn describe(tables: &Tables, major: u16, memory: &mut Reader<'_>) -> Option<Instance> {
    let field = |name| tables.field(name);
    let (low, high) =
        (field("VirtualSpace::_low_boundary")?, field("VirtualSpace::_high_boundary")?);
    let (mut heaps, mut code_end, mut segment_bits) = (Vec::new(), 0, 0);
    for heap in code_heaps(tables, memory)? {
        let code = heap.wrapping_add(field("CodeHeap::_memory")?);
        let map = heap.wrapping_add(field("CodeHeap::_segmap")?);
        heaps
            .push(CodeHeap { start: memory.word(code, low)?, segment_map: memory.word(map, low)? });
        code_end = memory.word(code, high)?.max(code_end);
        segment_bits = memory.get(heap, field("CodeHeap::_log2_segment_size")?)?;
    }
    heaps.sort_by_key(|heap| heap.start);
    heaps.resize(MOST_HEAPS, *heaps.last()?);

    let interpreter = memory.word(field("AbstractInterpreter::_code")?, 0)?;
    let start = memory.word(interpreter, field("StubQueue::_stub_buffer")?)?;
    let bytes: u32 = memory.get(interpreter, field("StubQueue::_queue_end")?)?;
    Some(Instance {
        heaps: heaps.try_into().ok()?,
        code_end,
        interpreter: [start, start.wrapping_add(bytes.into())],
        call_stub_return: memory.word(field("StubRoutines::_call_stub_return_address")?, 0)?,
        layout: layout(tables, major, segment_bits)?,
    })
}

fn code_heaps(tables: &Tables, memory: &mut Reader<'_>) -> Option<Vec<u64>> {
    if let Some(only) = tables.field("CodeCache::_heap") {
        return Some(vec![memory.word(only, 0)?]);
    }
    let array = memory.word(tables.field("CodeCache::_heaps")?, 0)?;
    let length = tables.any(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?;
    let length = memory.get::<u32>(array, length).filter(|&it| it as usize <= MOST_HEAPS)?;
    let items = memory.word(array, tables.field("GrowableArray<int>::_data")?)?;
    (0..u64::from(length)).map(|index| memory.word(items, 8 * index)).collect()
}

fn layout(tables: &Tables, major: u16, segment_bits: u16) -> Option<Layout> {
    let any = |names: &[&str]| u16::try_from(tables.any(names)?).ok();
    let field = |name| any(&[name]);
    let size = |name| u16::try_from(tables.size(name)?).ok();
    let handler = any(&[
        "nmethod::_deopt_handler_offset",
        "CompiledMethod::_deopt_handler_begin",
        "nmethod::_deoptimize_offset",
    ])?;
    let method_handle_handler = any(&[
        "nmethod::_deopt_mh_handler_offset",
        "CompiledMethod::_deopt_mh_handler_begin",
        "nmethod::_deoptimize_mh_offset",
    ]);
    Some(Layout {
        major,
        keeps_native_frames: 0,
        segment_bits,
        block_header_bytes: size("HeapBlock")?,
        blob_name: field("CodeBlob::_name")?,
        blob_header_size: field("CodeBlob::_header_size")?,
        blob_frame_size: field("CodeBlob::_frame_size")?,
        blob_frame_complete: field("CodeBlob::_frame_complete_offset")?,
        blob_code: any(&["CodeBlob::_code_begin", "CodeBlob::_code_offset"])?,
        nmethod_bytes: size("nmethod").filter(|&bytes| bytes <= LARGEST_NMETHOD_HEADER)?,
        nmethod_compile_id: field("nmethod::_compile_id")?,
        nmethod_deopt_handlers: [handler, method_handle_handler.unwrap_or(handler)],
        nmethod_original_pc: field("nmethod::_orig_pc_offset")?,
        method_const: field("Method::_constMethod")?,
        const_pool: field("ConstMethod::_constants")?,
        const_name_index: field("ConstMethod::_name_index")?,
        pool_bytes: size("ConstantPool")?,
        pool_holder: field("ConstantPool::_pool_holder")?,
        class_name: field("Klass::_name")?,
    })
}
