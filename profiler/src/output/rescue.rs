//! Keeps a recording that could not be written where the user asked.
//!
//! The places are shared with other users, so each file or folder is new, has a random name, and is
//! for its owner alone.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::Builder;

use super::pprof;
use crate::profile::Profile;
use crate::sudo::give_to_invoker;

const PREFIX: &str = "profiler-";
const RANDOM_CHARS: usize = 10;
/// These are tried after `$TMPDIR`. The first outlasts a reboot, and the third needs no disk.
const PLACES: [&str; 4] = ["/var/tmp", "/tmp", "/dev/shm", "."];

/// Saves `profile` for `report`, and returns a sentence that says what became of it.
pub fn profile(profile: &Profile) -> String {
    describe("the profile", file(".pb.gz", &pprof::encode(profile)))
}

/// Says where `what` was saved, or why it was not.
pub fn describe(what: &str, saved: Result<PathBuf>) -> String {
    match saved {
        Ok(path) => format!("saved {what} instead in {}", path.display()),
        Err(error) => format!("could not save {what} elsewhere: {error}"),
    }
}

pub fn file(suffix: &str, body: &[u8]) -> Result<PathBuf> {
    in_first_place(|place| {
        let mut builder = Builder::new();
        builder.prefix(PREFIX).rand_bytes(RANDOM_CHARS).suffix(suffix);
        let file = builder.tempfile_in(place)?;
        fill(file.as_file(), body)?;
        Ok(file.keep()?.1)
    })
}

/// Saves each body under its name, in a new folder.
pub fn folder(files: &[(String, &[u8])]) -> Result<PathBuf> {
    in_first_place(|place| {
        let mut builder = Builder::new();
        builder.prefix(PREFIX).rand_bytes(RANDOM_CHARS).permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(place)?;
        let no_link = libc::O_NOFOLLOW | libc::O_DIRECTORY;
        let handle = File::options().read(true).custom_flags(no_link).open(folder.path())?;
        for (name, body) in files {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            fill(&rustix::fs::openat(&handle, name, flags, Mode::RUSR | Mode::WUSR)?.into(), body)?;
        }
        give_to_invoker(&handle);
        Ok(folder.keep())
    })
}

fn fill(mut file: &File, body: &[u8]) -> io::Result<()> {
    file.write_all(body)?;
    give_to_invoker(file);
    file.sync_data()
}

fn in_first_place(save: impl Fn(&Path) -> io::Result<PathBuf>) -> Result<PathBuf> {
    // A soft limit on a file's size is ours to lift.
    let limit = getrlimit(Resource::Fsize);
    let _ = setrlimit(Resource::Fsize, Rlimit { current: limit.maximum, ..limit });
    let chosen = std::env::var_os("TMPDIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    let mut failures = Vec::new();
    for place in chosen.into_iter().chain(PLACES.map(PathBuf::from)) {
        match save(&place) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{} ({})", place.display(), error.kind())),
        }
    }
    bail!("tried {}", failures.join(", "))
}
