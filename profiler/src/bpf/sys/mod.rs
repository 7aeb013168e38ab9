//! The raw system calls that aya lacks, and memory shared with the kernel.

#![allow(unsafe_code, reason = "raw bpf and perf calls, and views of their mappings")]

pub mod links;

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU64};

use aya::maps::MapData;
use bytemuck::Pod;
use memmap2::{Mmap, MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use profiler_common::cache::{Block, Blocks};
use profiler_common::call::Histogram;
use profiler_common::control::{CpuStatus, Description, Shared};
use profiler_common::settings::PIDS_PER_BLOCK;
use profiler_common::wait::Bucket;
use rustix::param::page_size;

/// # Safety
///
/// The type holds nothing but atomic integers, so any bytes are valid and may change at any time.
pub unsafe trait AllAtomic {}
// SAFETY: its fields are atomics, and arrays and structs of them.
unsafe impl AllAtomic for Shared {}
// SAFETY: as above.
unsafe impl AllAtomic for Block {}
// SAFETY: as above.
unsafe impl AllAtomic for CpuStatus {}
// SAFETY: as above.
unsafe impl AllAtomic for Description {}
// SAFETY: as above.
unsafe impl AllAtomic for Bucket {}
// SAFETY: as above.
unsafe impl AllAtomic for Histogram {}
// SAFETY: as above.
unsafe impl AllAtomic for [AtomicU8; PIDS_PER_BLOCK as usize] {}

/// An array map in our address space, each of whose values starts with a `T`.
pub struct SharedArray<T> {
    memory: MmapRaw,
    stride: usize,
    values: PhantomData<T>,
}

impl<T: AllAtomic> SharedArray<T> {
    pub fn map(array: BorrowedFd<'_>, stride: usize, len: usize) -> io::Result<Self> {
        if stride < size_of::<T>() || !stride.is_multiple_of(align_of::<T>()) || len == 0 {
            return Err(mismatch());
        }
        let memory = MmapOptions::new().len(stride * len).map_raw(&array)?;
        Ok(Self { memory, stride, values: PhantomData })
    }

    /// Zeroes that no kernel reads.
    #[cfg(test)]
    pub fn anonymous(len: usize) -> Self {
        let memory = memmap2::MmapMut::map_anon(len * size_of::<T>()).unwrap().into();
        Self { memory, stride: size_of::<T>(), values: PhantomData }
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        // SAFETY: the value is inside the mapping and aligned, and `T` is valid for any bytes.
        (index < self.len())
            .then(|| unsafe { &*self.memory.as_ptr().add(index * self.stride).cast() })
    }

    pub fn first(&self) -> &T {
        self.get(0).expect("an array has at least one value")
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.memory.len() / self.stride
    }
}

impl Blocks for &SharedArray<Block> {
    fn block(&self, index: u32) -> Option<&Block> {
        self.get(index as usize)
    }
}

fn mismatch() -> io::Error {
    io::Error::other("the eBPF object does not match this program")
}

/// A hash map whose keys and values are known to have the sizes of `K` and `V`.
pub struct HashTable<K, V>(MapData, PhantomData<(K, V)>);

impl<K: Pod, V: Pod> HashTable<K, V> {
    const LOOKUP_BATCH: libc::c_int = 24;
    const LOOKUP_AND_DELETE_BATCH: libc::c_int = 25;

    pub fn new(map: MapData) -> io::Result<Self> {
        let info = map.info().map_err(io::Error::other)?;
        let sizes = [info.key_size(), info.value_size()].map(|size| size as usize);
        // A map with a value for each CPU would write more than `value_size` for each entry.
        let is_plain = info.map_type().is_ok_and(|kind| kind == aya::maps::MapType::Hash);
        let fits = is_plain && sizes == [size_of::<K>(), size_of::<V>()];
        fits.then_some(Self(map, PhantomData)).ok_or_else(mismatch)
    }

    /// Moves every entry to `entries`. There are about `expected` of them.
    pub fn take_all(&self, expected: usize, entries: &mut Vec<(K, V)>) -> io::Result<()> {
        self.read_batches(Self::LOOKUP_AND_DELETE_BATCH, expected, entries)
    }

    pub fn read_all(&self) -> io::Result<Vec<(K, V)>> {
        let mut entries = Vec::new();
        self.read_batches(Self::LOOKUP_BATCH, 256, &mut entries).map(|()| entries)
    }

    pub fn remove(&self, key: &K) -> io::Result<()> {
        // SAFETY: `new` has checked the size of the keys.
        unsafe { links::remove(self.0.fd().as_fd().as_raw_fd(), key) }
    }

    fn read_batches(
        &self,
        command: libc::c_int,
        expected: usize,
        entries: &mut Vec<(K, V)>,
    ) -> io::Result<()> {
        #[repr(C)]
        struct BatchAttr<K, V> {
            resume_at: *const u32,
            stopped_at: *mut u32,
            keys: *mut K,
            values: *mut V,
            count: u32,
            map: i32,
            flags: [u64; 2],
        }

        // One call must be able to take a whole bucket.
        let room = expected + 16;
        let (mut keys, mut values) = (vec![K::zeroed(); room], vec![V::zeroed(); room]);
        let mut bucket = 0;
        loop {
            let resume_at = bucket;
            let mut attr = BatchAttr {
                resume_at: &raw const resume_at,
                stopped_at: &raw mut bucket,
                keys: keys.as_mut_ptr(),
                values: values.as_mut_ptr(),
                count: room as u32,
                map: self.0.fd().as_fd().as_raw_fd(),
                flags: [0; 2],
            };
            let size = size_of_val(&attr);
            // SAFETY: both buffers hold `count` items of the sizes that `new` checked, and any
            // bytes are a valid key or value.
            let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut attr, size) };
            let outcome = check(result as i32);
            entries
                .extend(keys.iter().copied().zip(values.iter().copied()).take(attr.count as usize));
            match outcome {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
                other => other?,
            };
        }
    }
}

