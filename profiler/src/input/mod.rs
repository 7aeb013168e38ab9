//! Reads saved profiles: pprof, ours or another tool's, and folded text.
//!
//! A file's content says what it is. Its name does not matter.

mod files;
mod folded;
mod labels;
mod limits;
mod pprof;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod wait_tests;

use std::io::{BufReader, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use indicatif::HumanBytes;

use crate::profile::Profile;
pub use files::{Selection, load};
use limits::Capped;

/// This much of a file is enough to tell the formats apart.
const HEAD_BYTES: u64 = 64 << 10;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keep the line numbers of other tools' pprof files. Our own files always keep theirs.
    pub lines: bool,
    /// Which of a pprof file's values to read, instead of its default.
    pub sample_type: Option<String>,
}

/// Reads one profile. A byte slice will do as `source`.
pub fn read(mut source: impl Read, options: &Options) -> Result<Profile> {
    let head = read_head(&mut source)?;
    if head.starts_with(b"PERFILE2") {
        bail!("it is perf's raw data; fold it with `perf script | inferno-collapse-perf`");
    }
    let whole = head.chain(source);
    if head.starts_with(GZIP_MAGIC) {
        let bytes = unpack(&read_all(whole)?)?;
        if pprof::starts(&read_head(&bytes[..])?) {
            pprof::read(&bytes, options)
        } else {
            read_text(&bytes[..])
        }
    } else if pprof::starts(&head) {
        pprof::read(&read_all(whole)?, options)
    } else {
        read_text(whole)
    }
}

fn read_text(source: impl Read) -> Result<Profile> {
    // PowerShell saves redirected text as UTF-16, with a byte-order mark.
    let mut text = DecodeReaderBytes::new(Capped::new(source, limits::TEXT_BYTES));
    let head = read_head(&mut text)?;
    folded::read(BufReader::with_capacity(64 << 10, head.chain(text)))
        .map_err(|error| other_format(&head).unwrap_or(error))
}

fn read_head(source: impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    source.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

fn read_all(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Capped::new(source, limits::MEMORY_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>> {
    let limit = limits::unpacked_bytes(packed.len());
    let mut bytes = Vec::new();
    (MultiGzDecoder::new(packed).take(limit + 1).read_to_end(&mut bytes))
        .context("its gzip data is damaged or cut short")?;
    if bytes.len() as u64 > limit {
        let limit = HumanBytes(limit);
        bail!("it unpacks to more than the limit of {limit}; if you trust it, gunzip it first");
    }
    ensure!(!bytes.starts_with(GZIP_MAGIC), "it is gzipped twice; gunzip it first");
    Ok(bytes)
}

/// A better error than "line 1 has no count", for a file that never was folded text.
fn other_format(head: &[u8]) -> Option<anyhow::Error> {
    let drawn = [&b"<?xml"[..], b"<svg", b"<!DOCTYPE", b"<!doctype", b"{\""];
    if drawn.iter().any(|start| head.starts_with(start)) {
        Some(anyhow!("SVG, HTML and JSON cannot be read back; record with -o profile.pb.gz"))
    } else {
        head.contains(&0).then(|| anyhow!("it is neither pprof nor folded text"))
    }
}
