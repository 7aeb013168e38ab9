//! Chooses the files in which a function or a USDT probe is looked for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;

use super::binary::Binary;
use super::libraries::{self, Installed, is_called};
use super::nearest::usage;
use super::{command, running_targets};
use crate::binaries::{Backing, CodeFile, Contents, Finder, Root, Status, Whereabouts};
use crate::config::Targets;
use crate::procfs::{self, MappedFile};
use crate::text::{printable, printable_path};

pub struct Scope {
    pub binaries: Vec<Binary>,
    pub debug_dirs: Arc<[PathBuf]>,
    /// What error messages call these files.
    pub description: String,
    /// The command that lists what is in them.
    pub listing: String,
}

/// What the targets have loaded, or for a command, will load.
#[derive(Default)]
struct Loaded {
    files: Vec<Arc<CodeFile>>,
    roots: Vec<Arc<Root>>,
}

impl Scope {
    /// `with_path` is how the name is written with a path, for when it needs one.
    pub fn new(path: Option<&str>, targets: &Targets, with_path: &str) -> Result<Self> {
        targets.pids.iter().copied().try_for_each(ensure_exists)?;
        let pids = running_targets(targets);
        let mut loaded = Loaded::by_processes(&pids, &mut HashSet::default())?;
        if let Some(program) = &targets.program {
            match command::files(program) {
                Ok(files) => loaded.files.extend(files),
                Err(error) if path.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        if targets.program.is_some() || loaded.roots.is_empty() {
            loaded.roots.push(Arc::new(Root::open("/")?));
        }
        let files = match path {
            Some("") => return Err(usage(&format!("the path is empty; write {with_path}"))),
            Some(path) => loaded.named(path)?,
            None if loaded.files.is_empty() => {
                return Err(usage(&format!(
                    "no running target has files to look in; add --pid or a command, or name the file, as in {with_path}"
                )));
            }
            None => loaded.files,
        };
        let pid = pids.first().map_or("PID".to_owned(), u32::to_string);
        Ok(Self::of_files(files, &targets.debug_dirs, path.unwrap_or("the targets' files"), &pid))
    }

    pub fn of_process(pid: u32) -> Result<Self> {
        ensure_exists(pid)?;
        let files = Loaded::by_processes(&[pid], &mut HashSet::default())?.files;
        ensure!(!files.is_empty(), "process {pid} maps no program for this CPU; choose another");
        Ok(Self::of_files(files, &[], "the process's files", &pid.to_string()))
    }

    fn of_files(
        files: Vec<Arc<CodeFile>>,
        debug_dirs: &[PathBuf],
        description: &str,
        pid: &str,
    ) -> Self {
        let debug_dirs: Arc<[PathBuf]> =
            debug_dirs.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
        let mut seen = HashSet::default();
        let is_new = |file: &Arc<CodeFile>| {
            let status = file.reopen().and_then(Status::cached);
            status.ok().is_none_or(|it| seen.insert((it.stamp.device, it.stamp.inode)))
        };
        let binaries = files.into_iter().filter(is_new);
        Self {
            binaries: binaries.map(|file| Binary::new(file, debug_dirs.clone())).collect(),
            debug_dirs,
            description: description.to_owned(),
            listing: format!("profiler events -p {pid}"),
        }
    }
}

/// The files of a process, apart from those in `seen`, to which they are added.
pub fn new_files(pid: u32, seen: &mut HashSet<MappedFile>) -> Result<Vec<Arc<CodeFile>>> {
    Ok(Loaded::by_processes(&[pid], seen)?.files)
}

pub fn ensure_exists(pid: u32) -> Result<()> {
    ensure!(procfs::exists(pid), "there is no process {pid}; `ps -e` lists the pids");
    Ok(())
}

impl Loaded {
    fn by_processes(pids: &[u32], seen: &mut HashSet<MappedFile>) -> Result<Self> {
        let (finder, mut loaded) = (Finder::default(), Self::default());
        for folder in pids.iter().filter_map(|&pid| procfs::folder(pid, pid)) {
            let root = finder.first_root([folder.clone()].into_iter());
            let is_new = |root: &Arc<Root>| !loaded.roots.iter().any(|it| Arc::ptr_eq(it, root));
            loaded.roots.extend(root.clone().filter(is_new));
            let regions = procfs::current_regions(&folder).unwrap_or_default();
            let process = Whereabouts { folder: Some(folder), root };
            for region in regions.code {
                if region.file.inode != 0
                    && !seen.contains(&region.file)
                    && let Backing::File(code) =
                        finder.find(&region, 0, &process)
                    && let Contents::File(file) = &code.contents
                    // A probe's offset counts from the start of the outer file.
                    && file.start() == 0
                {
                    seen.insert(region.file);
                    loaded.files.extend(libraries::is_native(file).then(|| file.clone()));
                }
            }
        }
        if let Some(pid) = pids.iter().find(|&&pid| procfs::is_forbidden(pid)) {
            ensure!(!loaded.roots.is_empty(), "cannot read the files of process {pid}; use sudo");
        }
        Ok(loaded)
    }

    /// A loaded file wins over what is at its path now, which an upgrade may have replaced.
    fn named(&self, name: &str) -> Result<Vec<Arc<CodeFile>>> {
        let (path, is_bare) = (Path::new(name), !name.contains('/'));
        let is_meant = |it: &Path| if is_bare { is_called(it, name) } else { it == path };
        let mut files: Vec<_> =
            self.files.iter().filter(|it| is_meant(it.path())).cloned().collect();
        if !files.is_empty() {
            return Ok(files);
        }
        let cannot_read = || format!("cannot read {}", printable_path(path));
        if is_bare && !path.is_file() {
            for root in &self.roots {
                files.extend(Installed::new(root.clone()).find(name, is_meant));
            }
            if files.is_empty() {
                let program = command::on_path(name.as_ref()).with_context(|| {
                    format!("there is no program or library {}; give its path", printable(name))
                })?;
                files.push(libraries::open_own(&program).with_context(cannot_read)?);
            }
        } else if path.is_relative() || path.starts_with("/proc") {
            files.push(libraries::open_own(path).with_context(cannot_read)?);
        } else {
            let mut failure = None;
            for root in &self.roots {
                files.extend(libraries::open_inside(root, path).map_err(|it| failure = Some(it)));
            }
            if let Some(error) = failure.filter(|_| files.is_empty()) {
                return Err(error).with_context(cannot_read);
            }
        }
        Ok(files)
    }
}
