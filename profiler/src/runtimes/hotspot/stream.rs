//! HotSpot's compressed streams: its scopes and its tables of lines.

/// From this version, no byte of a number is zero.
const FIRST_WITHOUT_ZEROS: u16 = 20;
/// A byte from this value up is followed by another, unless it is the fifth.
const FIRST_HIGH_BYTE: u32 = 192;
/// In a table of lines, two whole numbers follow this byte.
const LONG_ENTRY: u8 = 0xff;
/// A method has at most 64 KiB of bytecode.
const MOST_LINES: usize = 1 << 16;

/// A number in the UNSIGNED5 coding of Pack200.
pub fn number(bytes: &mut impl Iterator<Item = u8>, major: u16) -> Option<u32> {
    let (excluded, mut sum) = (u32::from(major >= FIRST_WITHOUT_ZEROS), 0u32);
    for (index, byte) in bytes.take(5).map(u32::from).enumerate() {
        sum = sum.wrapping_add(byte.checked_sub(excluded)? << (6 * index));
        if byte < FIRST_HIGH_BYTE || index == 4 {
            return Some(sum);
        }
    }
    None
}

fn signed(bytes: &mut impl Iterator<Item = u8>, major: u16) -> Option<i32> {
    number(bytes, major).map(|coded| (coded >> 1) as i32 ^ -((coded & 1) as i32))
}

/// The line of the bytecode at an index. The entries need not be in order.
pub fn line(mut table: impl Iterator<Item = u8>, major: u16, index: u32) -> Option<u32> {
    let (mut start, mut line) = (0i32, 0i32);
    let next_entry = || {
        let steps = match table.next()? {
            0 => return None,
            LONG_ENTRY => (signed(&mut table, major)?, signed(&mut table, major)?),
            byte => ((byte >> 3).into(), (byte & 7).into()),
        };
        (start, line) = (start.wrapping_add(steps.0), line.wrapping_add(steps.1));
        Some((start as u32, line as u32))
    };
    let entries = std::iter::from_fn(next_entry).take(MOST_LINES);
    Some(entries.filter(|&(start, _)| start <= index).max_by_key(|&(start, _)| start)?.1)
}
