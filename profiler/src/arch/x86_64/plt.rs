//! Decodes the PLT stubs that each linker writes.

use super::ENDBR64;
use crate::arch::Stub;

/// The relocation whose addend is the function that picks an implementation.
pub const RESOLVER_RELOCATION: u32 = object::elf::R_X86_64_IRELATIVE;

const BND: &[u8] = &[0xf2];

/// The stub around `offset` in the `code` of a section that starts at `address`.
pub fn stub_at(code: &[u8], address: u64, offset: u64) -> Option<Stub> {
    // A stub that is one jump and two bytes of padding takes 8 bytes, and all others 16.
    let size = if matches!(code, [0xff, 0x25, _, _, _, _, 0x66 | 0xcc, ..]) { 8 } else { 16 };
    let start = offset / size * size;
    decode(code.get(start as usize..)?, address + start)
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
