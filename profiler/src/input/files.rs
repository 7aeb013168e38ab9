//! Reads files and folders into one profile.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressFinish};

use super::{Options, limits};
use crate::profile::filter::{Filter, Moment, Span};
use crate::profile::{Merger, Profile};
use crate::terminal;

/// What a profile in a folder is called. A file that the user names can be called anything.
const EXTENSIONS: [&str; 7] =
    [".pb.gz", ".pprof", ".prof", ".pb", ".folded", ".folded.gz", ".collapsed"];
/// How far a file server's clock may lag behind that of the machine that was recorded.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// What to take from the files.
#[derive(Debug)]
pub struct Selection {
    pub options: Options,
    pub filter: Filter,
    pub span: Span,
    /// A week of time slices takes memory, and most formats show none.
    pub keeps_slices: bool,
}

/// Reads, filters and merges. `-` is standard input.
pub fn load(paths: &[PathBuf], selection: &Selection) -> Result<Profile> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let listed = list(path, selection.span.since).with_context(|| cannot_read(path))?;
            files.extend(listed.into_iter().map(|file| (file, true)));
        } else {
            files.push((path.clone(), false));
        }
    }
    let progress = ProgressBar::new(files.len() as u64).with_finish(ProgressFinish::AndClear);
    let progress =
        if files.len() > 1 { terminal::show_progress(progress) } else { ProgressBar::hidden() };

    // An offset from the start can only be placed once the earliest file is known.
    let (absolute, relative) = selection.span.split();
    let needs_slices = selection.keeps_slices || !relative.is_everything();
    let mut merger = if needs_slices { Merger::default() } else { Merger::without_slices() };
    let mut has_samples = false;
    for (path, is_listed) in progress.wrap_iter(files.into_iter()) {
        let mut profile = match open(&path, &selection.options) {
            // The agent deletes its oldest files as it goes.
            Err(error) if is_listed && is_missing(&error) => continue,
            profile => profile.with_context(|| cannot_read(&path))?,
        };
        has_samples |= !profile.samples.is_empty();
        let is_in_span = (selection.filter.apply(&mut profile))
            .and_then(|()| absolute.apply(&mut profile))
            .with_context(|| format!("cannot filter {}", path.display()))?;
        if is_in_span {
            merger.add(profile, &path.to_string_lossy())?;
        }
    }
    let mut profile = merger.finish();
    relative.apply(&mut profile).context("cannot filter the input")?;
    selection.filter.apply_to_merged(&mut profile);

    if profile.samples.is_empty() {
        log::warn!("{}", why_empty(selection, has_samples));
    }
    Ok(profile)
}

fn why_empty(selection: &Selection, files_have_samples: bool) -> &'static str {
    if !selection.span.is_everything() {
        "no samples match; a time such as 15m counts back from now, and +15s from the start"
    } else if files_have_samples {
        "no samples match the filters"
    } else {
        "the input holds no samples"
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn is_missing(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::NotFound)
}

fn open(path: &Path, options: &Options) -> Result<Profile> {
    if path.as_os_str() == "-" {
        return super::read(io::stdin().lock(), options);
    }
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= limits::TEXT_BYTES, limits::too_large(limits::TEXT_BYTES));
    let mut profile = super::read(file, options)?;
    if profile.meta.subject.is_empty() {
        profile.meta.subject = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    }
    Ok(profile)
}

/// The profiles directly in `folder`, by name, without those last written well before `since`.
fn list(folder: &Path, since: Option<Moment>) -> Result<Vec<PathBuf>> {
    let mut files: Vec<(PathBuf, SystemTime)> = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_ascii_lowercase();
        if !name.starts_with('.')
            && EXTENSIONS.iter().any(|extension| name.ends_with(extension))
            && let Ok(metadata) = fs::metadata(entry.path())
            && metadata.is_file()
        {
            files.push((entry.path(), metadata.modified()?));
        }
    }
    ensure!(!files.is_empty(), "the folder has no file that ends in {}", EXTENSIONS.join(", "));
    if let Some(Moment::At(since)) = since {
        files
            .retain(|(_, written)| !since.duration_since(*written).is_ok_and(|it| it > CLOCK_SKEW));
    }
    files.sort();
    Ok(files.into_iter().map(|(path, _)| path).collect())
}
