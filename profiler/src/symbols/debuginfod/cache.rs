//! The folder of downloads. It is shared with elfutils, and has the same layout and control files.

use std::env;
use std::fs::{self, DirBuilder, DirEntry, File, FileTimes};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use super::RETRY_DELAY;

/// This file holds the seconds between two prunings, and was modified at the last.
const INTERVAL_FILE: &str = "cache_clean_interval_s";
const DEFAULT_INTERVAL: Duration = Duration::from_secs(24 * 3600);
const UNUSED_AGE_FILE: &str = "max_unused_age_s";
const DEFAULT_UNUSED_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
/// elfutils limits only the age, but an agent meets every program that the machine runs.
const MOST_BYTES: u64 = 16 << 30;
/// The names of what clients keep in a build id's folder start with these. The last is a draft.
const ENTRY_PREFIXES: [&str; 6] = ["debuginfo", "executable", "source", "section", "hdr-", ".tmp"];

pub struct Cache(PathBuf);

impl Cache {
    pub fn from_env() -> Self {
        Self(cache_dir())
    }

    fn path(&self, id: &str) -> PathBuf {
        self.0.join(id).join("debuginfo")
    }

    /// Marks the file as used, which reading it does not do on every mount.
    pub fn open(&self, id: &str) -> Option<File> {
        let file = File::open(self.path(id)).ok()?;
        let _ = file.set_times(FileTimes::new().set_accessed(SystemTime::now()));
        Some(file)
    }

    /// A file to download into. Without a cache, it still serves this run.
    pub fn draft(&self, id: &str) -> io::Result<NamedTempFile> {
        self.draft_inside(id).or_else(|_| NamedTempFile::new())
    }

    fn draft_inside(&self, id: &str) -> io::Result<NamedTempFile> {
        let folder = self.0.join(id);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        NamedTempFile::new_in(folder)
    }

    pub fn keep(&self, draft: NamedTempFile, id: &str) {
        if draft.persist(self.path(id)).is_ok() {
            self.prune();
        }
    }

    /// An empty file is how every client of this cache notes a miss.
    pub fn note_miss(&self, id: &str) {
        let _ = self.draft_inside(id).map(|empty| empty.persist(self.path(id)));
    }

    pub fn is_recent_miss(&self, id: &str) -> bool {
        let empty = fs::metadata(self.path(id)).ok().filter(|metadata| metadata.len() == 0);
        empty.is_some_and(|metadata| age(metadata.modified()) < RETRY_DELAY)
    }

    pub fn prune_if_due(&self) {
        let path = self.0.join(INTERVAL_FILE);
        if let Ok(mut new) = File::create_new(&path) {
            let _ = write!(new, "{}", DEFAULT_INTERVAL.as_secs());
            self.prune();
        } else if let Some(file) = self.control_file(INTERVAL_FILE)
            && age(file.metadata().and_then(|it| it.modified()))
                >= seconds_in(&file).unwrap_or(DEFAULT_INTERVAL)
            && file.set_modified(SystemTime::now()).is_ok()
        {
            self.prune();
        }
    }

    fn control_file(&self, name: &str) -> Option<File> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        File::options().read(true).custom_flags(flags).open(self.0.join(name)).ok()
    }

    /// Deletes the files that have long been unused, and the least recently used beyond the size.
    fn prune(&self) {
        let unused_age = self.control_file(UNUSED_AGE_FILE).and_then(|file| seconds_in(&file));
        let unused_age = unused_age.unwrap_or(DEFAULT_UNUSED_AGE);
        let folders: Vec<_> = entries(&self.0).filter(is_build_id_folder).collect();
        let mut files: Vec<_> = (folders.iter().flat_map(|folder| entries(&folder.path())))
            .filter(|file| {
                let name = file.file_name();
                ENTRY_PREFIXES.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
            })
            .filter_map(|file| Some((file.metadata().ok().filter(|it| it.is_file())?, file.path())))
            .map(|(metadata, path)| (age(metadata.accessed()), metadata.len(), path))
            .collect();
        files.sort();
        let mut kept_bytes = 0;
        for (unused_for, bytes, path) in files {
            if unused_for >= unused_age || (kept_bytes > 0 && kept_bytes + bytes > MOST_BYTES) {
                let _ = fs::remove_file(path);
            } else {
                kept_bytes += bytes;
            }
        }
        // Only the empty ones go.
        folders.iter().for_each(|folder| drop(fs::remove_dir(folder.path())));
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// A link is not followed, so nothing outside the cache is deleted.
fn is_build_id_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
        && entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
}

fn age(time: io::Result<SystemTime>) -> Duration {
    time.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

fn seconds_in(file: &File) -> Option<Duration> {
    io::read_to_string(file.take(32)).ok()?.trim().parse().ok().map(Duration::from_secs)
}

/// Chooses the cache's folder. Under `sudo -E`, `HOME` is another user's, where root must not
/// write.
fn cache_dir() -> PathBuf {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let is_ours = |dir: &PathBuf| {
        let existing = dir.ancestors().find_map(|dir| fs::metadata(dir).ok());
        existing.is_some_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())
    };
    set("DEBUGINFOD_CACHE_PATH").unwrap_or_else(|| {
        let home = set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
        home.filter(is_ours).unwrap_or_else(|| "/var/cache".into()).join("debuginfod_client")
    })
}
