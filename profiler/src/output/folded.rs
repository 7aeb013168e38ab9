//! Folded text: `comm;outermost;...;innermost COUNT`.

use std::fmt::Display;
use std::io::{self, Write};

use crate::profile::{Profile, ShownFrame, ShownFrameId, ShownFrames};

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frames = ShownFrames::new(profile);
    let lines = (frames.merged(|sample| sample.tally).into_iter())
        .map(|(stack, tally)| (stack, profile.meta.value(tally)))
        .filter(|&(_, value)| value > 0);
    write_lines(&frames, lines, out)
}

pub fn write_lines(
    frames: &ShownFrames<'_>,
    lines: impl Iterator<Item = (Box<[ShownFrameId]>, impl Display)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let labels: Vec<_> = frames.all().iter().map(ShownFrame::folded_label).collect();
    let mut line = String::new();
    for (stack, value) in lines {
        line.clear();
        for frame in &stack {
            line.push_str(&labels[frame.0 as usize]);
            line.push(';');
        }
        line.pop();
        // Readers would take these for a comment and a byte-order mark.
        match line.strip_prefix(['#', '\u{feff}']) {
            Some(rest) => writeln!(out, "_{rest} {value}")?,
            None => writeln!(out, "{line} {value}")?,
        }
    }
    Ok(())
}
