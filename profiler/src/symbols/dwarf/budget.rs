//! Limits the time and memory that one file's debug info may take.

use std::cell::Cell;

use crate::symbols::guard::Deadline;

#[derive(Debug)]
pub enum Error {
    TooLarge,
    TooSlow,
    /// Something refers to a part of `.debug_info` that is still compressed.
    NeedsAllUnits,
    Corrupt,
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<gimli::Error> for Error {
    fn from(_: gimli::Error) -> Self {
        Self::Corrupt
    }
}

/// Treats a corrupt part as empty, so that the rest of the file still gives names.
pub fn default_if_corrupt<T: Default>(result: Result<T>) -> Result<T> {
    if let Err(Error::Corrupt) = result { Ok(T::default()) } else { result }
}

pub struct Budget<'a> {
    deadline: Deadline<'a>,
    bytes_left: Cell<usize>,
    steps: Cell<u8>,
}

impl<'a> Budget<'a> {
    pub fn new(deadline: Deadline<'a>, bytes: usize) -> Self {
        Self { deadline, bytes_left: Cell::new(bytes), steps: Cell::new(0) }
    }

    /// Takes `bytes` from the budget, and checks the deadline.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.bytes_left.set(self.bytes_left.get().checked_sub(bytes).ok_or(Error::TooLarge)?);
        self.check_deadline()
    }

    pub fn check_deadline(&self) -> Result<()> {
        if self.deadline.has_passed() { Err(Error::TooSlow) } else { Ok(()) }
    }

    /// Checks the deadline on every 256th call, for steps that are quicker than reading the clock.
    pub fn step(&self) -> Result<()> {
        self.steps.set(self.steps.get().wrapping_add(1));
        if self.steps.get() == 0 { self.check_deadline() } else { Ok(()) }
    }
}
