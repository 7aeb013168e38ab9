//! Finds out whether reading a stack from an interrupt can lock this kernel up.
//!
//! Linux 5.19 made the hardened copy from user space call `find_vmap_area`, which takes a lock that
//! the interrupted code may hold. The fix also made `copy_from_user_nofault` call `nmi_uaccess_okay`.
//! Vendors backport the fault as well as the fix, so both are looked for in the running code.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use anyhow::{Result, bail};

use super::names::Describer;
use super::programs::Programs;
use crate::arch::SHOWS_LOCKUP_FIX;
use crate::arch::jumps::leads_to;
use crate::preflight;

const COPY: &str = "copy_from_user_nofault";
const SIGN_OF_FIX: &str = "nmi_uaccess_okay";
const HARDENED_CHECKS: [&str; 2] = ["__check_object_size", "check_heap_object"];
const TAKES_LOCK: &str = "find_vmap_area";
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
        let (functions, reader) = (functions(), programs.load_unattached("read_kernel")?);
        let named =
            |name: &'static str| functions.iter().filter(move |it| it.0 == name).map(|it| &it.1);
        // Returns `None` if the code cannot be read.
        let mut calls = |caller, callee| {
            named(caller).try_fold(false, |is_found, addresses| {
                let code = describer.read(&reader, addresses.clone())?;
                Some(is_found || named(callee).any(|it| leads_to(&code, addresses.start, it.start)))
            })
        };
        if named(COPY).next().is_none() || named(TAKES_LOCK).next().is_none() {
            return Ok(Self::Unknown);
        }
        let is_fixed = calls(COPY, SIGN_OF_FIX);
        Ok(match (is_fixed, HARDENED_CHECKS.map(|check| calls(check, TAKES_LOCK))) {
            (Some(true), _) => Self::Fixed,
            (Some(false), [Some(false), Some(false)]) => Self::NeverHad,
            (Some(false), takes_lock) if SHOWS_LOCKUP_FIX && takes_lock.contains(&Some(true)) => {
                Self::Possible
            }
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

/// The addresses of the functions above. A compiler may split one into parts such as `NAME.cold`.
fn functions() -> Vec<(&'static str, Range<u64>)> {
    let wanted = || [COPY, SIGN_OF_FIX, TAKES_LOCK].into_iter().chain(HARDENED_CHECKS);
    let Ok(file) = File::open("/proc/kallsyms") else { return Vec::new() };
    let mut found: Vec<(&str, Range<u64>)> = Vec::new();
    for line in BufReader::new(file).lines().map_while(Result::ok) {
        let mut words = line.split([' ', '.']);
        let address = words.next().and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0);
        // The list is in order, so each symbol ends the last.
        for (_, open) in found.iter_mut().filter(|(_, it)| it.start < address) {
            open.end = open.end.min(address);
        }
        let name = words.nth(1).filter(|_| address != 0);
        let addresses = address..address.saturating_add(LARGEST_FUNCTION_BYTES);
        found.extend(wanted().find(|&it| name == Some(it)).map(|name| (name, addresses)));
    }
    found
}
