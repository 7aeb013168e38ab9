//! Reads the machine code of CPUs whose instructions are words of four bytes.

/// The instructions in `code`, which starts with one.
pub fn words(code: &[u8]) -> impl ExactSizeIterator<Item = u32> + DoubleEndedIterator {
    code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes))
}

/// The same, each with its address.
pub fn placed(code: &[u8], address: u64) -> impl Iterator<Item = (u32, u64)> {
    words(code).zip((0..).map(move |index: u64| address.wrapping_add(4 * index)))
}

/// The signed number in `bits` bits of an instruction, from bit `lowest` up.
pub fn signed_field(instruction: u32, lowest: u32, bits: u32) -> i64 {
    ((instruction << (32 - lowest - bits)) as i32 >> (32 - bits)).into()
}
