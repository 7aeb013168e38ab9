//! The time and memory that one file's debug info may take.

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

/// Lets a corrupt part cost only what it would have said.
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

    /// Also looks at the clock.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.bytes_left.set(self.bytes_left.get().checked_sub(bytes).ok_or(Error::TooLarge)?);
        if self.deadline.has_passed() { Err(Error::TooSlow) } else { Ok(()) }
    }

    /// For work that takes less time than a look at the clock.
    pub fn step(&self) -> Result<()> {
        self.steps.set(self.steps.get().wrapping_add(1));
        if self.steps.get() == 0 { self.spend(0) } else { Ok(()) }
    }
}
