//! Lists the files to read, and leaves out those whose names put them outside a span.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;

use crate::pprof::window;
use crate::profile::span::{Moment, Span};

/// What a profile in a folder is called. A file that the user names can be called anything.
const EXTENSIONS: [&str; 8] =
    [".pb.gz", ".pprof", ".prof", ".pb", ".folded", ".folded.gz", ".collapsed", ".cpuprofile"];
/// A name's time is cut to whole milliseconds.
const NAME_PRECISION: Duration = Duration::from_millis(1);

pub struct Input {
    pub path: PathBuf,
    /// Whether it was found in a folder, rather than named by the user.
    pub is_listed: bool,
    /// When it starts, if the agent named it.
    pub start: Option<SystemTime>,
    /// When the same agent's next file starts, by which time this one has ended.
    pub next_start: Option<SystemTime>,
}

impl Input {
    pub fn may_hold(&self, span: Span) -> bool {
        let time = |moment| match moment {
            Some(Moment::At(time)) => Some(time),
            _ => None,
        };
        let starts_later = self.start.zip(time(span.until)).is_some_and(|(it, until)| it >= until);
        let ends_earlier = (self.next_start.zip(time(span.since)))
            .is_some_and(|(end, since)| end + NAME_PRECISION <= since);
        !starts_later && !ends_earlier
    }
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

pub fn list(paths: &[PathBuf]) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    let input = |path, is_listed| Input { path, is_listed, start: None, next_start: None };
    for path in paths {
        if path.as_os_str() != "-"
            && fs::metadata(path).with_context(|| cannot_read(path))?.is_dir()
        {
            let names = profiles_in(path).with_context(|| cannot_read(path))?;
            inputs.extend(names.into_iter().map(|name| input(path.join(name), true)));
        } else {
            inputs.push(input(path.clone(), false));
        }
    }
    read_names(&mut inputs);
    Ok(inputs)
}

/// The names of the profiles directly in `folder`, sorted.
fn profiles_in(folder: &Path) -> Result<Vec<std::ffi::OsString>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let lower = name.to_string_lossy().to_ascii_lowercase();
        if !lower.starts_with('.')
            && EXTENSIONS.iter().any(|extension| lower.ends_with(extension))
            && (entry.file_type().is_ok_and(|kind| kind.is_file()) || entry.path().is_file())
        {
            names.push(name);
        }
    }
    ensure!(!names.is_empty(), "the folder has no file that ends in {}", EXTENSIONS.join(", "));
    names.sort_unstable();
    Ok(names)
}

fn read_names(inputs: &mut [Input]) {
    let mut by_agent = HashMap::<_, Vec<_>>::default();
    for Input { path, start, next_start, .. } in inputs {
        let Some((folder, name)) = path.to_str().map(|it| it.rsplit_once('/').unwrap_or(("", it)))
        else {
            continue;
        };
        if let Some((named, id)) = window::parse(name) {
            *start = Some(named);
            // A folder that was copied keeps its id, and another agent may have gone on in it.
            by_agent.entry((folder, id)).or_default().push((named, next_start));
        }
    }
    for mut windows in by_agent.into_values() {
        windows.sort_by_key(|&(start, _)| std::cmp::Reverse(start));
        let mut later = None;
        for (start, next_start) in windows {
            *next_start = later.replace(start).filter(|&later| later > start);
        }
    }
}
