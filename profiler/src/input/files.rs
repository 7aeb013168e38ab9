//! Reads files and folders into one profile.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};
use tempfile::NamedTempFile;

use super::listing::{self, Input, cannot_read};
use super::{Options, Warnings, limits, parallel};
use crate::profile::filter::Filter;
use crate::profile::span::{Fit, Span};
use crate::profile::units::{self, local_times};
use crate::profile::{Half, Merger, Profile, Slices};
use crate::terminal;
use crate::text::{printable, printable_path};

/// A folder of another tool's files could earn the same warning thousands of times.
const MOST_WARNINGS: usize = 10;

/// What to take from the files.
#[derive(Debug)]
pub struct Selection {
    pub options: Options,
    pub filter: Filter,
    pub span: Span,
    pub half: Option<Half>,
    pub slices: Slices,
    /// Without their addresses, stacks that differ only within a function merge, which saves memory.
    pub keeps_addresses: bool,
}

/// What one file gives.
struct Part {
    profile: Profile,
    warnings: Warnings,
    had_samples: bool,
    /// When the whole file starts and ends.
    times: Option<(SystemTime, SystemTime)>,
    /// How the span took its slices; `None` if it took none.
    fit: Option<Fit>,
}

/// Reads, filters and merges. `-` is standard input.
pub fn load(paths: &[PathBuf], selection: &Selection) -> Result<Profile> {
    let mut inputs = listing::list(paths)?;
    let mut span = selection.span;
    let mut copies = Vec::new();
    if span.counts_from_start() && inputs.len() > 1 {
        for input in inputs.iter_mut().filter(|input| !input.is_listed) {
            copies.extend(make_rereadable(&mut input.path)?);
        }
        span = earliest_start(&inputs, &selection.options)?.map_or(span, |it| span.anchored_at(it));
    }
    let named = inputs.iter().filter_map(|input| input.start);
    let mut sum = Sum::new(selection.slices, named.clone().min().zip(named.max()));
    inputs.retain(|input| input.may_hold(span));

    let progress = ProgressBar::new(inputs.len() as u64).with_finish(ProgressFinish::AndClear);
    let progress =
        if inputs.len() > 1 { terminal::show_progress(progress) } else { ProgressBar::hidden() };
    parallel::map(
        &inputs,
        |input| select(input, selection, span),
        |parts| {
            progress.wrap_iter(inputs.iter().zip(parts)).try_for_each(|(input, part)| {
                part?.map_or(Ok(()), |part| sum.add(part, &input.path))
            })
        },
    )?;
    drop(progress);

    let profile = sum.finish(span, &selection.filter);
    Ok(match selection.half {
        Some(half) => profile.half(half),
        None => profile,
    })
}

/// If `path` is a stream, copies it to a file and points `path` there, for as long as that is kept.
pub fn make_rereadable(path: &mut PathBuf) -> Result<Option<NamedTempFile>> {
    let is_stdin = path.as_os_str() == "-";
    if !is_stdin && (path.is_file() || path.is_dir()) {
        return Ok(None);
    }
    let copy = || -> Result<_> {
        let stream: Box<dyn io::Read> =
            if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(&path)?) };
        let mut file = NamedTempFile::new()?;
        io::copy(&mut limits::Capped::new(stream, limits::MEMORY_BYTES), &mut file)?;
        Ok(file)
    };
    let file = copy().with_context(|| cannot_read(path))?;
    *path = file.path().to_owned();
    Ok(Some(file))
}

/// Of the files whose names give their start, only the first is opened.
fn earliest_start(inputs: &[Input], options: &Options) -> Result<Option<SystemTime>> {
    let first_named = inputs.iter().filter_map(|input| input.start).min();
    let mut starts = Vec::new();
    for input in inputs.iter().filter(|input| input.start.is_none() || input.start == first_named) {
        let opened = open(input, options)?;
        starts.extend(opened.and_then(|(profile, _)| profile.meta.start).or(input.start));
    }
    Ok(starts.into_iter().min())
}

