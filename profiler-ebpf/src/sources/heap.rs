//! The calls of an allocator. Only those that are chosen get a walk, and a probe on their return.
//!
//! Where one call makes another, as `calloc` may call `malloc`, the inner one is what counts. That
//! way the outer one needs no record unless it was chosen.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::{ProbeContext, RawTracePointContext};
use profiler_common::heap::{BlockKey, Operation, Probe, draw, manner, owner};
use profiler_common::mix;
use profiler_common::reason::Reason;

use crate::arch::UserRegisters;
use crate::cpu::Cpu;
use crate::sys::{self, maps, setting};
use crate::task::Task;
use crate::{capture, filter, heap};

/// About how long it takes to walk a stack, to catch the return and to count the block.
const SAMPLE_COST_NS: u32 = 3000;
/// No allocator uses this much stack.
const DEEPEST_CALL_BYTES: u64 = 64 << 10;
/// A return probe fires once the return address is off the stack.
const RETURN_ADDRESS_BYTES: u64 = 8;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;

sys::deciding_uprobe!(on_heap, |context| {
    let wants_return = Cpu::current().is_some_and(|cpu| hit(&context, &cpu));
    // In a session, 0 asks for the return probe.
    u32::from(!wants_return) & setting!(has_sessions) & 1
});

