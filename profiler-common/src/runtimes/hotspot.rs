//! HotSpot's frames. The offsets come from the tables that it exports for its debuggers.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::steps::{Steps, Target, stop};
use super::{Fields, Heap, Workspace, follow};
use crate::arch::hotspot as frames;
use crate::arch::{Cursor, stack_word};
use crate::frame::Frame;
use crate::mix;
use crate::reason::Reason;
use crate::stack::Stack;
use crate::walk::Progress;

/// The kinds of site.
pub mod kind {
    /// The subject is a `Method`, and the detail its bytecode pointer if lines are wanted.
    pub const INTERPRETED: u64 = 1;
    /// The subject is an `nmethod`, and the identity its compile id.
    pub const COMPILED: u64 = 2;
    /// The subject is another `CodeBlob`, and the identity the address of its name.
    pub const STUB: u64 = 3;
}

pub const MOST_HEAPS: usize = 3;
pub const LARGEST_NMETHOD_HEADER: u16 = 504;
/// From this version, a blob has offsets where it had addresses. So did those before 9.
const FIRST_WITH_OFFSETS: u16 = 23;
/// A segment map's mark for memory that holds no code.
const FREE_SEGMENT: u8 = 0xff;
/// The record of a mounted virtual thread is smaller than this, with the arguments under it.
const LARGEST_CONTINUATION_ENTRY: u64 = 512;

/// HotSpot in one process. These are the words of its [`super::Description`].
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Instance {
    /// The parts of the code cache, in order. Those that do not exist repeat the last.
    pub heaps: [CodeHeap; MOST_HEAPS],
    /// The end of the code cache, or 0 while the JVM is starting.
    pub code_end: u64,
    pub interpreter: [u64; 2],
    /// Where Java code returns to when native code called it.
    pub call_stub_return: u64,
    pub layout: Layout,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct CodeHeap {
    pub start: u64,
    /// It has a byte for each segment: how many to go back toward the start of its block.
    pub segment_map: u64,
}

/// Offsets and sizes, in bytes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Layout {
    pub major: u16,
    /// Nonzero if the process has a perf map, which is to name its code as it always has.
    pub keeps_native_frames: u16,
    pub segment_bits: u16,
    pub block_header_bytes: u16,
    pub blob_name: u16,
    pub blob_header_size: u16,
    pub blob_frame_size: u16,
    pub blob_frame_complete: u16,
    pub blob_code: u16,
    pub nmethod_bytes: u16,
    pub nmethod_compile_id: u16,
    pub nmethod_deopt_handlers: [u16; 2],
    pub nmethod_original_pc: u16,
    pub method_const: u16,
    pub const_pool: u16,
    pub const_name_index: u16,
    pub pool_bytes: u16,
    pub pool_holder: u16,
    pub class_name: u16,
}

impl Layout {
    /// The address that a blob's field gives, in either of its two forms.
    #[inline(always)]
    pub fn address_in(&self, blob: u64, field: u64) -> u64 {
        let is_offset = self.major == 8 || self.major >= FIRST_WITH_OFFSETS;
        if is_offset { blob.wrapping_add(field as i32 as u64) } else { field }
    }

    /// The same for one of the two fields that became 16 bits wide.
    #[inline(always)]
    fn narrowed(&self, field: u64) -> u64 {
        if self.major >= FIRST_WITH_OFFSETS { field as i16 as u64 } else { field as i32 as u64 }
    }

    /// The `Symbol`s that name a method's class, and the method.
    #[inline(always)]
    pub fn symbols_of(&self, method: u64, heap: &mut impl Heap) -> [u64; 2] {
        let constant = follow(heap, method, self.method_const);
        let pool = follow(heap, constant, self.const_pool);
        let index = u64::from(follow(heap, constant, self.const_name_index) as u16);
        let holder = follow(heap, pool, self.pool_holder);
        // In 8, the low bit of an entry is a flag.
        let name = follow(heap, pool.wrapping_add(8 * index), self.pool_bytes) & !1;
        [follow(heap, holder, self.class_name), name]
    }

