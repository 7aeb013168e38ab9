//! Keeps text from users and profiled processes from acting on whatever shows it.

use std::borrow::Cow;
use std::path::Path;

/// Replaces whatever a terminal, an XML parser or a line-based reader would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if text.contains(is_active) { text.replace(is_active, "\u{fffd}").into() } else { text.into() }
}

/// Makes a path printable. A line break in one that a target chose would start a new message.
pub fn printable_path(path: impl AsRef<Path>) -> String {
    printable(&path.as_ref().to_string_lossy()).into_owned()
}

/// As [`String::from_utf8_lossy`], which is several times slower on valid text.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}
