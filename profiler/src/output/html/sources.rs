//! The source files that the page's frames name, and their text if the user asked for it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use serde::Serialize;

use super::stacks::FrameKey;
use crate::output::source::SourceFile;
use crate::profile::{Meta, file_name};
use crate::text::{printable, printable_path};

/// Pages get sent around, so they hold only this many lines on each side of a sampled one.
const CONTEXT_LINES: u32 = 5;
const FILES_NAMED: usize = 5;

#[derive(Serialize)]
pub struct Source<'a> {
    name: String,
    text: BTreeMap<u32, String>,
    #[serde(skip)]
    pub path: &'a str,
    #[serde(skip)]
    sampled: BTreeSet<u32>,
}

/// The files are sorted by their paths, and have no text yet.
pub fn named_by<'a>(frames: &[FrameKey<'a>]) -> Vec<Source<'a>> {
    let mut by_path = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, number) in frames.iter().filter_map(|frame| frame.line) {
        by_path.entry(path).or_default().insert(number);
    }
    let source = |(path, sampled)| Source {
        name: printable(file_name(path)).into_owned(),
        text: BTreeMap::new(),
        path,
        sampled,
    };
    by_path.into_iter().map(source).collect()
}

/// Says which files it read, since it is the profile that names them. The shares are worth showing
/// without their text, so a file that cannot be read is only a warning.
pub fn embed_text(sources: &mut [Source<'_>], meta: &Meta, folders: &[PathBuf]) {
    let end = meta.start.map(|start| start + meta.duration);
    let (mut missing, mut newer) = (Vec::new(), Vec::new());
    for source in sources {
        let file = match SourceFile::find(source.path, folders) {
            Ok(file) => file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                missing.push(printable(source.path).into_owned());
                continue;
            }
            Err(error) => {
                missing.push(format!("{} ({error})", printable(source.path)));
                continue;
            }
        };
        let around =
            |&it: &u32| it.saturating_sub(CONTEXT_LINES)..=it.saturating_add(CONTEXT_LINES);
        let numbers = source.sampled.iter().flat_map(around);
        source.text = numbers.filter_map(|it| Some((it, file.line(it)?.to_owned()))).collect();
        log::info!("Embedded {} lines of {}", source.text.len(), printable_path(&file.path));
        if file.modified.zip(end).is_some_and(|(modified, end)| modified > end) {
            newer.push(printable_path(&file.path));
        }
    }
    warn("cannot read some source files; give their folders as --source-dir", &missing);
    warn("some source files are newer than the recording, so their lines may have moved", &newer);
}

fn warn(problem: &str, files: &[String]) {
    let (named, rest) = files.split_at(files.len().min(FILES_NAMED));
    match rest.len() {
        _ if named.is_empty() => {}
        0 => log::warn!("{problem}: {}", named.join(", ")),
        more => log::warn!("{problem}: {}, and {more} more", named.join(", ")),
    }
}
