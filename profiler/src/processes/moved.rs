//! Recognises a file's code that a program has copied to other memory at the same address, as
//! those do that want their code in huge pages.
//!
//! A JIT may take the same addresses, so only a page that holds the file's very bytes counts.

use std::ops::Range;

use crate::binaries::worker::reading;
use crate::binaries::{CodeFile, KnownCode, MovedCode, PAGE_BYTES};

/// In more code than this, each page that is compared stands for those up to the next.
const MOST_COMPARED_PAGES: u64 = 512;
/// A debugger or a uprobe may have set this many breakpoints in one page.
const MOST_BREAKPOINTS: usize = 8;

/// A file that a process has loaded, or once had.
pub struct LoadedFile {
    pub code: KnownCode,
    /// What the process adds to the file's own addresses.
    pub bias: u64,
}

#[derive(Default)]
pub struct Comparison {
    pub moved: Vec<MovedCode>,
    /// Whether a file's code belongs somewhere, and other bytes are there.
    pub has_differences: bool,
}

/// The biases that would put the file's page at `offset` at `address`. Segments can share a page.
pub fn biases(file: &CodeFile, address: u64, offset: u64) -> impl Iterator<Item = u64> {
    let offset = offset.wrapping_sub(file.start());
    let segments = file.layout().segments.iter().filter(move |segment| segment.loads(offset));
    segments.map(move |it| {
        address.wrapping_sub(offset).wrapping_add(it.offset).wrapping_sub(it.address)
    })
}

/// The bias of an executable whose code ends at `end_code`.
pub fn bias_of_executable(file: &CodeFile, end_code: u64) -> Option<u64> {
    let code = file.layout().segments.iter().filter(|segment| segment.is_code);
    Some(end_code.wrapping_sub(code.map(|segment| segment.address + segment.size).max()?))
}

/// Compares the memory at `addresses` with the code that `files` would have there. Returns `None`
/// if `read` cannot get at that memory.
pub fn compare(
    addresses: &Range<u64>,
    files: &[LoadedFile],
    read: impl Fn(u64, &mut [u8]) -> Option<()>,
) -> Option<Comparison> {
    let mut comparison = Comparison::default();
    for LoadedFile { code, bias } in files {
        let Some(file) = code.file() else { continue };
        for segment in file.layout().segments.iter().filter(|segment| segment.is_code) {
            let home = segment.address.wrapping_add(*bias);
            let shared =
                addresses.start.max(home)..addresses.end.min(home.saturating_add(segment.size));
            if shared.is_empty() || comparison.moved.iter().any(|it| it.addresses == shared) {
                continue;
            }
            let (mut is_readable, mut buffer) = (false, [0; PAGE_BYTES as usize]);
            for stretch in stretches(shared) {
                let offset = segment.offset + (stretch.start - home);
                let length =
                    (stretch.end - stretch.start).min(PAGE_BYTES - stretch.start % PAGE_BYTES);
                let found = &mut buffer[..length as usize];
                let was_read = read(stretch.start, found).is_some();
                is_readable |= was_read;
                let original = file.bytes().get(offset as usize..).unwrap_or_default();
                if was_read && reading(file.place(), || is_copy(found, original)) == Some(true) {
                    comparison.add(MovedCode { addresses: stretch, offset, code: code.clone() });
                } else {
                    comparison.has_differences = true;
                }
            }
            file.bytes().release_pages();
            is_readable.then_some(())?;
        }
    }
    Some(comparison)
}

impl Comparison {
    fn add(&mut self, next: MovedCode) {
        match self.moved.last_mut() {
            Some(last)
                if last.code.id == next.code.id
                    && last.addresses.end == next.addresses.start
                    && last.offset + (last.addresses.end - last.addresses.start) == next.offset =>
            {
                last.addresses.end = next.addresses.end;
            }
            _ => self.moved.push(next),
        }
    }
}

/// Cuts `addresses` at page boundaries, into no more pieces than can be compared.
fn stretches(addresses: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let pages = (addresses.end - addresses.start).div_ceil(PAGE_BYTES);
    let step = pages.div_ceil(MOST_COMPARED_PAGES) * PAGE_BYTES;
    let starts = (addresses.start / PAGE_BYTES * PAGE_BYTES..addresses.end).step_by(step as usize);
    starts
        .map(move |start| start.max(addresses.start)..start.saturating_add(step).min(addresses.end))
}

fn is_copy(found: &[u8], original: &[u8]) -> bool {
    let Some(original) = original.get(..found.len()) else { return false };
    let mut changed = found.iter().zip(original).filter(|(found, original)| found != original);
    found == original
        || changed
            .by_ref()
            .take(MOST_BREAKPOINTS * crate::arch::BREAKPOINT.len())
            .all(|(byte, _)| crate::arch::BREAKPOINT.contains(byte))
            && changed.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_may_differ_only_by_a_few_breakpoints() {
        let with = |byte, count| [vec![byte; count], vec![1; 64 - count]].concat();
        let verdicts = [with(1, 0), with(0xcc, 2), with(0xcc, 64), with(2, 1)];
        assert_eq!(verdicts.map(|found| is_copy(&found, &[1; 70])), [true, true, false, false]);
        assert!(!is_copy(&[1; 8], &[1; 7]));
    }

    #[test]
    fn stretches_cover_everything_once() {
        for addresses in [0x1010..0x1020, 0x1ff0..0x3001, 0x1040..0x4000_0000] {
            let all = Vec::from_iter(stretches(addresses.clone()));
            assert_eq!(all[0].start..all[all.len() - 1].end, addresses);
            assert!(all.windows(2).all(|pair| pair[0].end == pair[1].start));
            assert!(all.len() as u64 <= MOST_COMPARED_PAGES + 1);
        }
    }
}
