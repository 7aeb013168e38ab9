//! Finds jumps in machine code without decoding it.

/// Where each `jmp rel32` and `jcc rel32` leads, in `code` that is loaded at `address`.
///
/// Bytes inside other instructions can look like a jump, so a few of the targets are chance.
pub fn far_jump_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    (0..code.len()).filter_map(move |start| {
        let operand = match code[start..] {
            [0xe9, ..] => start + 1,
            [0x0f, 0x80..=0x8f, ..] => start + 2,
            _ => return None,
        };
        let distance = i32::from_le_bytes(*code[operand..].first_chunk()?);
        address.checked_add(operand as u64 + 4)?.checked_add_signed(distance.into())
    })
}

/// The same for each call, and for each jump of any kind, which may be a tail call.
pub fn call_targets(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let others = (0..code.len()).filter_map(move |start| {
        let (length, distance) = match code[start..] {
            [0xe8, a, b, c, d, ..] => (5, i32::from_le_bytes([a, b, c, d])),
            [0xeb | 0x70..=0x7f, near, ..] => (2, (near as i8).into()),
            _ => return None,
        };
        address.checked_add(start as u64 + length)?.checked_add_signed(distance.into())
    });
    far_jump_targets(code, address).chain(others)
}

/// Where `code` leads, if it ends in a jump. `end` is the address after it.
pub fn final_jump_target(code: &[u8], end: u64) -> Option<u64> {
    let distance = match *code {
        [.., 0xe9, a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        [.., 0xeb, near] => i64::from(near as i8),
        _ => return None,
    };
    Some(end.wrapping_add_signed(distance))
}
