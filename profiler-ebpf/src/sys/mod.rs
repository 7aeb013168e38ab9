//! Safe wrappers for helpers and maps. The verifier checks each access again at load.

#![allow(unsafe_code, reason = "every helper call and map access goes through here")]

pub mod maps;
mod pointer;

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated as helpers;
use aya_ebpf::programs::{PerfEventContext, ProbeContext};
use profiler_common::call::Cookie;
use profiler_common::frame::Frame;
use profiler_common::settings::Settings;
use profiler_common::stack::{MAX_FRAMES, MAX_KERNEL_FRAMES, Miss};

pub use pointer::Pointer;

use crate::arch::TickRegisters;
use crate::task::Task;

/// A program's context, as helpers take it.
pub type Context = *mut c_void;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[unsafe(no_mangle)]
pub static SETTINGS: MaybeUninit<Settings> = MaybeUninit::zeroed();

/// Reads one field of [`Settings`]. The verifier knows its value, and the compiler must not.
macro_rules! setting {
    ($($field:ident).+) => {
        $crate::sys::read_opaque(&$crate::sys::settings().$($field).+)
    };
}
pub(crate) use setting;

#[inline(always)]
pub fn settings() -> &'static Settings {
    // SAFETY: all zeroes, and whatever the loader writes over them, are valid settings.
    unsafe { SETTINGS.assume_init_ref() }
}

/// Hides what the compiler knows of a value, so that the code around it stays as the verifier needs.
#[inline(always)]
pub fn read_opaque<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(value) }
}

/// Declares a program that the kernel runs on every task.
macro_rules! task_iterator {
    ($name:ident, $body:expr) => {
        #[allow(unsafe_code, reason = "aya has no macro for iterators")]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "iter/task")]
        extern "C" fn $name(context: &$crate::sys::TaskIterator) -> i32 {
            let body: fn(&$crate::sys::TaskIterator, $crate::task::Task) = $body;
            if context.task != 0 {
                body(context, $crate::task::Task::at(context.task));
            }
            0
        }
    };
}
pub(crate) use task_iterator;

/// Declares a uprobe's program whose result the kernel gets. aya's macro always returns 0.
macro_rules! deciding_uprobe {
    ($name:ident, $body:expr) => {
        #[allow(unsafe_code, reason = "aya's macro drops the result")]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = "uprobe")]
        extern "C" fn $name(context: *mut core::ffi::c_void) -> u32 {
            let body: fn(aya_ebpf::programs::ProbeContext) -> u32 = $body;
            body(aya_ebpf::programs::ProbeContext::new(context))
        }
    };
}
pub(crate) use deciding_uprobe;

/// `struct bpf_iter__task`. The first field of its `meta` is the output file.
#[repr(C)]
pub struct TaskIterator {
    meta: &'static *mut c_void,
    pub task: u64,
}

impl TaskIterator {
    /// If this fails for lack of room, the kernel runs the program on the same task again.
    #[inline(always)]
    pub fn write(&self, miss: &Miss) -> bool {
        let (data, bytes) = ((&raw const *miss).cast(), used_bytes::<Miss>(miss.stack.depth()));
        // SAFETY: `bytes` is at most the size of `miss`.
        unsafe { helpers::bpf_seq_write((*self.meta).cast(), data, bytes as u32) == 0 }
    }
}

/// The size of a message that ends in [`MAX_FRAMES`] frames, of which `depth` are in use.
#[inline(always)]
fn used_bytes<T>(depth: usize) -> usize {
    size_of::<T>() - (MAX_FRAMES - read_opaque(&depth).min(MAX_FRAMES)) * size_of::<Frame>()
}

/// Types for which any bytes are a value.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Fails for a page that is not in memory: a program cannot wait for a fault.
#[inline(always)]
pub fn read_user_into<T: Plain>(value: &mut T, address: u64) -> bool {
    let destination = (&raw mut *value).cast();
    // SAFETY: the helper writes exactly `value`.
    unsafe { helpers::bpf_probe_read_user(destination, size_of::<T>() as u32, address as _) == 0 }
}

