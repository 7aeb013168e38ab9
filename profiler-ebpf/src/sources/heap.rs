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

/// A call that may allocate.
struct Call {
    probe: Probe,
    bytes: u64,
    objects: u64,
    /// For [`Operation::Store`].
    destination: u64,
}

/// Returns whether the call needs a return probe.
#[inline(always)]
fn hit(context: &ProbeContext, cpu: &Cpu) -> bool {
    let probe: Probe = bytemuck::cast(sys::cookie_bits(context));
    let mut call = Call { probe, bytes: 0, objects: 0, destination: 0 };
    examine(context, cpu, &mut call) && begin(context, cpu, &call)
}

/// Does all that needs no walk. Returns whether the call is to be kept until it returns.
#[inline(never)]
fn examine(context: &ProbeContext, cpu: &Cpu, call: &mut Call) -> bool {
    let (task, probe) = (sys::current_task(), call.probe);
    let (registers, program) = (UserRegisters::of(task), program(task, task.exec_id()));
    let is = |operation| probe.operation == operation as u8;
    let can_be_return = setting!(has_sessions) != 0 && probe.manner & manner::RETURN_PROBE != 0;
    cpu.note_probe_cost(probe.cost_ns.into());
    if is(Operation::Return) || can_be_return && sys::probed_address(context) != registers.pc() {
        let (tid, result) = (task.global_ids().tid(), registers.of_call(Probe::RESULT));
        finish(cpu, program, tid, registers.sp(), result);
        return false;
    }
    let [block, size, count, flags] = operands(registers, probe);
    let is_mapping = probe.operation >= Operation::Map as u8;
    if is_mapping {
        let length = if is(Operation::Remap) { count } else { size };
        let end = block.wrapping_add(in_pages(length));
        let unmaps = !is(Operation::Map) || flags & MAP_FIXED != 0;
        let was_held = unmaps && heap::unmap(cpu, program, block, end);
        // With no protection, a mapping only reserves addresses.
        let is_memory = is(Operation::Map) && flags & MAP_ANONYMOUS != 0 && count as u32 != 0;
        if !(is_memory || is(Operation::Remap) && was_held) {
            return false;
        }
        (call.bytes, call.objects) = (in_pages(size), 1);
    } else {
        // Once it is free, another thread can be given the same address.
        if is(Operation::Heap) && block != 0 {
            heap::free(cpu, program, block);
        }
        if probe.register(1) == Probe::ABSENT {
            return false;
        }
        let size = if probe.register(2) == Probe::ABSENT { size } else { size.wrapping_mul(count) };
        (call.bytes, call.objects) = draw(size, setting!(heap_period), sys::random);
        call.destination = block;
    }
    !is_settled_by_outer_call(task.global_ids().tid(), registers.sp(), call)
        && (call.bytes != 0 || probe.manner & manner::ENCLOSES != 0)
}

#[inline(always)]
fn operands(registers: UserRegisters, probe: Probe) -> [u64; 4] {
    let mut values = [0; Probe::ABSENT + 1];
    for (index, value) in values.iter_mut().enumerate().take(Probe::ABSENT) {
        *value = registers.of_call(index);
    }
    core::array::from_fn(|operand| values[probe.register(operand)])
}

#[inline(always)]
fn in_pages(bytes: u64) -> u64 {
    let mask = u64::from(setting!(page_bytes)) - 1;
    bytes.wrapping_add(mask) & !mask
}

#[inline(always)]
fn is_settled_by_outer_call(tid: u32, sp: u64, call: &Call) -> bool {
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
#[inline(always)]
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
    (block.address, block.bytes, block.objects) = (call.destination, call.bytes, call.objects);
    (block.pid, block.tid) = (ids.pid(), ids.tid());
    (block.process_name, block.thread_name) = (task.leader().name(), task.name());
    block.cgroup = if setting!(labels_cgroups) != 0 { task.cgroup().id() } else { 0 };
    if !maps::insert_pending(task.global_ids().tid(), pending) {
        return lose(Reason::CallsFull);
    }
    call.probe.manner & manner::RETURN_PROBE != 0
}

#[inline(never)]
fn finish(cpu: &Cpu, program: u64, tid: u32, sp: u64, result: u64) {
    let Some(pending) = maps::find_pending(tid) else { return };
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
        let is_mapping = operation >= Operation::Map as u8;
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
