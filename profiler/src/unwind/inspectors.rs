//! The processes whose runtime has its frames on the native stack, each with what names its sites.

use std::num::NonZero;
use std::sync::{Arc, Weak};

use lru::LruCache;
use profiler_common::runtimes::Description;
use profiler_common::runtimes::steps::Site;
use profiler_common::stack::ProgramId;

use super::cache::KernelCache;
use super::scripts::{Scripts, Sighting};
use crate::binaries::{JitProcess, LiveMemory};
use crate::clock;
use crate::processes::View;
use crate::runtimes::{Inspector, Reader, Readiness};

const MOST_PROCESSES: NonZero<usize> = NonZero::new(256).unwrap();
/// How often a process that has new code is checked for a perf map.
const CHECK_INTERVAL_NS: u64 = 20_000_000;

pub struct Inspectors {
    by_program: LruCache<u64, Inspected>,
    cache: Arc<KernelCache>,
    scripts: Arc<Scripts>,
}

struct Inspected {
    inspector: Box<dyn Inspector>,
    sighting: Sighting,
    /// It goes when the process is forgotten.
    process: Weak<JitProcess>,
    /// Its words are 0 while the runtime is starting.
    description: Description,
    next_check_ns: u64,
}

impl Inspectors {
    pub fn new(cache: Arc<KernelCache>, scripts: Arc<Scripts>) -> Self {
        Self { by_program: LruCache::new(MOST_PROCESSES), cache, scripts }
    }

    pub fn has(&self, program: &ProgramId) -> bool {
        self.by_program.contains(&program.key)
    }

    /// Describes the runtime to the kernel. Returns `None` if its frames cannot be read.
    pub fn add(&mut self, sighting: &Sighting, program: &ProgramId, view: &View<'_>) -> Option<()> {
        if !self.has(program) {
            let inspected = Inspected {
                inspector: self.scripts.inspect(sighting)?,
                sighting: sighting.clone(),
                process: Arc::downgrade(&view.jit_process()),
                description: Description { runtime: sighting.runtime(), words: [0; 15] },
                next_check_ns: 0,
            };
            self.by_program.put(program.key, inspected);
        }
        let description = self.refreshed(program)?.description;
        self.cache.write_runtime(program.runtime_key(), &description);
        Some(())
    }

    /// Returns `None` unless the program has such a runtime, and that has started.
    pub fn description(&mut self, program: &ProgramId) -> Option<Description> {
        Some(self.refreshed(program)?.description).filter(|it| it.words != [0; 15])
    }

    /// Returns whether the site has a name now.
    pub fn name(&mut self, site: &Site) -> bool {
        if self.scripts.is_known(site.id) {
            return true;
        }
        let scripts = self.scripts.clone();
        let Some(Inspected { inspector, sighting, .. }) = self.refreshed(&site.program) else {
            return false;
        };
        let calls = inspector.name(site, &mut Reader::new(&mut memory_of(&site.program)));
        calls.map(|calls| scripts.add_site(site.id, sighting, calls)).is_some()
    }

    /// Drops those whose process has gone.
    pub fn tidy(&mut self) {
        let gone = self.by_program.iter().filter(|(_, it)| it.process.strong_count() == 0);
        for key in Vec::from_iter(gone.map(|(&key, _)| key)) {
            self.by_program.pop(&key);
        }
    }

    fn refreshed(&mut self, program: &ProgramId) -> Option<&mut Inspected> {
        let (inspected, now_ns) = (self.by_program.get_mut(&program.key)?, clock::now_ns());
        if now_ns >= inspected.next_check_ns {
            let has_map = inspected.process.upgrade().is_some_and(|it| it.perf_map().is_some());
            match inspected.inspector.describe(&mut Reader::new(&mut memory_of(program)), has_map) {
                Readiness::Starting => {}
                Readiness::Ready(words) => {
                    inspected.description.words = words;
                    inspected.next_check_ns = now_ns + CHECK_INTERVAL_NS;
                    self.cache.write_runtime(program.runtime_key(), &inspected.description);
                }
                Readiness::Unreadable => {
                    self.scripts.give_up(&inspected.sighting);
                    self.cache.invalidate(program.key);
                    self.by_program.pop(&program.key);
                }
            }
        }
        self.by_program.get_mut(&program.key)
    }
}

/// The thread that was sampled may have ended since.
fn memory_of(program: &ProgramId) -> LiveMemory {
    LiveMemory::of(program.pid, program.pid)
}