    /// A number that changes when another method takes this one's address, or 0 if it is no method.
    /// The first word of a symbol has its length, a random hash, and a count of its users.
    #[inline(never)]
    pub fn identity_of(&self, method: u64, heap: &mut impl Heap) -> u64 {
        let [class, name] = self.symbols_of(method, heap);
        let count: u64 = if self.major <= 11 { 0xffff_0000 } else { 0xffff };
        let [class_word, name_word] = [follow(heap, class, 0), follow(heap, name, 0)];
        if class_word == 0 || name_word == 0 {
            return 0;
        }
        [name, class_word & !count, name_word & !count].into_iter().fold(class, mix)
    }
}

impl Instance {
    #[inline(always)]
    fn of(words: &[u64; 15]) -> &Self {
        bytemuck::cast_ref(words)
    }

    #[inline(always)]
    fn code(&self) -> Range<u64> {
        self.heaps[0].start..self.code_end
    }
}

/// How far the search for the blob at an address has got.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Search {
    /// The address that is being searched for, or that `blob` holds.
    pc: u64,
    /// A segment at or after the blob's first, and its entry in the map.
    segment: u64,
    entry: u64,
    /// 0 until it is found.
    blob: u64,
    /// Nonzero if the last frame was a Java method's.
    came_from_java: u64,
    /// How far above its stack pointer the frame of a virtual thread's carrier has been looked for.
    scanned_bytes: u64,
    /// The last interpreted method and its identity. Neither can change during a sample.
    method: [u64; 2],
    fields: Fields<64>,
}

/// The method that an interpreted frame runs.
pub struct Interpreted {
    /// 0 while the frame is being built or taken down.
    pub method: u64,
    pub bytecode_pointer: u64,
}

/// What a piece of code that is no method does with the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stub {
    /// It goes between interpreted and compiled code.
    Adapter,
    /// It keeps a frame pointer, if it has a frame at all.
    Routine,
    /// It may push a few registers and have no frame.
    Bare,
}

pub struct HotSpot;

impl Steps for HotSpot {
    #[inline(always)]
    fn start(workspace: &mut Workspace) {
        let search = &mut workspace.hotspot;
        (search.pc, search.came_from_java, search.scanned_bytes, search.method) = (0, 0, 0, [0; 2]);
    }

    #[inline(always)]
    fn step(
        workspace: &mut Workspace,
        cursor: &mut Cursor,
        stack: &mut Stack,
        target: &mut impl Target,
    ) -> Option<Progress> {
        let instance = Instance::of(&workspace.description.words);
        if !instance.code().contains(&cursor.pc) {
            workspace.hotspot.came_from_java = 0;
            // Until the JVM has started, only user space can tell whether it has.
            let is_early = instance.code_end == 0;
            return (is_early && target.frame_at(cursor.pc).code().is_anonymous())
                .then_some(Progress::Miss);
        }
        let [start, end] = instance.interpreter;
        let is_interpreted = (start..end).contains(&cursor.pc);
        let search = &workspace.hotspot;
        if !is_interpreted && (search.pc != cursor.pc || search.blob == 0) {
            let is_hopeful = find_blob(workspace, cursor.pc, target);
            return Some(if is_hopeful {
                Progress::More
            } else {
                stop(stack, Reason::CorruptStack)
            });
        }
        workspace.activation.load(cursor, target);
        workspace.site.kind = 0;
        let flaw = if is_interpreted {
            interpreted(workspace, cursor, target)
        } else if is_method(workspace) {
            compiled(workspace, target)
        } else if is_end_of_virtual_thread(workspace, target) {
            stack.truncate_scripts(Reason::FramesInHeap);
            if !find_carrier(workspace, target) {
                let is_hopeful = workspace.hotspot.scanned_bytes < LARGEST_CONTINUATION_ENTRY;
                return Some(if is_hopeful { Progress::More } else { Progress::Done });
            }
            None
        } else {
            stub(workspace, cursor, target)
        };
        Some(match flaw.or_else(|| leave(workspace, cursor, stack, target)) {
            Some(reason) => stop(stack, reason),
            None => Progress::More,
        })
    }
}

