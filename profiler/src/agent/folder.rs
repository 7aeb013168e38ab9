//! Keeps a folder of windows, one pprof file each, within an age and a size.
//!
//! A file is named `START-ID.pb.gz`. The id is the folder's own, kept in its marker file, so a
//! restarted agent knows its earlier files from all others, copies from another agent included.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::sink::{Contents, Outcome, Payload, Sink};
use super::{lock, random};
use crate::output::pprof;
use crate::profile::{FrameView, Profile};
use crate::sudo;

const MARKER: &str = ".profiler-agent";
const ID_LEN: usize = 8;

pub struct Folder {
    path: PathBuf,
    id: String,
    keep: Duration,
    max_bytes: u64,
    inventory: Mutex<Inventory>,
    /// The lock on this file keeps a second agent out of the folder.
    _marker: File,
}

/// Remembers the agent's files, so that the folder is listed only once.
#[derive(Default)]
struct Inventory {
    /// The files are sorted by name, and so by age.
    sizes: BTreeMap<String, u64>,
    total_bytes: u64,
}

impl Inventory {
    fn insert(&mut self, name: String, bytes: u64) {
        self.total_bytes += bytes;
        self.total_bytes -= self.sizes.insert(name, bytes).unwrap_or(0);
    }
}

impl Folder {
    pub fn open(path: &Path, keep: Duration, max_bytes: u64) -> Result<Self> {
        let open = || -> Result<Self> {
            create_folder(path)?;
            let (marker, id) = claim(&path.join(MARKER))?;
            let (path, inventory) = (path.to_owned(), Mutex::default());
            let folder = Self { path, id, keep, max_bytes, inventory, _marker: marker };
            folder.create_draft()?;
            fs::remove_file(folder.draft_path())?;
            folder.take_inventory()?;
            Ok(folder)
        };
        open().with_context(|| format!("cannot keep profiles in {}", path.display()))
    }

    fn take_inventory(&self) -> io::Result<()> {
        let mut inventory = lock(&self.inventory);
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if let Ok(name) = entry.file_name().into_string()
                && self.start_of(&name).is_some()
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
            {
                inventory.insert(name, metadata.len());
            }
        }
        Ok(())
    }

    /// A name such as `2030-01-31T120000.000Z-1a2b3c4d.pb.gz`. scp and tar would misread colons.
    fn name_of(&self, start: SystemTime) -> String {
        let time = humantime::format_rfc3339_millis(start).to_string().replace(':', "");
        format!("{time}-{}.pb.gz", self.id)
    }

    /// The start of the window in a file, or `None` if the agent did not name that file.
    fn start_of(&self, name: &str) -> Option<SystemTime> {
        let (to_hour, minute, rest) = (name.get(..13)?, name.get(13..15)?, name.get(15..22)?);
        let start = humantime::parse_rfc3339(&format!("{to_hour}:{minute}:{rest}")).ok()?;
        (self.name_of(start) == name).then_some(start)
    }

    /// Deletes the oldest files until none is too old and `incoming_bytes` fit.
    fn make_room(&self, incoming_bytes: u64) -> Result<()> {
        let is_stale = |name: &str| {
            let age = self.start_of(name).and_then(|start| start.elapsed().ok());
            age.is_some_and(|age| age > self.keep)
        };
        let mut inventory = lock(&self.inventory);
        let Inventory { sizes, total_bytes } = &mut *inventory;
        while let Some(oldest) = sizes.first_entry()
            && (*total_bytes + incoming_bytes > self.max_bytes || is_stale(oldest.key()))
        {
            let (name, bytes) = oldest.remove_entry();
            *total_bytes -= bytes;
            remove_if_present(&self.path.join(&name))
                .with_context(|| format!("cannot delete {name}"))?;
        }
        Ok(())
    }

    fn draft_path(&self) -> PathBuf {
        self.path.join(format!("{MARKER}-{}.tmp", self.id))
    }

    /// Replaces the draft that a killed agent left.
    fn create_draft(&self) -> io::Result<File> {
        remove_if_present(&self.draft_path())?;
        File::create_new(self.draft_path()).inspect(give_to_invoker)
    }

    /// Unlike an output that the user names, this follows no link: the names can be foreseen.
    fn write(&self, name: &str, body: &[u8]) -> io::Result<()> {
        let mut draft = self.create_draft()?;
        // The last windows before a machine goes down are those that will be wanted.
        (draft.write_all(body).and_then(|()| draft.sync_data()))
            .and_then(|()| fs::rename(self.draft_path(), self.path.join(name)))
            .inspect_err(|_| drop(fs::remove_file(self.draft_path())))?;
        lock(&self.inventory).insert(name.to_owned(), body.len() as u64);
        Ok(())
    }
}

