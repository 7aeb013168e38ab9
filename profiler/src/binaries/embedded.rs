//! Finds the ELF file that a mapping belongs to, which may lie inside another file, such as a zip.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::ELFMAG;

use super::{Layout, PAGE_BYTES};

/// Code comes at most this far after its ELF header.
const FARTHEST_BYTES: u64 = 256 << 20;

/// The offsets at which the header of the code at `offset` may be.
pub fn possible_starts(offset: u64) -> Range<u64> {
    offset.saturating_sub(FARTHEST_BYTES)..offset.saturating_add(1)
}

/// What a search for a header came to.
pub enum Search {
    Found(u64),
    /// There are headers, but of other code.
    OnlyOthers,
    NoHeaders,
}

/// Looks for the header whose segments hold `offset`, nearest first. `searched` has no headers.
pub fn search(file: &File, offset: u64, searched: &Range<u64>) -> io::Result<Search> {
    let Range { start, end } = possible_starts(offset);
    let pages = (start / PAGE_BYTES..end.div_ceil(PAGE_BYTES)).rev().map(|page| page * PAGE_BYTES);
    let mut outcome = Search::NoHeaders;
    for start in pages.filter(|start| *start != 0 && !searched.contains(start)) {
        if has_header_at(file, start)? {
            let mut headers = vec![0; PAGE_BYTES as usize];
            file.read_at(&mut headers, start)?;
            if Layout::new(&headers).loads(offset - start) {
                return Ok(Search::Found(start));
            }
            outcome = Search::OnlyOthers;
        }
    }
    Ok(outcome)
}

pub fn has_header_at(file: &File, start: u64) -> io::Result<bool> {
    let mut magic = [0; 4];
    file.read_at(&mut magic, start)?;
    Ok(magic == ELFMAG)
}
