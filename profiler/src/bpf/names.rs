//! Has the kernel describe or read one of its own addresses.

use std::ops::Range;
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
        let bytes = self.ask(&self.program, address)?.take_while(|&byte| byte != 0);
        String::from_utf8(bytes.collect()).ok()
    }

    /// The kernel's own code. `reader` is the program that copies it.
    pub(super) fn read(&mut self, reader: &ProgramFd, addresses: Range<u64>) -> Option<Vec<u8>> {
        let mut code = Vec::new();
        for address in addresses.clone().step_by(size_of::<Description>()) {
            code.extend(self.ask(reader, address)?);
        }
        code.truncate((addresses.end - addresses.start) as usize);
        code.iter().any(|&byte| byte != 0).then_some(code)
    }

    fn ask(&self, program: &ProgramFd, address: u64) -> Option<impl Iterator<Item = u8>> {
        sys::run_program(program.as_fd(), address).ok()?;
        Some(self.answer.first().0.iter().flat_map(|word| word.get().to_ne_bytes()))
    }
}