/// Takes one hop through the segment map. Returns false if no blob holds `pc`.
#[inline(never)]
fn find_blob(workspace: &mut Workspace, pc: u64, heap: &mut impl Heap) -> bool {
    let (instance, search) = (Instance::of(&workspace.description.words), &mut workspace.hotspot);
    let (layout, bits) = (&instance.layout, instance.layout.segment_bits % 16);
    if search.pc != pc {
        let [first, second, third] = &instance.heaps;
        let part = if pc >= second.start { second } else { first };
        let part = if pc >= third.start { third } else { part };
        let index = pc.wrapping_sub(part.start) >> bits;
        (search.pc, search.blob) = (pc, 0);
        search.segment = part.start.wrapping_add(index << bits);
        search.entry = part.segment_map.wrapping_add(index);
    }
    let mut hop = [FREE_SEGMENT];
    if !heap.read(search.entry, &mut hop) || hop[0] == FREE_SEGMENT {
        return false;
    }
    search.entry = search.entry.wrapping_sub(hop[0].into());
    search.segment = search.segment.wrapping_sub(u64::from(hop[0]) << bits);
    if hop[0] != 0 {
        return true;
    }
    search.blob = search.segment.wrapping_add(layout.block_header_bytes.into());
    search.fields.read(heap, search.blob, layout.nmethod_bytes.into()).is_ok()
}

#[inline(always)]
fn is_method(workspace: &Workspace) -> bool {
    let layout = &Instance::of(&workspace.description.words).layout;
    workspace.hotspot.fields.at(layout.blob_header_size) as u16 == layout.nmethod_bytes
}

#[inline(always)]
fn frame_bytes(layout: &Layout, search: &Search) -> u64 {
    (search.fields.at(layout.blob_frame_size) as i32).max(0) as u64 * 8
}

#[inline(never)]
fn interpreted(
    workspace: &mut Workspace,
    cursor: &Cursor,
    target: &mut impl Target,
) -> Option<Reason> {
    let Workspace { description, activation, hotspot: search, site, wants_lines, .. } = workspace;
    let instance = Instance::of(&description.words);
    let layout = &instance.layout;
    let found = frames::interpreted(activation, cursor, target, instance.code(), layout.major);
    search.came_from_java = 1;
    if found.method == 0 {
        return None;
    }
    if search.method[0] != found.method {
        search.method = [found.method, layout.identity_of(found.method, target)];
    }
    site.set(kind::INTERPRETED, found.method, search.method[1]);
    site.detail = if *wants_lines != 0 { found.bytecode_pointer } else { 0 };
    (site.identity == 0).then_some(Reason::CorruptScriptFrames)
}

#[inline(never)]
fn compiled(workspace: &mut Workspace, target: &mut impl Target) -> Option<Reason> {
    let Workspace { description, activation, hotspot: search, site, .. } = workspace;
    let instance = Instance::of(&description.words);
    let (layout, blob, fields) = (&instance.layout, search.blob, &search.fields);
    site.set(kind::COMPILED, blob, (fields.at(layout.nmethod_compile_id) as u32).into());
    site.pc = activation.pc;
    // A frame that is to be deoptimised returns to a handler, and keeps its true pc in a slot.
    let [handler, other] = layout.nmethod_deopt_handlers;
    if site.pc == layout.address_in(blob, fields.at(handler))
        || site.pc == layout.address_in(blob, fields.at(other))
    {
        let slot = activation.sp.wrapping_add(fields.at(layout.nmethod_original_pc) as i32 as u64);
        site.pc = stack_word(target, slot);
    }
    let code = layout.address_in(blob, fields.at(layout.blob_code));
    let body = code.wrapping_add(layout.narrowed(fields.at(layout.blob_frame_complete)));
    let (bytes, is_in_prologue) = (frame_bytes(layout, search), activation.pc < body);
    if !frames::compiled(activation, target, &instance.code(), bytes, is_in_prologue) {
        site.pc = 0;
    }
    search.came_from_java = 1;
    None
}

