//! Maps files that someone else may truncate.
//!
//! Reading a mapping past its file's new end raises SIGBUS. If the page belongs to a [`Mapped`],
//! the handler here puts zeroes in its place, which parsers reject like any other bad input. Any
//! other SIGBUS ends the process as usual.

#![allow(unsafe_code, reason = "maps files and handles SIGBUS")]

mod registry;

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Once, OnceLock};
use std::{io, mem, ptr};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::param::page_size;

use registry::{Registration, Registry};

use crate::limits::{self, NoteLimit};

/// Sparse files cost their owner nothing, and a few could otherwise fill our address space.
const LARGEST_FILE_BYTES: u64 = 16 << 30;

static MAPPINGS: Registry = Registry::new();
static HANDLER_STATE: OnceLock<HandlerState> = OnceLock::new();

/// What the SIGBUS handler needs, and could not safely look up itself.
struct HandlerState {
    page_bytes: usize,
    previous_action: libc::sigaction,
}

/// A file's bytes. The mapping keeps the file alive without holding a descriptor.
#[derive(Debug)]
pub struct Mapped {
    /// Fields drop in order, so the range leaves the registry before it can be mapped anew.
    _registration: Registration<'static>,
    map: Mmap,
}

impl Mapped {
    pub fn new(file: &File) -> io::Result<Self> {
        Self::from_offset(file, 0)
    }

    /// Maps the rest of the file from `start`, which is a page boundary.
    pub fn from_offset(file: &File, start: u64) -> io::Result<Self> {
        let length = file.metadata()?.len().saturating_sub(start);
        if length > LARGEST_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if !limits::can_map(length) {
            return Err(rustix::io::Errno::NOMEM.into()).note_limit();
        }
        static HANDLER: Once = Once::new();
        HANDLER.call_once(install_handler);
        let mut options = MmapOptions::new();
        options.offset(start).len(length as usize);
        // SAFETY: the file's owner can change these bytes under us, which no mapping can prevent.
        // They are only ever parsed as untrusted input, through bounds-checked reads.
        let map = unsafe { options.map_copy_read_only(file) }.note_limit()?;
        let registration = MAPPINGS.add(map.as_ptr().addr(), map.len());
        Ok(Self { _registration: registration.ok_or(io::ErrorKind::OutOfMemory)?, map })
    }

    /// Takes the pages read so far out of our resident set. They stay in the page cache.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is read-only, so the next read brings the same bytes back.
        let _ = unsafe { self.map.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// Opens the mapped file again, even if it was deleted. This needs `CAP_CHECKPOINT_RESTORE`.
    pub fn reopen(&self) -> io::Result<File> {
        let start = self.map.as_ptr().addr();
        let end = (start + self.map.len()).next_multiple_of(page_size());
        let path = format!("/proc/self/map_files/{start:x}-{end:x}");
        // Without NONBLOCK, a lease on the file would hold the open for up to 45 seconds.
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
    }
}

impl std::ops::Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map
    }
}

fn install_handler() {
    // SAFETY: an all-zero sigaction is valid, and the handler has the SA_SIGINFO signature.
    unsafe {
        let mut previous_action = mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut previous_action);
        HANDLER_STATE.get_or_init(|| HandlerState { page_bytes: page_size(), previous_action });

        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    }
}

/// A signal handler must not lock or allocate, so this one only loads atomics and calls the kernel.
extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid siginfo. The address is used only if it is a fault's.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr()) };
    match HANDLER_STATE.get().filter(|_| code == libc::BUS_ADRERR) {
        Some(state) if MAPPINGS.contains(address.addr()) => {
            let page = address.map_addr(|address| address & !(state.page_bytes - 1));
            let flags = MapFlags::PRIVATE | MapFlags::FIXED;
            // SAFETY: the page is part of a `Mapped` that the faulting thread has borrowed.
            // BUS_ADRERR means that no file is behind it any more, so replacing it loses nothing.
            if unsafe { mmap_anonymous(page, state.page_bytes, ProtFlags::READ, flags) }.is_err() {
                die_of_bus_error();
            }
        }
        // SAFETY: the kernel gave us this action. The access faults again on return, and meets it.
        Some(state) => unsafe {
            libc::sigaction(libc::SIGBUS, &state.previous_action, ptr::null_mut());
        },
        // A signal from `kill` does not come again, and Rust's own handler would swallow it.
        None => die_of_bus_error(),
    }
}

fn die_of_bus_error() {
    // SAFETY: both calls take plain integers, and are allowed in a signal handler.
    unsafe {
        libc::signal(libc::SIGBUS, libc::SIG_DFL);
        libc::raise(libc::SIGBUS);
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::io::Write;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::{env, thread};

    use rustix::process::{DumpableBehavior, set_dumpable_behavior};

    use super::*;

    fn file_of_ones(pages: usize) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![1; pages * page_size()]).unwrap();
        file
    }

    /// Runs the calling test again in a child process, where `fault` must end it with SIGBUS.
    fn assert_dies_of_bus_error(fault: impl FnOnce()) {
        const IN_CHILD: &str = "PROFILER_TEST_FAULT";
        const READY: &str = "survived a truncated file of ours";
        if env::var_os(IN_CHILD).is_some() {
            set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
            let file = file_of_ones(1);
            let ours = Mapped::new(&file).unwrap();
            file.set_len(0).unwrap();
            assert_eq!(black_box(&ours)[0], 0);
            println!("{READY}");
            return fault();
        }
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env(IN_CHILD, "1")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&child.stdout).contains(READY), "{child:?}");
        assert_eq!(child.status.signal(), Some(libc::SIGBUS), "{child:?}");
    }

    #[test]
    fn a_vast_sparse_file_is_refused() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(LARGEST_FILE_BYTES + 1).unwrap();
        assert_eq!(Mapped::new(&file).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }

    #[test]
    fn thousands_of_truncated_mappings_read_as_zeroes_past_the_new_end() {
        let file = file_of_ones(3);
        let mappings: Vec<_> = (0..3000).map(|_| Mapped::new(&file).unwrap()).collect();
        file.set_len(page_size() as u64).unwrap();
        for bytes in &mappings {
            assert_eq!([bytes[bytes.len() - 1], bytes[page_size()], bytes[0]], [0, 0, 1]);
        }
    }

    #[test]
    fn a_fault_in_another_mapping_still_kills() {
        assert_dies_of_bus_error(|| {
            let file = file_of_ones(1);
            // The next mapping is likely to get the address that this one gives up.
            drop(Mapped::new(&file).unwrap());
            // SAFETY: the mapping is read once, in order to fault.
            let foreign = unsafe { Mmap::map(&file) }.unwrap();
            file.set_len(0).unwrap();
            black_box(foreign[0]);
        });
    }

    #[test]
    fn a_bus_error_that_was_sent_still_kills() {
        assert_dies_of_bus_error(|| {
            // SAFETY: the call takes a plain integer.
            unsafe { libc::raise(libc::SIGBUS) };
        });
    }
}
