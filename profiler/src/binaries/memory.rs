//! Reads a running process's memory, without stopping it.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;

use profiler_common::runtimes::Heap;
use profiler_common::stack::ProgramId;
use profiler_common::walk::Memory;

use super::Place;
use super::worker::reading;
use crate::limits::NoteLimit;

const BLOCK_BYTES: usize = 2048;

/// A thread's memory as it is now. That is right for its code, and for its stack while it is blocked.
pub struct LiveMemory {
    place: Place,
    tid: u32,
    file: OnceCell<Option<File>>,
    /// The last block that a word was read from, and its address. A stack's words lie close together.
    block: Option<(u64, Box<[u8; BLOCK_BYTES]>)>,
}

impl LiveMemory {
    pub fn new(program: &ProgramId) -> Self {
        Self::of(program.pid, program.tid)
    }

    pub fn of(pid: u32, tid: u32) -> Self {
        Self { place: Place::Process(pid), tid, file: OnceCell::new(), block: None }
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let open = || File::open(format!("/proc/{}/mem", self.tid)).note_limit().ok();
        reading(&self.place, || {
            self.file.get_or_init(open).as_ref()?.read_exact_at(bytes, address).ok()
        })?
    }
}

impl Heap for LiveMemory {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> bool {
        Self::read(self, address, bytes).is_some()
    }
}

impl Memory for LiveMemory {
    fn word(&mut self, address: u64) -> Option<u64> {
        let offset = address as usize % BLOCK_BYTES;
        let start = address - offset as u64;
        if self.block.as_ref().is_none_or(|(held, _)| *held != start) {
            let mut block = Box::new([0; BLOCK_BYTES]);
            self.block = Self::read(self, start, &mut *block).map(|()| (start, block));
        }
        let mut bytes = [0; 8];
        match self.block.as_ref()?.1[offset..].first_chunk() {
            Some(word) => bytes = *word,
            None => Self::read(self, address, &mut bytes)?,
        }
        Some(u64::from_ne_bytes(bytes))
    }
}
