//! Where an output goes, and how it gets there without ever being half a file.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Access, AtFlags, CWD};
use tempfile::NamedTempFile;

use crate::sudo;

/// The kernel gives up after this many symlinks too.
const MAX_SYMLINKS: usize = 40;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Destination {
    /// The path as the user gave it.
    path: PathBuf,
    target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    Stdout,
    /// A device, a pipe or an inherited descriptor, written in place.
    Stream(PathBuf),
    /// A regular file, present or not, with symlinks resolved.
    File(PathBuf),
}

impl Destination {
    /// Checks that `path` can be written, and leaves nothing on disk. `-` is standard output.
    pub fn check(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let target = Target::of(&path).with_context(|| format!("cannot write {}", path.display()));
        Ok(Self { target: target?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_stdout(&self) -> bool {
        self.target == Target::Stdout
    }

    pub fn is_terminal(&self) -> bool {
        self.is_stdout() && io::stdout().is_terminal()
    }

    pub fn is_file(&self) -> bool {
        matches!(self.target, Target::File(_))
    }

    /// Whether this is standard output, and its reader has already gone.
    pub fn is_abandoned(&self) -> bool {
        let stdout = io::stdout();
        let mut polled = [PollFd::new(&stdout, PollFlags::empty())];
        self.is_stdout()
            && poll(&mut polled, Some(&Timespec::default())).is_ok()
            && polled[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.target == other.target
    }

    /// Writes what `content` produces, buffered. A reader that has left is no failure.
    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = match &self.target {
            // Rust's own handle would flush at every line.
            Target::Stdout => (io::stdout().as_fd().try_clone_to_owned())
                .and_then(|stdout| fill(&stdout.into(), content)),
            Target::Stream(path) => {
                File::options().append(true).open(path).and_then(|file| fill(&file, content))
            }
            Target::File(path) => replace(path, content),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            _ if self.is_stdout() => written.context("cannot write to standard output"),
            _ => written.with_context(|| format!("cannot write {}", self.path.display())),
        }
    }
}

impl Target {
    fn of(path: &Path) -> Result<Self> {
        if path.as_os_str() == "-" {
            return Ok(Self::Stdout);
        }
        // The kernel follows the links first, so that its rules for sticky folders apply.
        let existing = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            metadata => Some(metadata?.file_type()),
        };
        if existing.is_some_and(|kind| kind.is_dir()) || path.as_os_str().as_bytes().ends_with(b"/")
        {
            bail!("it names a folder; add a file name");
        }
        let resolved = resolve(path)?;
        if fs::canonicalize("/proc/self/fd").is_ok_and(|ours| resolved == ours.join("1")) {
            return Ok(Self::Stdout);
        }
        if let Some(kind) = existing {
            if kind.is_socket() {
                bail!("it is a socket; name a file, a pipe or a device");
            }
            rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?;
            if !kind.is_file() || resolved.starts_with("/proc") {
                return Ok(Self::Stream(resolved));
            }
        }
        let folder = folder_of(&resolved);
        let probe =
            tempfile::tempfile_in(folder).map_err(|error| error.kind()).or_else(|kind| {
                bail!("no file can be made in {} ({kind}); choose another folder", folder.display())
            })?;
        // A full disk still takes an empty file.
        check_room(probe).or_else(|error| bail!("{error}; {}", room_advice(&error)))?;
        Ok(Self::File(resolved))
    }
}

/// Fails if the empty file `probe` can take no data.
pub fn check_room(mut probe: File) -> io::Result<()> {
    probe.write_all(b"\n").and_then(|()| check_written(&probe))
}

fn room_advice(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::FileTooLarge => "raise `ulimit -f`",
        _ => "make room there, or choose another folder",
    }
}

/// A network file system reports a full disk or quota only at a close, whose error Rust discards.
fn check_written(file: &File) -> io::Result<()> {
    Ok(nix::unistd::close(file.try_clone()?)?)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Follows symlinks to a name that need not exist. Those of `/proc` stand for open descriptors,
/// and are left as they are.
fn resolve(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_SYMLINKS {
        let folder = match fs::canonicalize(folder_of(&path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("the folder {} does not exist; create it first", folder_of(&path).display())
            }
            folder => folder?,
        };
        path = folder.join(path.file_name().context("it has no file name")?);
        match fs::read_link(&path) {
            Ok(next) if !folder.starts_with("/proc") => path = folder.join(next),
            _ => return Ok(path),
        }
    }
    bail!("too many levels of symbolic links")
}

fn fill(file: &File, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, file);
    content(&mut buffered)?;
    buffered.flush()
}

fn replace(path: &Path, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let old = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
    let mode = old.as_ref().map(|old| Permissions::from_mode(old.mode() & 0o777));
    let draft = tempfile::Builder::new()
        .prefix(".profiler-")
        .suffix(".tmp")
        .permissions(mode.clone().unwrap_or(Permissions::from_mode(0o666)))
        .tempfile_in(folder_of(path))?;
    fill(draft.as_file(), content)?;
    check_written(draft.as_file())?;

    // Some file systems have neither modes nor owners, and the profile matters more.
    if let Some(mode) = mode {
        let _ = draft.as_file().set_permissions(mode);
    }
    let invoker = sudo::invoker().map(|invoker| (invoker.uid, invoker.gid));
    if let Some((uid, gid)) = invoker.or(old.as_ref().map(|old| (old.uid(), old.gid()))) {
        let _ = fchown(draft.as_file(), Some(uid), Some(gid));
    }
    if old.is_some() {
        // The old file must not give way to one that is not on the disk yet.
        draft.as_file().sync_data()?;
    }
    match draft.persist(path) {
        Ok(_) => Ok(()),
        Err(refused) if refused.error.kind() == ErrorKind::ResourceBusy => {
            overwrite_mount_point(path, &refused.file)
        }
        Err(refused) => Err(refused.error),
    }
}

/// A file that is mounted into a container cannot be renamed over.
fn overwrite_mount_point(path: &Path, draft: &NamedTempFile) -> io::Result<()> {
    io::copy(&mut draft.reopen()?, &mut File::create(path)?).map(drop)
}