/// Maps the kernel's BTF, which only recent kernels allow.
pub fn map_kernel_btf(file: &File) -> io::Result<Mmap> {
    // SAFETY: the kernel's own BTF never changes or shrinks.
    unsafe { MmapOptions::new().map_copy_read_only(file) }
}

/// Gives the memory that the allocator holds free back to the kernel.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes a plain integer, and touches only free memory.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has the calling thread run as soon as it wakes, rather than after another's time slice, in which
/// a ring could fill. Kernels before 6.12 ignore this.
pub fn ask_for_short_slices() -> io::Result<()> {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: libc::SCHED_FLAG_KEEP_POLICY as u64,
        sched_nice: rustix::process::getpriority_process(Some(rustix::thread::gettid()))?,
        sched_priority: 0,
        sched_runtime: SHORTEST_SLICE_NS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel reads as many bytes as the structure says that it has.
    check(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } as _)
        .map(drop)
}

/// From now on, the calling thread can open no file. Other threads are not affected.
pub fn forbid_opening_files() -> io::Result<()> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, sock_filter};

    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        // The number of the system call comes first in `seccomp_data`.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOENT as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `filter` points to `len` instructions, which the kernel copies.
    check(unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter)
    })
    .map(drop)
}

/// Runs a raw tracepoint program once, with one argument.
pub fn run_program(program: BorrowedFd<'_>, argument: u64) -> io::Result<()> {
    const TEST_RUN: libc::c_int = 10;
    #[repr(C)]
    struct RunAttr {
        program: i32,
        results: [u32; 9],
        context_bytes: [u32; 2],
        context: *const u64,
        unused: [u64; 3],
    }

    let mut attr = RunAttr {
        program: program.as_raw_fd(),
        results: [0; 9],
        context_bytes: [8, 0],
        context: &raw const argument,
        unused: [0; 3],
    };
    // SAFETY: the kernel reads the eight bytes of `argument`, and writes only inside `attr`.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, TEST_RUN, &raw mut attr, size_of::<RunAttr>()) };
    check(result as i32).map(drop)
}

