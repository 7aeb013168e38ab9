//! How much one file may ask of us. `docs/reports.md` states these.

use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount};

/// Folded and `perf script` text are read line by line, so they may be larger than the rest.
pub const TEXT_BYTES: u64 = 4 << 30;
pub const MEMORY_BYTES: u64 = 512 << 20;
/// JSON takes several times its size once it is parsed.
pub const JSON_BYTES: u64 = 256 << 20;
pub const LINE_BYTES: u64 = 32 << 20;
/// The limit on one sample, location or string of a pprof file.
pub const ENTRY_BYTES: usize = 1 << 20;
/// The limit on strings, mappings, functions and locations together.
pub const ENTRIES: usize = 1 << 23;
/// Lines of text that are not data, such as a tool's banner.
pub const SKIPPED_LINES: u64 = 100;
/// Longer times are cut to this, so that sums of them cannot overflow.
pub const LONGEST_RECORDING: Duration = Duration::from_secs(100 * 365 * 86_400);
pub const DEPTH: usize = 32_768;
const FRAMES: usize = 1 << 27;
const NAME_BYTES: usize = 1 << 30;

/// Real profiles shrink to a tenth or so, and gzip bombs to a thousandth.
pub fn unpacked_bytes(packed: usize) -> u64 {
    (packed as u64).saturating_mul(100).clamp(64 << 20, MEMORY_BYTES)
}

pub fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it is larger than the limit of {}", HumanBytes(limit)))
}

/// Fails past `limit`, where [`Read::take`] would end as if all were well.
pub struct Capped<R> {
    reader: io::Take<R>,
    limit: u64,
}

impl<R: Read> Capped<R> {
    pub fn new(reader: R, limit: u64) -> Self {
        Self { reader: reader.take(limit + 1), limit }
    }
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if self.reader.limit() == 0 { Err(too_large(self.limit)) } else { Ok(count) }
    }
}

pub fn check_depth(depth: usize) -> Result<()> {
    ensure!(
        depth <= DEPTH,
        "a stack is deeper than the limit of {} frames",
        HumanCount(DEPTH as u64)
    );
    Ok(())
}

pub fn check_total(total: u64) -> Result<()> {
    ensure!(i64::try_from(total).is_ok(), "its counts add up to more than 2^63");
    Ok(())
}

/// What a file expands to. A small one can refer to a long name or a deep stack many times.
#[derive(Default)]
pub struct Budget {
    frames: usize,
    name_bytes: usize,
    weight: u64,
}

impl Budget {
    pub fn spend_frames(&mut self, frames: usize) -> Result<()> {
        self.frames += frames;
        let limit = HumanCount(FRAMES as u64);
        ensure!(self.frames <= FRAMES, "its stacks hold more than the limit of {limit} frames");
        Ok(())
    }

    pub fn spend_name(&mut self, bytes: usize) -> Result<()> {
        self.name_bytes += bytes;
        let limit = HumanBytes(NAME_BYTES as u64);
        ensure!(self.name_bytes <= NAME_BYTES, "its names take more than the limit of {limit}");
        Ok(())
    }

    pub fn spend_weight(&mut self, weight: u64) -> Result<()> {
        self.weight = self.weight.saturating_add(weight);
        check_total(self.weight)
    }
}
