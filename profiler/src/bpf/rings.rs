//! Reads the programs' messages: first sightings of stacks, and walks to finish.

use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::{MapData, RingBuf};
use bytemuck::Pod;
use foldhash::HashMap;
use profiler_common::stack::{Frame, MAX_FRAMES, Miss, Stack, StackId, StackPage};

pub struct Rings {
    stacks: Ring,
    copies: Ring,
    stack: Box<Stack>,
    miss: Box<Miss>,
    /// The pages of misses that are still being sent, by the CPU that is sending them.
    pages: HashMap<u64, Vec<StackPage>>,
}

pub struct Ring {
    pub messages: RingBuf<MapData>,
    pub capacity: u64,
}

impl Ring {
    /// Reads all that is there now, but not without end if the programs write faster.
    fn read(&mut self, mut take: impl FnMut(&[u8])) {
        let mut bytes_read = 0;
        while bytes_read <= self.capacity
            && let Some(message) = self.messages.next()
        {
            bytes_read += message.len() as u64;
            take(&message);
        }
    }
}

impl Rings {
    pub fn new(stacks: Ring, copies: Ring) -> Self {
        Self {
            stacks,
            copies,
            stack: bytemuck::zeroed_box(),
            miss: bytemuck::zeroed_box(),
            pages: HashMap::default(),
        }
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.stacks.messages.as_fd(), self.copies.messages.as_fd()]
    }

    pub fn read_stacks(&mut self, mut take: impl FnMut(&Stack)) {
        self.stacks.read(|message| {
            if unpack(message, &mut *self.stack).is_some() {
                take(&self.stack);
            }
        });
    }

    /// A stack copy can hold secrets, so each is dropped as soon as `take` returns.
    pub fn read_misses(&mut self, mut take: impl FnMut(&mut Miss, &[StackPage])) {
        let sender = |token: StackId| token.0 >> 48;
        self.copies.read(|message| {
            if message.starts_with(&[0; 8]) {
                if unpack(message, &mut *self.miss).is_some() {
                    let pages = self.pages.entry(sender(self.miss.token)).or_default();
                    // Pages whose miss found no room are left over from before.
                    let own = pages.partition_point(|page| page.token != self.miss.token);
                    take(&mut self.miss, &pages[own..]);
                    pages.clear();
                }
            } else if let Ok(page) = bytemuck::try_from_bytes::<StackPage>(message) {
                self.pages.entry(sender(page.token)).or_default().push(*page);
            }
        });
    }
}

/// The misses that a task iterator wrote, one after another.
#[derive(Default)]
pub struct Sleepers {
    bytes: Vec<u8>,
    position: usize,
}

impl Sleepers {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.position >= self.bytes.len()
    }

    pub fn next_into(&mut self, miss: &mut Miss) -> Option<()> {
        let rest = &self.bytes[self.position..];
        let header = header_bytes::<Miss>();
        let size = rest
            .get(..header)
            .and_then(|bytes| unpack(bytes, miss))
            .map(|()| header + size_of_val(miss.stack.frames()));
        let Some(message) = size.and_then(|size| rest.get(..size)) else {
            *self = Self::default();
            return None;
        };
        self.position += message.len();
        unpack(message, miss)
    }
}

const fn header_bytes<T>() -> usize {
    size_of::<T>() - size_of::<[Frame; MAX_FRAMES]>()
}

/// Copies a message whose unused frames were left off.
fn unpack<T: Pod>(message: &[u8], into: &mut T) -> Option<()> {
    (message.len() >= header_bytes::<T>()).then_some(())?;
    bytemuck::bytes_of_mut(into).get_mut(..message.len())?.copy_from_slice(message);
    Some(())
}
