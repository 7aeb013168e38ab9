//! Decodes a code object's line table.
//!
//! The formats are described in CPython's `Objects/lnotab_notes.txt` and `Objects/locations.md`.

/// The line of the instruction `code_unit`, counted in two-byte units, in Python 3.`minor`.
///
/// `None` if the instruction has no line, or lies beyond a table that was cut short. Before 3.10 the
/// last entry covers all the code that is left, so only an odd length shows that a table was cut.
pub fn line(minor: u16, table: &[u8], first_line: u32, code_unit: u32) -> Option<u32> {
    let offset = u64::from(code_unit) * 2;
    let lines_down = match minor {
        ..=9 => in_lnotab(table, offset),
        10 => in_ranges(table, offset),
        _ => in_locations(table, offset),
    };
    u32::try_from(i64::from(first_line) + lines_down?).ok().filter(|&line| line != 0)
}

/// Each pair says how many bytes later the line changes, and by how much.
fn in_lnotab(table: &[u8], offset: u64) -> Option<i64> {
    let (pairs, half_a_pair) = table.as_chunks();
    let (mut start, mut line) = (0, 0);
    for &[bytes, change] in pairs {
        start += u64::from(bytes);
        if start > offset {
            return Some(line);
        }
        line += i64::from(change.cast_signed());
    }
    half_a_pair.is_empty().then_some(line)
}

/// Each pair gives the length of a range of bytes, and the change of line at its start.
fn in_ranges(table: &[u8], offset: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, 0);
    for &[bytes, change] in table.as_chunks().0 {
        let change = Some(change.cast_signed()).filter(|&change| change != NO_LINE);
        end += u64::from(bytes);
        line += i64::from(change.unwrap_or(0));
        if end > offset {
            return change.map(|_| line);
        }
    }
    None
}

/// Only the first byte of an entry has its top bit set. It holds the entry's form and its length.
fn in_locations(table: &[u8], offset: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (head, rest) = entry.split_first()?;
        let change = match (head >> 3) & 0xf {
            0..=9 => Some(0),
            form @ 10..=12 => Some(i64::from(form) - 10),
            13 | 14 => Some(signed_varint(rest)?),
            _ => None,
        };
        end += 2 * (u64::from(head & 7) + 1);
        line += change.unwrap_or(0);
        if end > offset {
            return change.map(|_| line);
        }
    }
    None
}

/// Six bits to a byte, lowest first, and the lowest of all is the sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let value = bytes[..=last].iter().rfold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) })
}
