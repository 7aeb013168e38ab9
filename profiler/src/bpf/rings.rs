//! Reads the programs' messages: first sightings of stacks and of script functions, and walks to finish.

use std::os::fd::{AsFd, BorrowedFd};

use aya::maps::{MapData, RingBuf};
use bytemuck::Pod;
use foldhash::HashMap;
use profiler_common::frame::Frame;
use profiler_common::runtimes::steps::Site;
use profiler_common::runtimes::{FunctionReport, LineTablePiece};
use profiler_common::stack::{MAX_FRAMES, Miss, Stack, StackPage};

pub struct Rings {
    stacks: Ring,
    copies: Ring,
    stack: Box<Stack>,
    miss: Box<Miss>,
    /// The pages of misses that are still being sent, by their sender.
    pages: HashMap<u64, Vec<StackPage>>,
    /// The same for the line tables of functions.
    line_tables: HashMap<u32, Vec<u8>>,
}

/// What comes on the ring of copies.
pub enum Message {
    Miss(UnfinishedWalk),
    /// A script function, and its line table.
    Function(Box<FunctionReport>, Vec<u8>),
    Site(Site),
}

impl Message {
    pub fn time_ns(&self) -> u64 {
        match self {
            Self::Miss(walk) => walk.time_ns,
            Self::Function(report, _) => report.time_ns,
            Self::Site(site) => site.time_ns,
        }
    }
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
            line_tables: HashMap::default(),
        }
    }

    /// Those of the ring of stacks, and of the ring of copies.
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

    pub fn read_copies(&mut self, mut take: impl FnMut(Message)) {
        self.copies.read(|message| {
            if message.starts_with(&[0; 8]) {
                if let Some(mut walk) = UnfinishedWalk::first_in(message, &mut self.miss) {
                    walk.pages = self.pages.remove(&self.miss.token.sender()).unwrap_or_default();
                    // Pages whose miss found no room are left over from before.
                    walk.pages.retain(|page| page.token == self.miss.token);
                    take(Message::Miss(walk));
                }
            } else if let Ok(page) = bytemuck::try_from_bytes::<StackPage>(message) {
                self.pages.entry(page.token.sender()).or_default().push(*page);
            } else if let Ok(piece) = bytemuck::try_from_bytes::<LineTablePiece>(message) {
                let table = self.line_tables.entry(piece.sender).or_default();
                if piece.is_first != 0 {
                    table.clear();
                }
                table.extend(piece.bytes.iter().take(piece.length as usize));
            } else if let Ok(report) = bytemuck::try_from_bytes::<FunctionReport>(message) {
                let table = self.line_tables.remove(&report.sender).unwrap_or_default();
                take(Message::Function(Box::new(*report), table));
            } else if let Ok(site) = bytemuck::try_from_bytes::<Site>(message) {
                take(Message::Site(*site));
            }
        });
    }

    pub fn copy_capacity(&self) -> usize {
        self.copies.capacity as usize
    }
}

/// A [`Miss`] without its unused frames, and the stack copy that came with it.
pub struct UnfinishedWalk {
    message: Box<[u8]>,
    pub time_ns: u64,
    /// The pages are in order of address. They can hold secrets, so they are not kept for long.
    pub pages: Vec<StackPage>,
}

impl UnfinishedWalk {
    /// The misses that a task iterator wrote, one after another.
    pub fn all_in(mut bytes: &[u8]) -> Vec<Self> {
        let mut miss = bytemuck::zeroed_box();
        let next = || {
            let walk = Self::first_in(bytes, &mut miss)?;
            bytes = &bytes[walk.message.len()..];
            Some(walk)
        };
        std::iter::from_fn(next).collect()
    }

    /// Leaves all of `miss` but its frames filled in.
    fn first_in(bytes: &[u8], miss: &mut Miss) -> Option<Self> {
        let header = header_bytes::<Miss>();
        unpack(bytes.get(..header)?, miss)?;
        let message = bytes.get(..header + size_of_val(miss.stack.frames()))?.into();
        Some(Self { message, time_ns: miss.time_ns, pages: Vec::new() })
    }

    pub fn unpack_into(&self, miss: &mut Miss) {
        unpack(&self.message, miss);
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