fn select(input: &Input, selection: &Selection, span: Span) -> Result<Option<Part>> {
    let options =
        Options { drops_addresses: !selection.keeps_addresses, ..selection.options.clone() };
    let Some((mut profile, warnings)) = open(input, &options)? else { return Ok(None) };
    let times = profile.meta.start.map(|start| (start, start + profile.meta.duration));
    let had_samples = !profile.samples.is_empty();
    let mut narrow = || {
        selection.filter.apply(&mut profile)?;
        if span.is_everything() {
            return Ok(Some(Fit::Middle));
        }
        let fit = span.fit(&profile)?;
        fit.map_or(Ok(()), |fit| span.apply(fit, &mut profile))?;
        anyhow::Ok(fit)
    };
    let fit = narrow().with_context(|| format!("cannot filter {}", input.path.display()))?;
    Ok(Some(Part { profile, warnings, had_samples, times, fit }))
}

/// Returns `None` for a file that has gone from its folder, since the agent deletes its oldest.
fn open(input: &Input, options: &Options) -> Result<Option<(Profile, Warnings)>> {
    let (path, mut warnings) = (&input.path, Warnings::new());
    let mut read = || {
        if path.as_os_str() == "-" {
            return super::read_noting(io::stdin().lock(), options, &mut warnings).map(Some);
        }
        let file = match File::open(path) {
            Err(error) if input.is_listed && error.kind() == ErrorKind::NotFound => {
                return Ok(None);
            }
            file => file?,
        };
        ensure!(
            file.metadata()?.len() <= limits::TEXT_BYTES,
            limits::too_large(limits::TEXT_BYTES)
        );
        let mut profile = super::read_noting(file, options, &mut warnings)?;
        if profile.meta.subject.is_empty() {
            profile.meta.subject =
                path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        }
        Ok(Some(profile))
    };
    Ok(read().with_context(|| cannot_read(path))?.map(|profile| (profile, warnings)))
}

/// The parts so far.
struct Sum {
    slices: Slices,
    merger: Merger,
    /// The strictest fit that any file had. Only files with that fit are in the merger.
    fit: Option<Fit>,
    had_samples: bool,
    /// The first and the last time that the inputs are known to hold, in the span or not.
    times: Option<(SystemTime, SystemTime)>,
    warnings: usize,
}

impl Sum {
    fn new(slices: Slices, times: Option<(SystemTime, SystemTime)>) -> Self {
        let merger = Merger::keeping(slices);
        Self { slices, merger, fit: None, had_samples: false, times, warnings: 0 }
    }

    fn add(&mut self, part: Part, path: &Path) -> Result<()> {
        for warning in part.warnings.iter().take(MOST_WARNINGS - self.warnings) {
            log::warn!("{}: {}", printable_path(path), printable(warning));
            self.warnings += 1;
        }
        self.had_samples |= part.had_samples;
        let both = self.times.into_iter().chain(part.times);
        self.times = both.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let Some(fit) = part.fit.filter(|&fit| self.fit.is_none_or(|best| fit <= best)) else {
            return Ok(());
        };
        if self.fit.replace(fit) != Some(fit) {
            self.merger = Merger::keeping(self.slices);
        }
        self.merger.add(part.profile, &path.to_string_lossy())
    }

    fn finish(self, span: Span, filter: &Filter) -> Profile {
        let mut profile = self.merger.finish();
        filter.apply_to_merged(&mut profile);
        let (start, duration) = (profile.meta.start, profile.meta.duration);
        let used = start.map(|start| format!(", {}", local_times(start, start + duration)));
        match self.fit {
            _ if span.is_everything() => {}
            Some(Fit::Middle) => {
                log::info!("Showing {}{}", units::time(duration), used.unwrap_or_default())
            }
            Some(Fit::Overlap) => log::warn!(
                "the span holds the middle of no time slice, so this shows the slices that overlap it: {}{}",
                units::time(duration),
                used.unwrap_or_default()
            ),
            None => {
                let covered = self.times.map(|(first, last)| {
                    format!("; the input runs from {}", local_times(first, last))
                });
                log::warn!("no samples match the span{}", covered.unwrap_or_default());
                return profile;
            }
        }
        if profile.samples.is_empty() {
            log::warn!(
                "{}",
                if self.had_samples {
                    "no samples match the filters"
                } else {
                    "the input holds no samples"
                }
            );
        }
        profile
    }
}
