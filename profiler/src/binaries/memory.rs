//! Reads a running process's memory, without stopping it.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use profiler_common::stack::ProgramId;
use profiler_common::walk::Memory;

use super::Place;
use super::worker::reading;
use crate::limits::NoteLimit;

/// A thread's memory as it is now. That is right for its code, and for its stack while it is blocked.
pub struct LiveMemory {
    place: Place,
    tid: u32,
    file: OnceCell<Option<File>>,
}

impl LiveMemory {
    pub fn new(program: &ProgramId) -> Self {
        Self::of(program.pid, program.tid)
    }

    pub fn of(pid: u32, tid: u32) -> Self {
        Self { place: Place::Process(pid), tid, file: OnceCell::new() }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let open = || File::open(format!("/proc/{}/mem", self.tid)).note_limit().ok();
        reading(&self.place, || {
            self.file.get_or_init(open).as_ref()?.read_exact_at(bytes, address).ok()
        })?
    }
}

impl Memory for LiveMemory {
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes)?;
        Some(u64::from_ne_bytes(bytes))
    }
}
