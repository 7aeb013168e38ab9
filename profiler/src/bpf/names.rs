//! Has the kernel describe one of its own addresses.

use std::os::fd::AsFd;

use anyhow::Result;
use aya::programs::ProgramFd;
use profiler_common::control::Description;

use super::programs::Programs;
use super::sys::{self, SharedArray};

/// It outlives the other programs, since naming ends after sampling does.
pub struct Describer {
    program: ProgramFd,
    answer: SharedArray<Description>,
}

impl Describer {
    pub(super) fn load(programs: &mut Programs) -> Result<Self> {
        Ok(Self {
            program: programs.load_unattached("describe")?,
            answer: programs.shared_array("DESCRIPTION")?,
        })
    }

    /// As in `name+0x12/0x40 [module]`, or a bare number.
    pub fn describe(&mut self, address: u64) -> Option<String> {
        sys::run_program(self.program.as_fd(), address).ok()?;
        let bytes = self.answer.first().0.iter().flat_map(|word| word.get().to_ne_bytes());
        String::from_utf8(bytes.take_while(|&byte| byte != 0).collect()).ok()
    }
}
