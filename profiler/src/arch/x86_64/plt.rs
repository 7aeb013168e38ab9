//! Decodes the PLT stubs that each linker writes.

use std::ops::Range;

use super::ENDBR64;
use crate::arch::Stub;

/// The relocation whose addend is the function that picks an implementation.
pub const RESOLVER_RELOCATION: u32 = object::elf::R_X86_64_IRELATIVE;
/// Whether stubs lie among the functions, rather than in sections of their own.
pub const IS_AMONG_FUNCTIONS: bool = false;

const BND: &[u8] = &[0xf2];
const MOST_STUBS: usize = 1 << 20;
const MOST_STRETCHES: usize = 4;

/// The stub around `offset` in the `code` of a section that starts at `address`.
pub fn stub_at(code: &[u8], address: u64, offset: u64) -> Option<Stub> {
    let size = stub_bytes(code);
    let start = offset / size * size;
    decode(code.get(start as usize..)?, address + start)
}

/// A stub that is one jump and two bytes of padding takes 8 bytes, and all others 16.
fn stub_bytes(stub: &[u8]) -> u64 {
    if matches!(stub, [0xff, 0x25, _, _, _, _, 0x66 | 0xcc, ..]) { 8 } else { 16 }
}

/// The stretches of equal stubs that make up the PLT, given the `first` address that an unbound
/// slot holds. That is in the first stub, or for mold in the header.
pub fn around<'a>(code_at: impl Fn(u64) -> &'a [u8], first: u64) -> Vec<Range<u64>> {
    let entry = first / 16 * 16;
    let code = code_at(entry);
    let header = if code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(&[0x41, 0x53]) {
        entry..entry.saturating_add(32)
    } else if code_at(entry.wrapping_sub(16)).starts_with(&[0xff, 0x35]) {
        entry.wrapping_sub(16)..entry
    } else {
        return Vec::new();
    };
    let (mut stretches, mut current, mut size) = (Vec::new(), header, 16);
    for _ in 0..MOST_STUBS {
        let (start, stub) = (current.end, code_at(current.end));
        if decode(stub, start).is_none() {
            break;
        }
        if stub_bytes(stub) != size {
            stretches.push(std::mem::replace(&mut current, start..start));
            size = stub_bytes(stub);
        }
        current.end = start.saturating_add(size);
    }
    stretches.push(current);
    stretches.truncate(MOST_STRETCHES);
    stretches
}

fn decode(stub: &[u8], address: u64) -> Option<Stub> {
    let code = stub.strip_prefix(ENDBR64).unwrap_or(stub);
    // mold first moves the relocation's index to r11.
    let code = if let [0x41, 0xbb, _, _, _, _, rest @ ..] = code { rest } else { code };
    match *code.strip_prefix(BND).unwrap_or(code) {
        [0xff, 0x25, a, b, c, d, ref rest @ ..] => {
            let next = address.wrapping_add((stub.len() - rest.len()) as u64);
            let slot = next.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            Some(Stub::JumpsThrough { slot })
        }
        [0x68, a, b, c, d, ..] => {
            Some(Stub::BindsLazily { relocation: u32::from_le_bytes([a, b, c, d]) as usize })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_linkers_stubs_are_decoded() {
        let through = |slot| Some(Stub::JumpsThrough { slot });
        assert_eq!(decode(b"\xff\x25\x10\0\0\0\x68", 0x100), through(0x116));
        assert_eq!(decode(b"\xf3\x0f\x1e\xfa\xf2\xff\x25\xf0\xff\xff\xff", 0x100), through(0xfb));
        assert_eq!(decode(b"\xf3\x0f\x1e\xfa\x41\xbb\x01\0\0\0\xff\x25\0\0\0\0", 0), through(16));
        let lazy = Some(Stub::BindsLazily { relocation: 7 });
        assert_eq!(decode(b"\xf3\x0f\x1e\xfa\x68\x07\0\0\0", 0), lazy);
        assert_eq!(decode(b"\xff\x35\x10\0\0\0", 0), None);
        assert_eq!(decode(b"\xff\x25\x10", 0), None);
    }
}
