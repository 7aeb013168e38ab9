//! Splits text into lines, and sets aside the few that a tool printed around its data.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use super::{Warnings, limits};

/// Calls `each` with the number and the text of every line, and adds that number to its errors.
pub fn for_each(
    mut source: impl BufRead,
    mut each: impl FnMut(u64, &str) -> Result<()>,
) -> Result<()> {
    let (mut bytes, mut number) = (Vec::new(), 0u64);
    loop {
        bytes.clear();
        let length = source.by_ref().take(limits::LINE_BYTES + 1).read_until(b'\n', &mut bytes)?;
        if length == 0 {
            return Ok(());
        }
        let limit = HumanBytes(limits::LINE_BYTES);
        ensure!(length as u64 <= limit.0, "line {}: longer than the limit of {limit}", number + 1);
        let text = crate::text::from_bytes(&bytes);
        // A carriage return ends a line by itself, too.
        for line in text.trim_end_matches(['\r', '\n']).split('\r') {
            number += 1;
            // Concatenated files have a byte-order mark in the middle, and DOS ended them with Ctrl-Z.
            let line = line.trim_matches(['\u{feff}', '\u{1a}']).trim_end();
            each(number, line).with_context(|| format!("line {number}"))?;
        }
    }
}

/// The lines that were not data, such as a tool's banner.
#[derive(Default)]
pub struct Skipped {
    count: u64,
    first: Option<(u64, String)>,
}

impl Skipped {
    /// Fails with `problem` once there are too many to be a tool's remarks.
    pub fn add(&mut self, number: u64, line: &str, problem: impl FnOnce() -> String) -> Result<()> {
        self.count += 1;
        let (first, _) = self.first.get_or_insert_with(|| (number, format!("{line:.60}")));
        let limit = limits::SKIPPED_LINES;
        ensure!(
            self.count <= limit,
            "{}; {limit} such lines came before it, from line {first} on",
            problem()
        );
        Ok(())
    }

    /// `kind` names what the other lines were. With more than `most` skipped, the text is none.
    pub fn finish(self, kind: &str, most: u64, warnings: &mut Warnings) -> Result<()> {
        let Some((number, line)) = self.first else { return Ok(()) };
        ensure!(self.count <= most, "line {number}: `{line}` is not {kind}");
        let more =
            if self.count > 1 { format!(", and {} more", self.count - 1) } else { String::new() };
        warnings.push(format!("skipped line {number}, `{line}`, which is not {kind}{more}"));
        Ok(())
    }
}
