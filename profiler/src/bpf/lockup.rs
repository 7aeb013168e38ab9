//! Finds out whether reading a stack from an interrupt can lock this kernel up.
//!
//! Linux 5.19 made the hardened copy from user space call `find_vmap_area`, which takes a lock that
//! the interrupted code may hold. The fix also made `copy_from_user_nofault` call `nmi_uaccess_okay`.
//! Vendors backport the fault as well as the fix, so both are looked for in the running code.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Result, bail};
use aya::programs::ProgramFd;

use super::names::Describer;
use super::programs::Programs;
use crate::arch::SHOWS_LOCKUP_FIX;
use crate::arch::jumps::call_targets;
use crate::preflight;

const COPY: &str = "copy_from_user_nofault";
const SIGN_OF_FIX: &str = "nmi_uaccess_okay";
const HARDENED_CHECK: &str = "__check_object_size";
const TAKES_LOCK: &str = "find_vmap_area";
/// It is called beside that. Finding it shows that the search has reached the right code.
const SLAB_CHECK: &str = "__check_heap_object";
/// The check has been split into helpers in several ways, under several names.
const MOST_HELPERS_DEEP: u32 = 2;
const LARGEST_FUNCTION_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lockup {
    Fixed,
    NeverHad,
    Possible,
    Unknown,
}

impl Lockup {
    pub(super) fn judge(programs: &mut Programs, describer: &mut Describer) -> Result<Self> {
        if preflight::is_newer_than_lockup() {
            return Ok(Self::Fixed);
        }
        let [Some(copy), sign_of_fix, check, slab_check, Some(takes_lock)] =
            addresses([COPY, SIGN_OF_FIX, HARDENED_CHECK, SLAB_CHECK, TAKES_LOCK])
        else {
            return Ok(Self::Unknown);
        };
        let mut code = KernelCode { reader: programs.load_unattached("read_kernel")?, describer };
        let is_fixed = code.calls(copy, sign_of_fix.unwrap_or(0), 0);
        let locks = check.map_or(Some(false), |check| {
            let mut reaches = |callee| code.calls(check, callee, MOST_HELPERS_DEEP) == Some(true);
            if reaches(takes_lock) { Some(true) } else { reaches(slab_check?).then_some(false) }
        });
        Ok(match (is_fixed, locks) {
            (Some(true), _) => Self::Fixed,
            (_, Some(false)) => Self::NeverHad,
            (Some(false), Some(true)) if SHOWS_LOCKUP_FIX => Self::Possible,
            _ => Self::Unknown,
        })
    }

    /// What `doctor` says of a kernel that may be used. `is_risked` allows one that is unknown.
    pub fn verdict(self, is_risked: bool) -> Result<&'static str> {
        Ok(match self {
            Self::Fixed => "it has the fix for the lock-up in reading stacks",
            Self::NeverHad => "it never had the lock-up in reading stacks",
            Self::Unknown if is_risked => "it may lock up when a stack is read",
            Self::Possible => bail!(
                "reading a stack could lock this kernel up: its {COPY} lacks a fix from Linux 6.4\n\
                 fix: boot its latest update; upstream has the fix from 6.1.36 and 6.3.10"
            ),
            Self::Unknown => bail!(
                "cannot tell whether reading a stack could lock this kernel up, since its code is hidden or does not show it\n\
                 fix: run as root or with CAP_SYSLOG, with kernel.kptr_restrict at 0 or 1; or, if its vendor says that it is safe, pass --risk-lockup"
            ),
        })
    }
}

struct KernelCode<'a> {
    reader: ProgramFd,
    describer: &'a mut Describer,
}

impl KernelCode<'_> {
    /// Whether one function calls another, through at most `depth` others. Returns `None` if no
    /// function that can be read starts at `caller`.
    fn calls(&mut self, caller: u64, callee: u64, depth: u32) -> Option<bool> {
        let description = self.describer.describe(caller)?;
        let size = description.split_once("+0x0/0x")?.1.split(' ').next()?;
        let bytes = u64::from_str_radix(size, 16).ok()?.min(LARGEST_FUNCTION_BYTES);
        let code = self.describer.read(&self.reader, caller..caller.checked_add(bytes)?)?;
        Some(call_targets(&code, caller).any(|target| {
            target == callee || depth > 0 && self.calls(target, callee, depth - 1) == Some(true)
        }))
    }
}

/// Without the right to see them, every address in the list is 0.
fn addresses<const N: usize>(functions: [&str; N]) -> [Option<u64>; N] {
    let (mut found, file) = ([None; N], File::open("/proc/kallsyms"));
    for line in file.into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok))
    {
        let mut words = line.split(' ');
        let (address, name) = (words.next().unwrap_or_default(), words.nth(1));
        if let Some(index) = functions.iter().position(|&function| name == Some(function)) {
            found[index] = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0);
        }
    }
    found
}
