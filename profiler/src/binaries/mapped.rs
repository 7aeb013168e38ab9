//! Maps files that someone else may truncate.
//!
//! Reading a mapping past its file's new end raises SIGBUS. The handler here puts a page of zeroes
//! in its place, which parsers reject like any other bad input.

#![allow(unsafe_code, reason = "maps files and handles SIGBUS")]

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Once;

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

const PAGE_BYTES: usize = 4096;
/// Sparse files cost their owner nothing, and a few could otherwise fill our address space.
const LARGEST_FILE_BYTES: u64 = 16 << 30;

/// A file's bytes. It keeps the file alive without holding a descriptor.
#[derive(Debug)]
pub struct Mapped(Mmap);

impl Mapped {
    pub fn new(file: &File) -> io::Result<Self> {
        if file.metadata()?.len() > LARGEST_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        static HANDLER: Once = Once::new();
        HANDLER.call_once(survive_truncation);
        // SAFETY: the file's owner can change these bytes under us, which no mapping can prevent.
        // They are only ever parsed as untrusted input, through bounds-checked reads.
        Ok(Self(unsafe { MmapOptions::new().map_copy_read_only(file) }?))
    }

    /// Takes the pages read so far out of our resident set. They stay in the page cache.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is read-only, so the next read brings the same bytes back.
        let _ = unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) };
    }

    /// Opens the mapped file again, even if it was deleted. Needs `CAP_CHECKPOINT_RESTORE`.
    pub fn reopen(&self) -> io::Result<File> {
        let start = self.0.as_ptr().addr();
        let end = (start + self.0.len()).next_multiple_of(PAGE_BYTES);
        let path = format!("/proc/self/map_files/{start:x}-{end:x}");
        // Without NONBLOCK, a lease on the file would hold the open for up to 45 seconds.
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
    }
}

impl std::ops::Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

fn survive_truncation() {
    extern "C" fn on_bus_error(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid siginfo. BUS_ADRERR means that the page has no file
        // behind it any more, so replacing it loses nothing. mmap, signal and raise are plain
        // system calls, safe in a handler.
        unsafe {
            let page = (*info).si_addr().map_addr(|address| address & !(PAGE_BYTES - 1));
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if (*info).si_code != libc::BUS_ADRERR
                || libc::mmap(page, PAGE_BYTES, libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
            {
                libc::signal(libc::SIGBUS, libc::SIG_DFL);
                libc::raise(libc::SIGBUS);
            }
        }
    }
    // SAFETY: an all-zero sigaction is valid, and the handler has the SA_SIGINFO signature.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vast_sparse_file_is_refused() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(LARGEST_FILE_BYTES + 1).unwrap();
        assert_eq!(Mapped::new(&file).unwrap_err().kind(), io::ErrorKind::FileTooLarge);
    }
}
