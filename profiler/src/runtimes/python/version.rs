//! Tells which release of CPython a file holds.

use std::fmt;

use object::LittleEndian;
use object::read::elf::FileHeader;
use regex::bytes::Regex;

use crate::runtimes::symbols::Symbols;

/// A symbol that came with each version, newest first. The interpreter itself uses each one, so a
/// linker that drops unused code keeps it.
const FIRST_SYMBOLS: [(u8, u8, &str); 10] = [
    (3, 12, "_PyTypeAlias_Type"),
    (3, 11, "PyExc_BaseExceptionGroup"),
    (3, 10, "PyExc_EncodingWarning"),
    (3, 9, "Py_GenericAliasType"),
    (3, 8, "PyPickleBuffer_Type"),
    (3, 7, "PyContext_Type"),
    (3, 6, "PyAsyncGen_Type"),
    (3, 5, "PyCoro_Type"),
    (3, 4, "PyMem_RawMalloc"),
    (2, 7, "PyString_Type"),
];

pub struct Version {
    pub major: u8,
    pub minor: u8,
    /// What follows them: `.2` or `.0rc1`. Empty if the file does not tell.
    rest: String,
    pub is_free_threaded: bool,
}

impl Version {
    /// From the number that CPython calls `PY_VERSION_HEX`.
    pub fn from_hex(hex: u64, is_free_threaded: bool) -> Self {
        let [.., major, minor, micro, release] = hex.to_be_bytes();
        let rest = match (release >> 4, release & 0xf) {
            (0xa, serial) => format!(".{micro}a{serial}"),
            (0xb, serial) => format!(".{micro}b{serial}"),
            (0xc, serial) => format!(".{micro}rc{serial}"),
            _ => format!(".{micro}"),
        };
        Self { major, minor, rest, is_free_threaded }
    }

    /// For a file that does not state that number, as none does before 3.11.
    pub fn infer(symbols: &Symbols<'_, impl FileHeader<Endian = LittleEndian>>) -> Option<Self> {
        let (major, minor, _) =
            FIRST_SYMBOLS.into_iter().find(|(.., name)| symbols.find(name).is_some())?;
        // The linker may have made the version's text the tail of another, such as a path.
        let text = format!(r"(?-u)[^.\d]{major}\.{minor}(\.\d\d?(?:(?:a|b|rc)\d)?)\+?\x00");
        let (text, constants) = (Regex::new(&text).ok()?, symbols.section(".rodata"));
        let mut rests =
            text.captures_iter(constants.unwrap_or_default()).map(|found| found.extract().1);
        let agreed = rests.next().filter(|first| rests.all(|other| other == *first));
        let rest = agreed.map(|[rest]| String::from_utf8_lossy(rest).into_owned());
        Some(Self { major, minor, rest: rest.unwrap_or_default(), is_free_threaded: false })
    }

    /// The structures still change until the first release candidate.
    pub fn is_alpha_or_beta(&self) -> bool {
        self.rest.contains(['a', 'b'])
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = if self.is_free_threaded { "t" } else { "" };
        write!(out, "{}.{}{}{suffix}", self.major, self.minor, self.rest)
    }
}