impl Display for Folder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Sink for Folder {
    fn kind(&self) -> &'static str {
        "dir"
    }

    fn default_view(&self) -> FrameView {
        FrameView::All
    }

    /// An empty window is written too: it tells an idle target from an agent that was not running.
    fn pack(&self, window: &Profile) -> Vec<Payload> {
        vec![Payload {
            address: self.name_of(window.meta.start.unwrap_or_else(SystemTime::now)),
            body: pprof::encode(window).into(),
            contents: Contents::new(1, &window.samples),
        }]
    }

    fn deliver(&self, payload: &Payload) -> Outcome {
        let written = self.make_room(payload.body.len() as u64).and_then(|()| {
            self.write(&payload.address, &payload.body).context("cannot write a window")
        });
        match written {
            Ok(()) => Outcome::Delivered,
            // A full disk may be cleared in time.
            Err(error) => Outcome::Retry { after: None, why: format!("{error:#}") },
        }
    }
}

/// A new folder is not for everyone to read: it shows what every process was doing.
fn create_folder(path: &Path) -> Result<()> {
    if path.exists() {
        ensure!(path.is_dir(), "it is not a folder");
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    DirBuilder::new().mode(0o750).create(path)?;
    let flags = libc::O_NOFOLLOW | libc::O_DIRECTORY;
    give_to_invoker(&File::options().read(true).custom_flags(flags).open(path)?);
    Ok(())
}

/// Locks the marker, and reads the folder's id from it or gives it one.
fn claim(path: &Path) -> Result<(File, String)> {
    let mut options = File::options();
    options.read(true).append(true).create(true).custom_flags(libc::O_NOFOLLOW);
    let mut marker = options.open(path).with_context(|| format!("cannot open {MARKER}"))?;
    let metadata = marker.metadata()?;
    ensure!(metadata.is_file() && metadata.nlink() == 1, "{MARKER} is not a plain file");
    // Other errors mean a file system with no locks, which is still usable.
    if let Err(TryLockError::WouldBlock) = marker.try_lock() {
        bail!("another agent is writing there; give each its own folder");
    }
    let mut text = Vec::new();
    (&marker).take(4 * ID_LEN as u64).read_to_end(&mut text)?;
    let mut id = String::from_utf8_lossy(text.trim_ascii()).into_owned();
    if text.is_empty() {
        id = format!("{:0ID_LEN$x}", random() as u32);
        marker.write_all(format!("{id}\n").as_bytes())?;
        marker.sync_data()?;
        give_to_invoker(&marker);
    }
    let is_id = id.len() == ID_LEN && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_id, "{MARKER} is damaged; delete it, and the profiles that you no longer want");
    Ok((marker, id))
}

fn give_to_invoker(file: &File) {
    if let Some(invoker) = sudo::invoker() {
        // Some file systems have no owners.
        let _ = fchown(file, Some(invoker.uid), Some(invoker.gid));
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn store(folder: &Folder, age: Duration, bytes: usize) -> String {
        let address = folder.name_of(SystemTime::now() - age);
        let payload =
            Payload { address, body: vec![0; bytes].into(), contents: Contents::default() };
        assert_eq!(folder.deliver(&payload), Outcome::Delivered);
        payload.address
    }

    fn listing(dir: &Path) -> Vec<String> {
        let names = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
        names.retain(|name| name != MARKER);
        names.sort();
        names
    }

    #[test]
    fn age_and_size_each_delete_the_oldest() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path(), 10 * HOUR, 300).unwrap();
        let names = [11, 9, 8].map(|hours| store(&folder, hours * HOUR, 100));
        assert_eq!(listing(dir.path()), names[1..]);
        let large = store(&folder, 7 * HOUR, 101);
        assert_eq!(listing(dir.path()), [&*names[2], &large]);
        let too_large = store(&folder, 6 * HOUR, 301);
        assert_eq!(listing(dir.path()), [too_large]);
    }

    #[test]
    fn a_link_at_a_foreseen_name_is_not_followed() {
        let (dir, other) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let folder = Folder::open(dir.path(), HOUR, 300).unwrap();
        for link in [folder.draft_path(), dir.path().join("next")] {
            std::os::unix::fs::symlink(other.path(), link).unwrap();
        }
        folder.write("next", b"profile").unwrap();
        assert_eq!(fs::read(dir.path().join("next")).unwrap(), b"profile");
        assert_eq!(fs::read(other.path()).unwrap(), b"");
    }
}