/// The first four bytes of a stub's name say what sort it is.
#[inline(always)]
fn name_starts(workspace: &Workspace, heap: &mut impl Heap) -> [u8; 4] {
    let layout = &Instance::of(&workspace.description.words).layout;
    (follow(heap, workspace.hotspot.fields.at(layout.blob_name), 0) as u32).to_le_bytes()
}

#[inline(never)]
fn stub(workspace: &mut Workspace, cursor: &Cursor, target: &mut impl Target) -> Option<Reason> {
    let name =
        if workspace.activation.is_interrupted() { name_starts(workspace, target) } else { [0; 4] };
    let Workspace { description, activation, hotspot: search, site, .. } = workspace;
    let instance = Instance::of(&description.words);
    let bytes = frame_bytes(&instance.layout, search);
    site.set(kind::STUB, search.blob, search.fields.at(instance.layout.blob_name));
    search.came_from_java = 0;
    let end = activation.sp.wrapping_add(bytes);
    // It may state no size, or not have grown to that yet.
    if bytes == 0 || activation.is_interrupted() && (activation.sp..end).contains(&activation.fp) {
        activation.ends_at_frame_pointer();
    } else {
        activation.ends_at(end);
    }
    if activation.is_interrupted() {
        let name_is_c1s =
            [*b"slow", *b"C1 R"].map(u32::from_le_bytes).contains(&u32::from_le_bytes(name));
        let sort = match u32::from_le_bytes(name) {
            name if name == u32::from_le_bytes(*b"I2C/") => Stub::Adapter,
            name if name == u32::from_le_bytes(*b"Stub") || bytes != 0 => Stub::Routine,
            _ => Stub::Bare,
        };
        frames::interrupted_stub(activation, cursor, target, &instance.code(), sort);
        if name_is_c1s {
            frames::skip_pushed_arguments(activation, target);
        }
    }
    None
}

/// When a virtual thread resumes, only its innermost frames may come back from the heap. The last
/// of them returns to a routine that fetches more.
#[inline(never)]
fn is_end_of_virtual_thread(workspace: &Workspace, heap: &mut impl Heap) -> bool {
    let instance = Instance::of(&workspace.description.words);
    workspace.hotspot.came_from_java != 0
        && workspace.activation.pc != instance.call_stub_return
        && u32::from_le_bytes(name_starts(workspace, heap)) == u32::from_le_bytes(*b"Stub")
}

/// Looks at one more word for the return address that ends the record of the mounted thread.
#[inline(never)]
fn find_carrier(workspace: &mut Workspace, target: &mut impl Target) -> bool {
    let (search, activation) = (&mut workspace.hotspot, &mut workspace.activation);
    let slot = activation.sp.wrapping_add(search.scanned_bytes);
    search.scanned_bytes += 8;
    let is_found =
        Instance::of(&workspace.description.words).code().contains(&stack_word(target, slot));
    if is_found {
        search.scanned_bytes = 0;
        activation.ends_at(slot.wrapping_add(8));
    }
    is_found
}

/// Adds the site, if there is one, and moves to the caller.
#[inline(never)]
fn leave(
    workspace: &mut Workspace,
    cursor: &mut Cursor,
    stack: &mut Stack,
    target: &mut impl Target,
) -> Option<Reason> {
    let Workspace { description, activation, hotspot: search, site, .. } = workspace;
    let instance = Instance::of(&description.words);
    let has_room = if site.kind == 0 {
        true
    } else if instance.layout.keeps_native_frames == 0 {
        site.push(stack, target)
    } else {
        let frame = target.frame_at(cursor.pc);
        frame == Frame::NONE || stack.push(frame)
    };
    if !has_room {
        return Some(Reason::TooDeep);
    }
    if let Some(reason) = activation.leave(cursor, target) {
        return Some(reason);
    }
    // Only generated code calls a Java method.
    let is_astray = search.came_from_java != 0 && !instance.code().contains(&cursor.pc);
    is_astray.then_some(Reason::CorruptStack)
}
