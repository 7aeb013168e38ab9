//! Reads the source files that a profile names, to show their lines beside their shares.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use encoding_rs_io::DecodeReaderBytes;
use indicatif::HumanBytes;

use crate::text::printable;

const LARGEST_SOURCE_BYTES: u64 = 16 << 20;
const TAB: &str = "    ";

pub struct SourceFile {
    /// Where the file was found, which may not be where the profile says.
    pub path: PathBuf,
    pub modified: Option<SystemTime>,
    lines: Vec<String>,
}

impl SourceFile {
    /// Looks in each of `folders` for the longest ending of `recorded` that is there, since a
    /// checkout is seldom where the program was built. Failing that, it reads `recorded` itself.
    pub fn find(recorded: &str, folders: &[PathBuf]) -> io::Result<Self> {
        let parts = Path::new(recorded).components();
        let parts: Vec<_> = parts.filter(|part| matches!(part, Component::Normal(_))).collect();
        let endings = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
        let mut places = endings.flat_map(|end| folders.iter().map(move |it| it.join(&end)));
        Self::read(places.find(|path| path.is_file()).unwrap_or_else(|| recorded.into()))
    }

    fn read(path: PathBuf) -> io::Result<Self> {
        // A profile can name any path. Opening a pipe blocks, and so can reading one of the
        // kernel's files, which claim to be empty.
        let metadata = fs::metadata(&path)?;
        if !metadata.is_file() || metadata.len() == 0 {
            return Err(io::Error::other("it is empty, or not a regular file"));
        }
        if metadata.len() > LARGEST_SOURCE_BYTES {
            let limit = HumanBytes(LARGEST_SOURCE_BYTES);
            return Err(io::Error::other(format!("it is larger than the limit of {limit}")));
        }
        let mut bytes = Vec::new();
        DecodeReaderBytes::new(File::open(&path)?.take(metadata.len())).read_to_end(&mut bytes)?;
        let shown = |line: &str| printable(line.replace('\t', TAB).trim_end()).into_owned();
        let lines = String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .lines()
            .map(shown)
            .collect();
        Ok(Self { path, modified: metadata.modified().ok(), lines })
    }

    /// The printable text of a line. The first line's number is 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}
