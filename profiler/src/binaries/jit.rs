//! A process that runs code from anonymous memory, and the files that name that code.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::{Root, Status};

/// Start times and file times both come from coarse clocks.
const CLOCK_SLACK: Duration = Duration::from_millis(100);

static HELD_MAPS: AtomicU64 = AtomicU64::new(0);

pub struct JitProcess {
    root: Option<Arc<Root>>,
    own_pid: u32,
    owner: u32,
    started: SystemTime,
    pub first_sample_ns: u64,
    held: Mutex<Option<HeldMap>>,
    dump: Mutex<Option<(PathBuf, HeldMap)>>,
}

/// A held map outlives its container's `/tmp`. Only so many are held: an eighth of our descriptors.
struct HeldMap(Arc<OwnedFd>);

impl HeldMap {
    fn has_room() -> bool {
        HELD_MAPS.load(Relaxed) < getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8
    }

    fn new(handle: OwnedFd) -> Self {
        HELD_MAPS.fetch_add(1, Relaxed);
        Self(Arc::new(handle))
    }
}

impl Drop for HeldMap {
    fn drop(&mut self) {
        HELD_MAPS.fetch_sub(1, Relaxed);
    }
}

impl JitProcess {
    /// Called when anonymous code of the process is first sampled. `own_pid` is the pid in the
    /// process's own namespace, and `owner` its user id in ours.
    pub fn new(
        root: Option<Arc<Root>>,
        own_pid: u32,
        owner: u32,
        started: SystemTime,
        first_sample_ns: u64,
    ) -> Self {
        let (held, dump) = Default::default();
        let process = Self { root, own_pid, owner, started, first_sample_ns, held, dump };
        process.keep_map_in_reach();
        process
    }

    /// Called at each drain while the process is known, to get hold of its perf map in time.
    pub fn keep_map_in_reach(&self) {
        let is_wanted = match &*self.held.lock() {
            Some(map) => Status::cached(&map.0).is_ok_and(|status| status.is_deleted),
            None => HeldMap::has_room(),
        };
        if is_wanted && let Some(handle) = self.locate_map() {
            *self.held.lock() = Some(HeldMap::new(handle));
        }
    }

    pub fn hold_dump(&self, path: &Path, locate: impl FnOnce() -> Option<OwnedFd>) {
        if HeldMap::has_room()
            && let Some(handle) = locate()
        {
            *self.dump.lock() = Some((path.into(), HeldMap::new(handle)));
        }
    }

    /// The path of its jitdump, and an `O_PATH` handle on it.
    pub fn dump(&self) -> Option<(PathBuf, Arc<OwnedFd>)> {
        self.dump.lock().as_ref().map(|(path, held)| (path.clone(), held.0.clone()))
    }

    pub fn map_path(&self) -> PathBuf {
        format!("/tmp/perf-{}.map", self.own_pid).into()
    }

    /// An `O_PATH` handle on the map as it is now, or as it was when last in reach.
    pub fn perf_map(&self) -> Option<Arc<OwnedFd>> {
        self.locate_map().map(Arc::new).or_else(|| Some(self.held.lock().as_ref()?.0.clone()))
    }

    /// Anyone can write to `/tmp`, so a link, another user's file or an old one does not count.
    fn locate_map(&self) -> Option<OwnedFd> {
        let handle = self.root.as_ref()?.locate_exactly(&self.map_path()).ok()?;
        let Status { stamp, owner, is_regular, .. } = Status::cached(&handle).ok()?;
        let age_at_start = self.started.duration_since(stamp.modified?);
        let is_stale = age_at_start.is_ok_and(|age| age > CLOCK_SLACK);
        (is_regular && !is_stale && [0, self.owner].contains(&owner)).then_some(handle)
    }
}
