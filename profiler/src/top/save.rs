//! The key that saves what is on screen.

use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, bail};

use crate::output::{Format, OutputRequest, Outputs, rescue};
use crate::profile::{FrameView, Profile};
use crate::usage::UsageError;

/// One format is to look at, and the other is for `report` and `diff`.
const DEFAULT_FORMATS: &[Format] = &[Format::Html, Format::Pprof];

#[derive(Clone)]
pub struct Saver {
    request: OutputRequest,
    frames: Option<FrameView>,
}

impl Saver {
    /// Checks the paths that the user gave. A folder that cannot be written is no reason not to
    /// watch, so the default ones wait for the key.
    pub fn new(request: OutputRequest, frames: Option<FrameView>) -> Result<Self> {
        if !request.paths.is_empty() && Outputs::prepare(request.clone(), "")?.uses_stdout() {
            bail!(UsageError("top draws on standard output; give -o a file".into()));
        }
        Ok(Self { request, frames })
    }

    /// Returns what to tell the user. It is also logged, so that it outlasts the screen.
    pub fn save(&self, profile: &Profile) -> String {
        let message = match self.write(profile) {
            Ok(paths) => {
                let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
                format!("Saved {}", names.join(" and "))
            }
            Err(error) => format!("Not saved: {error:#}; {}", rescue::profile(profile)),
        };
        log::info!("{message}");
        message
    }

    fn write(&self, profile: &Profile) -> Result<Vec<PathBuf>> {
        let mut request = self.request.clone();
        if request.paths.is_empty() {
            let formats = request.format.as_ref().map_or(DEFAULT_FORMATS, std::slice::from_ref);
            request.paths = unused_paths(formats);
        }
        Outputs::prepare(request, "")?.write(profile, self.frames)
    }
}

/// Makes names such as `top-20260131T120000Z.html`, with a number added if that one is taken.
fn unused_paths(formats: &[Format]) -> Vec<PathBuf> {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let time = now.replace(['-', ':'], "");
    let mut number = 1;
    loop {
        let suffix = if number > 1 { format!("-{number}") } else { String::new() };
        let path = |format: &Format| format!("top-{time}{suffix}{}", format.extensions()[0]).into();
        let paths: Vec<PathBuf> = formats.iter().map(path).collect();
        if paths.iter().all(|path| path.symlink_metadata().is_err()) {
            return paths;
        }
        number += 1;
    }
}
