//! Reads saved profiles: pprof, folded text, `perf script` text, speedscope's files and V8's.
//!
//! A file's content says what it is. Its name does not matter.

mod counts;
mod cpuprofile;
mod files;
mod folded;
mod labels;
mod limits;
mod lines;
mod listing;
mod parallel;
mod perf_script;
mod pprof;
mod recognise;
mod speedscope;
mod stacks;
#[cfg(test)]
mod tests;
mod tree;
#[cfg(test)]
mod wait_tests;

use std::io::{BufReader, Read};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::bufread::MultiGzDecoder;
use indicatif::HumanBytes;

use crate::profile::{Profile, Slice};
pub use files::{Selection, load, make_rereadable};
use limits::Capped;
use recognise::{Json, Text};

/// This much of a file is enough to tell the formats apart.
const HEAD_BYTES: u64 = 64 << 10;
/// The length of the time slices for a format that gives each sample's own time.
const SLICE: Duration = Duration::from_millis(10);
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Keep the line numbers of other tools' files. Our own files always keep theirs.
    pub lines: bool,
    /// Which of a pprof file's values, or of perf's events, to read, instead of its default.
    pub sample_type: Option<String>,
    /// The file must hold a pair of profiles, of which this one is read.
    pub side: Option<Side>,
    /// [`load`] sets this from [`Selection::keeps_addresses`].
    pub drops_addresses: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// What the user should know about how a file was read.
type Warnings = Vec<String>;

/// Reads one profile, and drops its warnings. A byte slice will do as `source`.
#[cfg(any(test, fuzzing))]
pub fn read(source: impl Read, options: &Options) -> Result<Profile> {
    read_noting(source, options, &mut Warnings::new())
}

fn read_noting(
    mut source: impl Read,
    options: &Options,
    warnings: &mut Warnings,
) -> Result<Profile> {
    let head = read_head(&mut source)?;
    let whole = head.chain(source);
    if head.starts_with(GZIP_MAGIC) {
        let bytes = unpack(&read_all(whole)?)?;
        match is_pprof(&bytes[..bytes.len().min(HEAD_BYTES as usize)], options)? {
            true => pprof::read(&bytes, options, warnings),
            false => read_text(&bytes[..], options, warnings),
        }
    } else if is_pprof(&head, options)? {
        pprof::read(&read_all(whole)?, options, warnings)
    } else {
        read_text(whole, options, warnings)
    }
}

fn is_pprof(head: &[u8], options: &Options) -> Result<bool> {
    recognise::refuse_known_binary(head)?;
    let is_pprof = pprof::starts(head);
    ensure!(!is_pprof || options.side.is_none(), folded::NO_PAIR);
    Ok(is_pprof)
}

fn read_text(source: impl Read, options: &Options, warnings: &mut Warnings) -> Result<Profile> {
    // PowerShell saves redirected text as UTF-16, with a byte-order mark.
    let mut text = DecodeReaderBytes::new(Capped::new(source, limits::TEXT_BYTES));
    let head = read_head(&mut text)?;
    let text = BufReader::with_capacity(64 << 10, head.chain(text));
    match recognise::text(&head)? {
        Text::Folded => {
            folded::read(text, options.side, warnings).map_err(|error| match head.contains(&0) {
                true => anyhow::anyhow!(
                    "it is neither pprof nor folded text, nor another format that can be read"
                ),
                false => error,
            })
        }
        _ if options.side.is_some() => bail!(folded::NO_PAIR),
        Text::PerfScript => perf_script::read(text, options, warnings),
        Text::Json => {
            let mut bytes = Vec::new();
            Capped::new(text, limits::JSON_BYTES).read_to_end(&mut bytes)?;
            let json = crate::text::from_bytes(&bytes);
            let json = json.trim_start_matches('\u{feff}');
            match recognise::json(json)? {
                Json::CpuProfile => cpuprofile::read(json, options),
                Json::Speedscope => speedscope::read(json, options, warnings),
            }
        }
    }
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

/// The time slice of a sample that was taken this long after the start.
fn slice_at(offset: Duration) -> Slice {
    let start = offset - Duration::from_nanos((offset.as_nanos() % SLICE.as_nanos()) as u64);
    Slice { start, end: start + SLICE }
}

/// Cuts the last of the slices from [`slice_at`] short, to end with the profile.
fn ending_on_time(mut profile: Profile) -> Profile {
    for slice in &mut profile.slices {
        slice.end = slice.end.min(profile.meta.duration).max(slice.start);
    }
    profile
}
