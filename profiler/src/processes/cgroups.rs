//! Converts between cgroup v2 paths and the ids that the kernel uses, which are inode numbers.

use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

const CGROUP2_MAGIC: i64 = 0x6367_7270;
const USUAL_MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
const SCAN_INTERVAL: Duration = Duration::from_millis(900);

fn is_cgroup2(path: &Path) -> bool {
    path.is_dir() && rustix::fs::statfs(path).is_ok_and(|found| found.f_type == CGROUP2_MAGIC)
}

pub fn mount_point() -> Option<PathBuf> {
    USUAL_MOUNTS.into_iter().map(PathBuf::from).find(|path| is_cgroup2(path)).or_else(|| {
        let mounts = std::fs::read_to_string("/proc/self/mounts").ok()?;
        let mount = mounts.lines().find(|line| line.split(' ').nth(2) == Some("cgroup2"))?;
        mount.split(' ').nth(1).map(PathBuf::from)
    })
}

/// `path` is a group's folder, or its name as `/proc/PID/cgroup` shows it.
pub fn id_of(path: &Path) -> Result<u64> {
    let mount = mount_point().context("--cgroup needs cgroup v2, which is not mounted")?;
    let folders = [path.to_owned(), mount.join(path.strip_prefix("/").unwrap_or(path))];
    let folder = folders.iter().find(|folder| is_cgroup2(folder)).with_context(|| {
        format!(
            "{} is not a cgroup v2 group; give a folder under {}, or the path after 0:: in /proc/PID/cgroup",
            path.display(),
            mount.display()
        )
    })?;
    Ok(folder.metadata()?.ino())
}

/// Looks through the tree rather than at a process, which may have gone or moved.
#[derive(Default)]
pub struct Paths {
    by_id: HashMap<u64, Arc<str>>,
    /// The scan before, for the last samples of a group that has just ended.
    earlier: HashMap<u64, Arc<str>>,
    scanned: Option<Instant>,
}

impl Paths {
    /// Empty for a group that no longer exists.
    pub fn get(&mut self, id: u64) -> Arc<str> {
        if id != 0
            && self.known(id).is_none()
            && self.scanned.is_none_or(|at| at.elapsed() > SCAN_INTERVAL)
        {
            let now = mount_point().map(|mount| scan(&mount)).unwrap_or_default();
            self.earlier = std::mem::replace(&mut self.by_id, now);
            self.by_id.entry(id).or_default();
            self.scanned = Some(Instant::now());
        }
        self.known(id).unwrap_or_default().into()
    }

    fn known(&self, id: u64) -> Option<&str> {
        self.by_id.get(&id).or_else(|| self.earlier.get(&id)).map(|path| &**path)
    }
}

fn scan(mount: &Path) -> HashMap<u64, Arc<str>> {
    let mut paths = HashMap::from_iter(mount.metadata().map(|root| (root.ino(), "/".into())));
    let mut pending = vec![PathBuf::new()];
    while let Some(parent) = pending.pop() {
        for entry in std::fs::read_dir(mount.join(&parent)).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let path = parent.join(entry.file_name());
                paths.insert(entry.ino(), format!("/{}", path.display()).into());
                pending.push(path);
            }
        }
    }
    paths
}
