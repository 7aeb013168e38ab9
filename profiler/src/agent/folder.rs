//! Keeps a folder of windows, one pprof file each, within an age and a size.
//!
//! A file is named `START-ID.pb.gz`. The id is the folder's own, kept in its marker file, so a
//! restarted agent knows its earlier files from all others, copies from another agent included.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::sink::{Contents, Outcome, Payload, Sink};
use super::{lock, random};
use crate::output::{check_room, pprof, rescue};
use crate::pprof::window::{self, ID_LEN, file_name, timestamp};
use crate::profile::{FrameView, Profile};
use crate::sudo::give_to_invoker;

const MARKER: &str = ".profiler-agent";
/// A folder that was moved rather than removed gets this long to come back.
const MOVE_GRACE: Duration = Duration::from_secs(2);

pub struct Folder {
    path: PathBuf,
    keep: Duration,
    max_bytes: u64,
    claim: Mutex<Claim>,
}

/// The folder that is at the path now. It can be removed or replaced while the agent runs.
struct Claim {
    path: PathBuf,
    id: String,
    inventory: Inventory,
    /// The lock on this file keeps a second agent out of the folder.
    marker: File,
    missed_since: Option<Instant>,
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
            let mut claim = Claim::new(path, &format!("{:0ID_LEN$x}", random() as u32))?;
            // The disk may be full of windows that are due to be deleted.
            if claim.check_room().is_err() {
                claim.make_room(keep, max_bytes)?;
                claim.check_room()?;
            }
            Ok(Self { path: path.to_owned(), keep, max_bytes, claim: Mutex::new(claim) })
        };
        open().with_context(|| format!("cannot keep profiles in {}", path.display()))
    }

    fn store(&self, Payload { address, body, .. }: &Payload) -> Result<()> {
        let mut claim = lock(&self.claim);
        claim.renew().context("cannot write a window")?;
        claim.make_room(self.keep, self.max_bytes.saturating_sub(body.len() as u64))?;
        let name = file_name(address, &claim.id);
        claim.write(&name, body).context("cannot write a window")
    }
}

impl Claim {
    /// A folder with no marker gets `id`.
    fn new(path: &Path, id: &str) -> Result<Self> {
        create_folder(path)?;
        let (marker, id) = lock_marker(&path.join(MARKER), id)?;
        let mut inventory = Inventory::default();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if let Ok(name) = entry.file_name().into_string()
                && start_of(&name, &id).is_some()
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
            {
                inventory.insert(name, metadata.len());
            }
        }
        Ok(Self { path: path.to_owned(), id, inventory, marker, missed_since: None })
    }

    /// Makes the folder and its marker again, if the marker is no longer the one that is locked.
    fn renew(&mut self) -> Result<()> {
        let identity = |metadata: &fs::Metadata| (metadata.dev(), metadata.ino());
        let held = self.marker.metadata().ok();
        let found = fs::symlink_metadata(self.path.join(MARKER)).ok();
        if found.is_some() && found.as_ref().map(identity) == held.as_ref().map(identity) {
            self.missed_since = None;
            return Ok(());
        }
        if held.is_some_and(|held| held.nlink() > 0) && !self.path.exists() {
            let missed_since = self.missed_since.get_or_insert_with(Instant::now);
            ensure!(missed_since.elapsed() >= MOVE_GRACE, "the folder has been moved");
        }
        *self = Self::new(&self.path, &self.id)?;
        log::warn!("{}: the folder or its marker had gone, and is made again", self.path.display());
        Ok(())
    }

    fn check_room(&self) -> io::Result<()> {
        let checked = check_room(self.create_draft()?);
        fs::remove_file(self.draft_path()).and(checked)
    }

    /// Deletes the oldest files until none is older than `keep`, and the rest fit in `most_bytes`.
    fn make_room(&mut self, keep: Duration, most_bytes: u64) -> Result<()> {
        let is_stale = |name: &str| {
            let age = start_of(name, &self.id).and_then(|start| start.elapsed().ok());
            age.is_some_and(|age| age > keep)
        };
        let Inventory { sizes, total_bytes } = &mut self.inventory;
        while let Some(oldest) = sizes.first_entry()
            && (*total_bytes > most_bytes || is_stale(oldest.key()))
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
    fn write(&mut self, name: &str, body: &[u8]) -> io::Result<()> {
        let mut draft = self.create_draft()?;
        // The last windows before a machine goes down are those that will be wanted.
        (draft.write_all(body).and_then(|()| draft.sync_data()))
            .and_then(|()| fs::rename(self.draft_path(), self.path.join(name)))
            .inspect_err(|_| drop(fs::remove_file(self.draft_path())))?;
        self.inventory.insert(name.to_owned(), body.len() as u64);
        Ok(())
    }
}

/// The start of the window in a file, or `None` if no agent with this `id` named that file.
fn start_of(name: &str, id: &str) -> Option<SystemTime> {
    window::parse(name).filter(|&(_, named)| named == id).map(|(start, _)| start)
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
            address: timestamp(window.meta.start.unwrap_or_else(SystemTime::now)),
            body: pprof::encode(window).into(),
            contents: Contents::new(1, &window.samples),
        }]
    }

    fn deliver(&self, payload: &Payload) -> Outcome {
        match self.store(payload) {
            Ok(()) => Outcome::Delivered,
            // A full disk may be cleared in time.
            Err(error) => Outcome::Retry { after: None, why: format!("{error:#}") },
        }
    }

    fn rescue(&self, undelivered: &[Payload]) {
        let files = undelivered.iter().map(|it| (format!("{}.pb.gz", it.address), &*it.body));
        let saved = rescue::folder(&files.collect::<Vec<_>>());
        log::warn!("{self}: {}", rescue::describe("the waiting windows", saved));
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

/// Locks the marker, and reads the folder's id from it or gives it `new_id`.
fn lock_marker(path: &Path, new_id: &str) -> Result<(File, String)> {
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
        id = new_id.to_owned();
        marker.write_all(format!("{id}\n").as_bytes())?;
        marker.sync_data()?;
        give_to_invoker(&marker);
    }
    let is_id = id.len() == ID_LEN && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    ensure!(is_id, "{MARKER} is damaged; delete it, and the profiles that you no longer want");
    Ok((marker, id))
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
        let address = timestamp(SystemTime::now() - age);
        let payload =
            Payload { address, body: vec![0; bytes].into(), contents: Contents::default() };
        assert_eq!(folder.deliver(&payload), Outcome::Delivered);
        file_name(&payload.address, &lock(&folder.claim).id)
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
        let mut folder = Claim::new(dir.path(), "1a2b3c4d").unwrap();
        for link in [folder.draft_path(), dir.path().join("next")] {
            std::os::unix::fs::symlink(other.path(), link).unwrap();
        }
        folder.write("next", b"profile").unwrap();
        assert_eq!(fs::read(dir.path().join("next")).unwrap(), b"profile");
        assert_eq!(fs::read(other.path()).unwrap(), b"");
    }
}