fn check(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Opens an event that watches every task on `cpu`.
pub fn open_event(mut attr: perf_event_attr, cpu: u32) -> io::Result<OwnedFd> {
    attr.size = size_of_val(&attr) as u32;
    // SAFETY: `attr` is initialised and states its size. On success, nothing else owns the result.
    unsafe {
        let event = perf_event_open(&raw mut attr, -1, cpu as i32, -1, PERF_FLAG_FD_CLOEXEC.into());
        Ok(OwnedFd::from_raw_fd(check(event)?))
    }
}

/// Opens a probe on the file or the kernel function with this `name`. It is for one process, or
/// else for all, as seen from `cpu`.
pub fn open_probe(
    mut attr: perf_event_attr,
    name: &CStr,
    pid: Option<u32>,
    cpu: u32,
) -> io::Result<OwnedFd> {
    attr.size = size_of_val(&attr) as u32;
    attr.__bindgen_anon_3.config1 = name.as_ptr().expose_provenance() as u64;
    let (pid, cpu) = pid.map_or((-1, cpu as i32), |pid| (pid as i32, -1));
    // SAFETY: as in `open_event`, and `name` outlives the call.
    unsafe {
        let event = perf_event_open(&raw mut attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC.into());
        Ok(OwnedFd::from_raw_fd(check(event)?))
    }
}

/// Makes a probe run `program`, which is given `cookie`. The link keeps the event open.
pub fn link_to_event(program: BorrowedFd<'_>, event: &OwnedFd, cookie: u64) -> io::Result<OwnedFd> {
    const LINK_CREATE: libc::c_int = 28;
    const PERF_EVENT: u32 = 41;
    #[repr(C)]
    struct LinkAttr {
        program: i32,
        event: i32,
        attach_type: u32,
        flags: u32,
        cookie: u64,
    }

    let (program, event) = (program.as_raw_fd(), event.as_raw_fd());
    let attr = LinkAttr { program, event, attach_type: PERF_EVENT, flags: 0, cookie };
    // SAFETY: the kernel only reads `attr`. On success, nothing else owns the result.
    unsafe {
        let link = libc::syscall(libc::SYS_bpf, LINK_CREATE, &raw const attr, size_of_val(&attr));
        Ok(OwnedFd::from_raw_fd(check(link as i32)?))
    }
}

/// Makes a disabled event run `program` at each overflow, and report to the ring of `output`.
pub fn start_event(event: &OwnedFd, program: BorrowedFd<'_>, output: &impl AsFd) -> io::Result<()> {
    let event = event.as_raw_fd();
    // SAFETY: these requests take plain integers, and all three descriptors are open.
    unsafe {
        check(ioctls::SET_OUTPUT(event, output.as_fd().as_raw_fd()))?;
        check(ioctls::SET_BPF(event, program.as_raw_fd() as u32))?;
        check(ioctls::ENABLE(event, 0))?;
    }
    Ok(())
}

/// Changes the period of a running event. A clock starts its next period at once.
pub fn set_period(event: &OwnedFd, period: u64) -> io::Result<()> {
    let request = perf_event_open_sys::bindings::PERIOD;
    // SAFETY: the kernel reads one word, and the descriptor is open.
    check(unsafe { libc::ioctl(event.as_raw_fd(), request as _, &raw const period) }).map(drop)
}

/// The ring to which a perf event writes its records.
pub struct PerfRing(MmapRaw);

impl PerfRing {
    /// Offsets in `struct perf_event_mmap_page`.
    const HEAD: usize = 1024;
    const TAIL: usize = 1032;

    /// `bytes` is a power of two, and at least a page.
    pub fn map(event: &OwnedFd, bytes: usize) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().len(page_size() + bytes).map_raw(event)?))
    }

    pub fn capacity(&self) -> usize {
        self.0.len() - page_size()
    }

    /// Moves every unread byte to `bytes`.
    pub fn take(&mut self, bytes: &mut Vec<u8>) {
        let position = |offset| {
            // SAFETY: both positions are aligned words of the first page.
            unsafe { AtomicU64::from_ptr(self.0.as_mut_ptr().add(offset).cast()) }
        };
        let (head, tail) = (position(Self::HEAD).load(Acquire), position(Self::TAIL).load(Acquire));
        let unread = (head.wrapping_sub(tail) as usize).min(self.capacity());
        let start = tail as usize % self.capacity();
        let before_wrap = unread.min(self.capacity() - start);
        for (offset, len) in [(start, before_wrap), (0, unread - before_wrap)] {
            // SAFETY: the range is inside the ring, and the kernel leaves it alone until the tail moves.
            let part = unsafe {
                std::slice::from_raw_parts(self.0.as_ptr().add(page_size() + offset), len)
            };
            bytes.extend_from_slice(part);
        }
        position(Self::TAIL).store(head, Release);
    }
}
