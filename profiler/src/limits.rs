//! The resource limits that this process runs under: living within them, and naming the one that
//! was reached.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The usual soft limit on open files.
const USUAL_DESCRIPTORS: u64 = 1024;
/// Under a limit on memory, files and debug info leave this much for the profile itself.
const RESERVED_BYTES: u64 = 24 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    OpenFiles,
    Memory,
    Threads,
}

/// The limits that can cost names. Without a thread, its work is done on another.
const COSTLY: [Limit; 2] = [Limit::OpenFiles, Limit::Memory];

static IS_REACHED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

fn current(resource: Resource) -> Option<u64> {
    getrlimit(resource).current
}

impl Limit {
    /// The limit that `error` comes from, if any.
    pub fn behind(error: &io::Error) -> Option<Self> {
        match Errno::from_io_error(error)? {
            Errno::MFILE => Some(Self::OpenFiles),
            Errno::NOMEM => spare_bytes().map(|_| Self::Memory),
            _ => None,
        }
    }

    /// Why a thread or a process could not be started. The error is the same for both causes.
    pub fn behind_failed_spawn() -> Self {
        let lacks_stack = spare_bytes().is_some_and(|bytes| bytes < RESERVED_BYTES);
        if lacks_stack { Self::Memory } else { Self::Threads }
    }

    /// The first limit that has cost this process something.
    pub fn reached() -> Option<Self> {
        COSTLY.into_iter().find(|&limit| IS_REACHED[limit as usize].load(Relaxed))
    }

    /// Warns, once, that the recording goes on with something missing.
    pub fn note(self) {
        if !IS_REACHED[self as usize].swap(true, Relaxed) {
            self.warn();
        }
    }

    pub fn warn(self) {
        log::warn!("{}, so stacks and names may suffer; {}", self.state(), self.fix());
    }

    /// The state, and then the fix on a line of its own.
    pub fn diagnosis(self) -> String {
        format!("{}\nfix: {}", self.state(), self.fix())
    }

    pub fn state(self) -> String {
        let kib = |resource| current(resource).map(|bytes| bytes >> 10);
        match self {
            Self::OpenFiles => {
                format!("open files are limited to {}", current(Resource::Nofile).unwrap_or(0))
            }
            Self::Memory => match (kib(Resource::As), kib(Resource::Data)) {
                (Some(space), Some(data)) => {
                    format!("address space is limited to {space} KiB, and data to {data} KiB")
                }
                (Some(space), None) => format!("address space is limited to {space} KiB"),
                (None, data) => format!("data memory is limited to {} KiB", data.unwrap_or(0)),
            },
            Self::Threads => "the limit on threads and processes is reached".to_owned(),
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::OpenFiles => "raise `ulimit -n`, or a service's LimitNOFILE",
            Self::Memory => match (current(Resource::As), current(Resource::Data)) {
                (Some(_), Some(_)) => "raise `ulimit -v` and `ulimit -d`",
                (Some(_), None) => "raise `ulimit -v`, or a service's LimitAS",
                (None, _) => "raise `ulimit -d`, or a service's LimitDATA",
            },
            Self::Threads => "raise `ulimit -u`, the cgroup's pids.max, or a service's TasksMax",
        }
    }
}

/// For results whose errors are otherwise dropped, so that a limit is never mistaken for a file
/// that is missing.
pub trait NoteLimit {
    fn note_limit(self) -> Self;
}

impl<T> NoteLimit for io::Result<T> {
    fn note_limit(self) -> Self {
        self.inspect_err(|error| Limit::behind(error).into_iter().for_each(Limit::note))
    }
}

/// The limit that one of the causes of `error` comes from.
pub fn behind_any(error: &anyhow::Error) -> Option<Limit> {
    error.chain().find_map(|cause| match cause.downcast_ref::<Errno>() {
        Some(&errno) => Limit::behind(&errno.into()),
        None => Limit::behind(cause.downcast_ref()?),
    })
}

/// The error's text, and the limit that it comes from, if any.
pub fn with_cause(error: &anyhow::Error) -> String {
    match behind_any(error) {
        Some(limit) => format!("{error:#}: {}", limit.diagnosis()),
        None => format!("{error:#}"),
    }
}

/// The error for a thread that did not start.
pub fn thread_failure(error: io::Error) -> anyhow::Error {
    log::debug!("{error}");
    anyhow::anyhow!("cannot start a thread: {}", Limit::behind_failed_spawn().diagnosis())
}

/// The pages of address space, and of data and stack, that are in use.
fn used_pages() -> Option<(u64, u64)> {
    let text = std::fs::read_to_string("/proc/self/statm").ok()?;
    let field = |index| text.split(' ').nth(index)?.parse().ok();
    field(0).zip(field(5))
}

fn spare_under(resource: Resource) -> Option<u64> {
    let limit = current(resource)?;
    let (space, data) = used_pages().unwrap_or_default();
    let pages = if resource == Resource::As { space } else { data };
    Some(limit.saturating_sub(pages * rustix::param::page_size() as u64))
}

/// How much more can be allocated, if that is limited.
fn spare_bytes() -> Option<u64> {
    [Resource::As, Resource::Data].into_iter().filter_map(spare_under).min()
}

/// What may go to work that can be done without. A failed allocation would end the process.
pub fn affordable_bytes() -> u64 {
    spare_bytes().map_or(u64::MAX, |bytes| bytes.saturating_sub(RESERVED_BYTES))
}

/// Whether `bytes` can be allocated for such work. If not, the limit is noted.
pub fn can_allocate(bytes: u64) -> bool {
    let fits = bytes <= affordable_bytes();
    if !fits {
        Limit::Memory.note();
    }
    fits
}

/// Whether a file of this size can be mapped. What is mapped stays, so it leaves room for names too.
pub fn can_map(bytes: u64) -> bool {
    let needed = bytes.saturating_add(bytes / 8).saturating_add(RESERVED_BYTES);
    spare_under(Resource::As).is_none_or(|spare| needed <= spare)
}

/// Resolves, with a warning, once a limit on memory leaves only enough to write what was recorded.
pub async fn memory_runs_out() {
    loop {
        match spare_bytes() {
            None => std::future::pending().await,
            Some(spare) if spare < RESERVED_BYTES / 2 => break,
            Some(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    log::warn!("{}, so the recording ends early; {}", Limit::Memory.state(), Limit::Memory.fix());
}

/// Makes the most of the limits. It must come before the first thread is started.
pub fn prepare() {
    let files = getrlimit(Resource::Nofile);
    let wanted = USUAL_DESCRIPTORS.min(files.maximum.unwrap_or(u64::MAX));
    if files.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..files });
    }
    #[cfg(target_env = "gnu")]
    if current(Resource::As).is_some() {
        // glibc would set aside 64 MiB of address space for each thread's allocations.
        #[expect(unsafe_code, reason = "only libc can tune its allocator")]
        // SAFETY: the call takes plain integers.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1)
        };
    }
}
