//! V8's tables from an offset in code, or in bytecode, to a position in a script.

/// From this version, an entry's first number has two flags rather than a sign.
const FIRST_WITH_FLAGS: u16 = 25;

#[derive(Clone, Copy)]
pub struct Position(pub u64);

impl Position {
    const IS_IN_CPP: u64 = 1;

    /// Each part is stored plus one, since -1 means none.
    pub fn new(script_offset: i32, inlining: i32) -> Self {
        let [offset, inlining] =
            [script_offset, inlining].map(|part| u64::from(part.wrapping_add(1) as u32));
        Self(offset << 1 | inlining << 31)
    }

    pub fn script_offset(self) -> Option<u32> {
        (self.0 & Self::IS_IN_CPP == 0).then_some(())?;
        ((self.0 >> 1) as u32 & ((1 << 30) - 1)).checked_sub(1)
    }

    /// The index of the inlined call that this position is inside.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// The position of the last entry at or before `offset`.
pub fn at(table: &[u8], major: u16, offset: u32) -> Option<Position> {
    let mut bytes = table.iter().copied();
    // The entry for a function's prologue is at -1.
    let (mut start, mut position, mut found) = (-1i64, 0i64, None);
    while let Some(first) = number(&mut bytes) {
        let step = if major >= FIRST_WITH_FLAGS { first >> 2 } else { first >> 1 };
        start = start.saturating_add(step as i64);
        if start > offset.into() {
            break;
        }
        position = position.wrapping_add(signed(number(&mut bytes)?));
        found = Some(Position(position as u64));
    }
    found
}

/// Seven bits to a byte, lowest first.
pub fn number(bytes: &mut impl Iterator<Item = u8>) -> Option<u64> {
    let mut value = 0;
    for (byte, shift) in bytes.zip((0..u64::BITS).step_by(7)) {
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

fn signed(coded: u64) -> i64 {
    (coded >> 1) as i64 ^ -((coded & 1) as i64)
}