#[raw_tracepoint(tracepoint = "sched_process_exec")]
pub fn on_heap_exec(_: RawTracePointContext) -> i32 {
    let task = sys::current_task();
    if let Some(cpu) = Cpu::current() {
        maps::remove_pending(task.global_ids().tid());
        heap::end(&cpu, program(task, task.exec_id().wrapping_sub(1)), owner::HAS_EXECED);
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exit")]
pub fn on_heap_exit(_: RawTracePointContext) -> i32 {
    let task = sys::current_task();
    if let Some(cpu) = Cpu::current() {
        maps::remove_pending(task.global_ids().tid());
        if task.is_last_thread() {
            heap::end(&cpu, program(task, task.exec_id()), owner::HAS_EXITED);
        }
    }
    0
}

/// All threads share it, and a child has another.
#[inline(always)]
fn program(task: Task, exec_id: u64) -> u64 {
    BlockKey::program(mix(mix(task.global_ids().pid().into(), task.leader().started_ns()), exec_id))
}

#[inline(never)]
fn current_program() -> u64 {
    let task = sys::current_task();
    program(task, task.exec_id())
}

/// A call that may allocate.
struct Call {
    probe: Probe,
    bytes: u64,
    objects: u64,
    /// The `block`, `size`, `count` and `flags` of its [`Operation`].
    operands: [u64; 4],
}

/// Returns whether the call needs a return probe. Each step is a function of its own, since older
/// kernels give a whole chain of calls 512 bytes of stack.
#[inline(always)]
fn hit(context: &ProbeContext, cpu: &Cpu) -> bool {
    let probe: Probe = bytemuck::cast(sys::cookie_bits(context));
    let can_be_return = setting!(has_sessions) != 0 && probe.manner & manner::RETURN_PROBE != 0;
    cpu.note_probe_cost(probe.cost_ns.into());
    if probe.operation == Operation::Return as u8
        || can_be_return
            && sys::probed_address(context) != UserRegisters::of(sys::current_task()).pc()
    {
        finish(cpu);
        return false;
    }
    let mut call = Call { probe, bytes: 0, objects: 0, operands: [0; 4] };
    read_operands(&mut call);
    let allocates = match probe.operation >= Operation::Map as u8 {
        true => examine_mapping(cpu, &mut call),
        false => examine_block(cpu, &mut call),
    };
    allocates
        && !is_settled_by_outer_call(&call)
        && (call.bytes != 0 || probe.manner & manner::ENCLOSES != 0)
        && begin(context, cpu, &call)
}

#[inline(never)]
fn read_operands(call: &mut Call) {
    let registers = UserRegisters::of(sys::current_task());
    let mut values = [0; Probe::ABSENT + 1];
    for (index, value) in values.iter_mut().enumerate().take(Probe::ABSENT) {
        *value = registers.of_call(index);
    }
    for (index, operand) in call.operands.iter_mut().enumerate() {
        *operand = values[call.probe.register(index)];
    }
}

/// Frees what the call unmaps. Returns whether it also maps memory.
#[inline(never)]
fn examine_mapping(cpu: &Cpu, call: &mut Call) -> bool {
    let is = |call: &Call, operation| call.probe.operation == operation as u8;
    let [block, size, count, flags] = call.operands;
    let end = block.wrapping_add(in_pages(if is(call, Operation::Remap) { count } else { size }));
    // With no protection, a mapping only reserves addresses.
    let is_memory = is(call, Operation::Map) && flags & MAP_ANONYMOUS != 0 && count as u32 != 0;
    (call.bytes, call.objects) = (in_pages(size), 1);
    let unmaps = !is(call, Operation::Map) || flags & MAP_FIXED != 0;
    let was_held = unmaps && heap::unmap(cpu, current_program(), block, end);
    is_memory || is(call, Operation::Remap) && was_held
}

/// Frees the block that the call frees. Returns whether it also allocates one, chosen or not.
#[inline(never)]
fn examine_block(cpu: &Cpu, call: &mut Call) -> bool {
    let (probe, [block, size, count, _]) = (call.probe, call.operands);
    // Once it is free, another thread can be given the same address.
    if probe.operation == Operation::Heap as u8 && block != 0 {
        heap::free(cpu, current_program(), block);
    }
    if probe.register(1) == Probe::ABSENT {
        return false;
    }
    let size = if probe.register(2) == Probe::ABSENT { size } else { size.wrapping_mul(count) };
    (call.bytes, call.objects) = draw(size, setting!(heap_period), sys::random);
    true
}

#[inline(always)]
fn in_pages(bytes: u64) -> u64 {
    let mask = u64::from(setting!(page_bytes)) - 1;
    bytes.wrapping_add(mask) & !mask
}

#[inline(never)]
fn is_settled_by_outer_call(call: &Call) -> bool {
    let task = sys::current_task();
    let (tid, sp) = (task.global_ids().tid(), UserRegisters::of(task).sp());
    let Some(outer) = maps::find_pending(tid) else { return false };
    if outer.sp.wrapping_sub(sp + u64::from(call.probe.pushed_bytes)) < DEEPEST_CALL_BYTES {
        if outer.probe.manner & manner::ENCLOSES != 0
            || call.probe.operation >= Operation::Map as u8
        {
            return true;
        }
        // A walk would end at the return probe's trampoline. The outer call has a stack already,
        // and will return the same address, so it takes this call's draw.
        if outer.probe.manner & manner::RETURN_PROBE != 0 {
            (outer.block.bytes, outer.block.objects) = (call.bytes, call.objects);
            outer.probe.manner |= call.probe.manner;
            return true;
        }
    }
    maps::remove_pending(tid);
    false
}

/// The kernel replaces the return address only after this, so the walk sees the real one.
#[inline(never)]
fn begin(context: &ProbeContext, cpu: &Cpu, call: &Call) -> bool {
    let task = sys::current_task();
    let Some(ids) = filter::admit(task, task.global_ids()).filter(|_| cpu.is_watched()) else {
        return false;
    };
    let lose = |reason| {
        cpu.admit((call.bytes != 0).into());
        cpu.lose(reason, (call.bytes != 0).into(), call.bytes);
        false
    };
    let Some(mut guard) = cpu.enter() else { return lose(Reason::Nested) };
    if call.bytes != 0 {
        cpu.note_probe_cost(SAMPLE_COST_NS);
        guard.scratch.pending.block.stack = capture::stack_id(context, &mut guard, task, ids);
    }
    let pending = &mut guard.scratch.pending;
    pending.sp = UserRegisters::of(task).sp() + u64::from(call.probe.pushed_bytes);
    pending.probe = call.probe;
    let block = &mut pending.block;
    (block.address, block.bytes, block.objects) = (call.operands[0], call.bytes, call.objects);
    (block.pid, block.tid) = (ids.pid(), ids.tid());
    (block.process_name, block.thread_name) = (task.leader().name(), task.name());
    block.cgroup = if setting!(labels_cgroups) != 0 { task.cgroup().id() } else { 0 };
    if !maps::insert_pending(task.global_ids().tid(), pending) {
        return lose(Reason::CallsFull);
    }
    call.probe.manner & manner::RETURN_PROBE != 0
}

#[inline(never)]
fn finish(cpu: &Cpu) {
    let task = sys::current_task();
    let (tid, registers) = (task.global_ids().tid(), UserRegisters::of(task));
    let Some(pending) = maps::find_pending(tid) else { return };
    let (sp, result) = (registers.sp(), registers.of_call(Probe::RESULT));
    if sp.wrapping_sub(pending.sp) > RETURN_ADDRESS_BYTES {
        return;
    }
    let (operation, mut address) = (pending.probe.operation, result);
    if operation == Operation::Store as u8
        && (result as u32 != 0 || !sys::read_user_into(&mut address, pending.block.address))
    {
        address = 0;
    }
    if pending.block.bytes != 0 && address != 0 && address != u64::MAX {
        pending.block.address = address;
        let (program, is_mapping) = (current_program(), operation >= Operation::Map as u8);
        // Whatever was there has been freed, in some way that has no probe.
        if is_mapping {
            heap::unmap(cpu, program, address, address.wrapping_add(pending.block.bytes));
        } else {
            heap::free(cpu, program, address);
        }
        heap::hold(cpu, program, &pending.block, is_mapping);
    }
    maps::remove_pending(tid);
}
