//! The outputs that the user asked for: checked before the work, written after it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Destination, Format};
use crate::profile::{FrameView, Profile};
use crate::usage::UsageError;

/// The outputs as the user named them, not yet checked.
#[derive(Clone, Debug)]
pub struct OutputRequest {
    pub paths: Vec<PathBuf>,
    /// The format of the paths whose extension names none.
    pub format: Option<Format>,
}

#[derive(Debug)]
pub struct Outputs(Vec<(Destination, Format)>);

impl Outputs {
    /// Checks every path and format, and leaves nothing on disk.
    ///
    /// Without `-o`, the output is `default_path`, with the extension of `--format`. Standard
    /// output gets the table if it is that default, and folded text otherwise.
    pub fn prepare(request: OutputRequest, default_path: &str) -> Result<Self> {
        let stream_format = if default_path == "-" { Format::Text } else { Format::Folded };
        let mut paths = request.paths;
        if paths.is_empty() {
            paths.push(match (request.format, default_path.split_once('.')) {
                (Some(format), Some((stem, _))) => [stem, format.extensions()[0]].concat().into(),
                _ => default_path.into(),
            });
        }
        let mut outputs: Vec<(Destination, Format)> = Vec::new();
        for path in paths {
            let destination = Destination::check(&path)?;
            let format = (Format::of_path(&path).or(request.format))
                .or((!destination.is_file()).then_some(stream_format))
                .ok_or_else(|| unknown_format(&path))?;
            if format == Format::Pprof && destination.is_terminal() {
                bail!(UsageError("pprof is binary; redirect it, or use -o profile.pb.gz".into()));
            }
            match outputs.iter().find(|(other, _)| other.is_same_as(&destination)) {
                Some((other, other_format)) if *other_format != format => bail!(UsageError(
                    format!("{} and {} are one file", other.path().display(), path.display())
                )),
                Some(_) => {}
                None => outputs.push((destination, format)),
            }
        }
        // A pipe can block for ever, and must not hold the files up.
        outputs.sort_by_key(|(destination, _)| !destination.is_file());
        Ok(Self(outputs))
    }

    pub fn uses_stdout(&self) -> bool {
        self.0.iter().any(|(destination, _)| destination.is_stdout())
    }

    pub fn has_stream(&self) -> bool {
        self.0.iter().any(|(destination, _)| !destination.is_file())
    }

    /// Whether whatever is written now reaches nobody.
    pub fn are_abandoned(&self) -> bool {
        self.0.iter().all(|(destination, _)| destination.is_abandoned())
    }

    /// Separates the regular files from the rest, which can block for ever.
    pub fn into_files_and_streams(self) -> (Self, Self) {
        let (files, streams) = self.0.into_iter().partition(|(it, _)| it.is_file());
        (Self(files), Self(streams))
    }

    pub fn writes_to(&self, other: &Destination) -> bool {
        self.0.iter().any(|(destination, _)| destination.is_same_as(other))
    }

    /// Whether any output shows more of a sample's origin than its root frames.
    pub fn needs_threads(&self) -> bool {
        self.formats().any(Format::shows_threads)
    }

    pub fn formats(&self) -> impl Iterator<Item = Format> {
        self.0.iter().map(|&(_, format)| format)
    }

    /// Writes every output that can be written, and returns their paths, standard output aside.
    pub fn write(&self, profile: &Profile, frames: Option<FrameView>) -> Result<Vec<PathBuf>> {
        self.write_with(|format, out| format.write(&profile.view(format.frame_view(frames)), out))
    }

    /// As [`Self::write`], with what `content` produces for each format.
    pub fn write_with(
        &self,
        content: impl Fn(Format, &mut dyn Write) -> io::Result<()>,
    ) -> Result<Vec<PathBuf>> {
        let (mut written, mut failures) = (Vec::new(), Vec::new());
        for (destination, format) in &self.0 {
            match destination.write(|out| content(*format, out)) {
                Ok(()) if destination.is_stdout() => {}
                Ok(()) => written.push(destination.path().to_owned()),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        if failures.is_empty() {
            return Ok(written);
        }
        written.iter().for_each(|path| log::info!("Wrote {}", path.display()));
        bail!(failures.join("\n"))
    }
}

fn unknown_format(path: &Path) -> UsageError {
    let known: Vec<_> = Format::ALL.iter().map(|it| it.extensions()[0]).collect();
    UsageError(format!(
        "the name {} gives no format; end it in one of {}, or add --format",
        path.display(),
        known.join(", ")
    ))
}