/// As [`read_user_into`]. The verifier must be able to see a bound on the length.
#[inline(always)]
pub fn read_user_bytes(bytes: &mut [u8], address: u64) -> bool {
    let (destination, length) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
    // SAFETY: the helper writes exactly `bytes`.
    unsafe { helpers::bpf_probe_read_user(destination, length, address as _) == 0 }
}

/// Writes the current task's kernel stack to the start of `frames`, and returns its depth.
#[inline(always)]
pub fn kernel_stack(context: Context, frames: &mut [Frame; MAX_FRAMES]) -> u32 {
    let (buffer, room) = (frames.as_mut_ptr().cast(), MAX_KERNEL_FRAMES as u32 * 8);
    // SAFETY: `room` is within `frames`.
    unsafe { helpers::bpf_get_stack(context, buffer, room, 0) }.max(0) as u32 / 8
}

/// As [`kernel_stack`], for the task that an iterator was given.
#[inline(always)]
pub fn kernel_stack_of(task: Task, frames: &mut [Frame; MAX_FRAMES]) -> u32 {
    let (buffer, room) = (frames.as_mut_ptr().cast(), MAX_KERNEL_FRAMES as u32 * 8);
    // SAFETY: `room` is within `frames`.
    unsafe { helpers::bpf_get_task_stack(task.address() as _, buffer, room, 0) }.max(0) as u32 / 8
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: it takes no arguments.
    unsafe { helpers::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu_number() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { helpers::bpf_get_smp_processor_id() }
}

#[inline(always)]
pub fn random() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { helpers::bpf_get_prandom_u32() }
}

#[inline(always)]
pub fn current_task() -> Task {
    // SAFETY: it takes no arguments.
    Task(Pointer::typed(unsafe { helpers::bpf_get_current_task_btf() } as u64))
}

/// The `struct pt_regs` of the current task, or of the one that an iterator was given.
#[inline(always)]
pub fn user_registers(task: Task) -> Pointer {
    // SAFETY: the verifier accepts only a task that is known to be live.
    Pointer::typed(unsafe { helpers::bpf_task_pt_regs(task.address() as _) } as u64)
}

/// `struct bpf_perf_event_data`.
#[repr(C)]
struct Tick {
    registers: TickRegisters,
    period: u64,
}

#[inline(always)]
fn tick(context: &PerfEventContext) -> &Tick {
    // SAFETY: this is the context's layout.
    unsafe { &*context.as_ptr().cast() }
}

#[inline(always)]
pub fn tick_registers(context: &PerfEventContext) -> &TickRegisters {
    &tick(context).registers
}

#[inline(always)]
pub fn probe_registers(context: &ProbeContext) -> &TickRegisters {
    // SAFETY: this is the context's layout.
    unsafe { &*context.as_ptr().cast() }
}

#[inline(always)]
pub fn cookie(context: &ProbeContext) -> Cookie {
    Cookie::from_bits(cookie_bits(context))
}

#[inline(always)]
pub fn cookie_bits(context: &ProbeContext) -> u64 {
    // SAFETY: the helper takes a probe's context.
    unsafe { helpers::bpf_get_attach_cookie(context.as_ptr()) }
}

/// The address that the probe was set at, even when it fires for the function's return.
#[inline(always)]
pub fn probed_address(context: &ProbeContext) -> u64 {
    // SAFETY: the helper takes a probe's context.
    unsafe { helpers::bpf_get_func_ip(context.as_ptr()) }
}

/// How many events this sample stands for.
#[inline(always)]
pub fn tick_period(context: &PerfEventContext) -> u64 {
    read_opaque(&tick(context).period)
}

/// The body of a `bpf_loop`, which the verifier checks once rather than for each round.
pub trait Repeat: Sized {
    /// Returns false to stop.
    fn round(&mut self) -> bool;

    #[inline(always)]
    fn repeat(&mut self, most_rounds: u32) {
        extern "C" fn callback<T: Repeat>(_round: u64, body: &mut T) -> u64 {
            u64::from(!body.round())
        }
        let body = (&raw mut *self).cast();
        // SAFETY: the helper passes `body`, a live `Self`, back to `callback`.
        unsafe { helpers::bpf_loop(most_rounds, callback::<Self> as *mut c_void, body, 0) };
    }
}
