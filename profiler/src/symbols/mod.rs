//! Names frames. `docs/symbols.md` says where names come from, and what they may cost.

mod advice;
mod cache;
mod context;
mod debuginfod;
pub mod demangle;
mod dwarf;
mod exports;
mod file;
mod guard;
pub mod inlined;
pub mod jitdump;
mod kernel;
pub mod mapped_elf;
mod name_cache;
pub mod perf_map;
pub mod plt;
mod ranges;
pub mod saved;
pub mod search;
mod table;
mod user;
mod vdso;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::binaries::worker::{self, Worker, reading};
use crate::binaries::{Code, CodeFile, CodeId, Contents};
use crate::config::Naming as Options;
use crate::profile::{Binary, FrameKind};
use advice::Cause;
pub use advice::{advice, frame_pointer_advice};
use kernel::KernelSymbols;
use user::UserSymbols;

const KERNEL: &str = "[kernel]";
const JIT: &str = "[jit]";
const VDSO: &str = "[vdso]";
/// A large program never runs out of addresses that are sampled once, so their names cannot stay.
const SWEEP_INTERVAL: Duration = Duration::from_secs(120);

/// What one address is called.
#[derive(Debug)]
pub struct Named {
    pub binary: Arc<Binary>,
    /// As [`crate::profile::Location::address`].
    pub address: u64,
    /// The function, then those inlined into it, outermost first. Never empty.
    pub frames: Vec<NamedFrame>,
}

#[derive(Debug)]
pub struct NamedFrame {
    pub name: String,
    pub kind: FrameKind,
    pub source_file: String,
    pub line: u32,
}

impl Named {
    fn single(binary: &Arc<Binary>, address: u64, name: String, kind: FrameKind) -> Arc<Self> {
        Arc::new(Self {
            binary: binary.clone(),
            address,
            frames: vec![NamedFrame::new(name, kind)],
        })
    }

    fn memory_bytes(&self) -> usize {
        let frame = |f: &NamedFrame| size_of_val(f) + f.name.capacity() + f.source_file.capacity();
        // The rest is about what the allocator and the table of answers add.
        3 * size_of::<Self>() + self.frames.iter().map(frame).sum::<usize>()
    }
}

impl NamedFrame {
    fn new(name: String, kind: FrameKind) -> Self {
        Self { name, kind, source_file: String::new(), line: 0 }
    }

    fn unnamed(path: &Path, address: u64) -> Self {
        let file = path.file_name().unwrap_or(path.as_os_str());
        Self::new(format!("{}+{address:#x}", file.display()), FrameKind::Unnamed)
    }
}

fn stand_in(path: &str) -> Arc<Binary> {
    Arc::new(Binary { path: path.to_owned(), build_id: String::new() })
}

fn unnamed_in(path: &Path, addresses: impl Iterator<Item = u64>) -> Vec<Arc<Named>> {
    let binary = stand_in(&path.to_string_lossy());
    let unnamed = |address| {
        let frames = vec![NamedFrame::unnamed(path, address)];
        Arc::new(Named { binary: binary.clone(), address, frames })
    };
    addresses.map(unnamed).collect()
}

/// Lasts for a whole session.
pub struct Namer {
    kernel: KernelSymbols,
    user: Worker<UserSymbols>,
    /// Code on a mount that is not answering.
    to_forget: Vec<Code>,
    next_sweep: Instant,
    is_sweep_due: bool,
}

impl Namer {
    /// Once `hurry` is set, nothing slow is started: no download, no debug info not yet parsed.
    pub fn new(options: Options, hurry: Arc<AtomicBool>, describe: kernel::Describe) -> Self {
        let debug_dirs = options.debug_dirs.iter().filter_map(|dir| dir.canonicalize().ok());
        let options = Options { debug_dirs: debug_dirs.collect(), ..options };
        Self {
            kernel: KernelSymbols::new(describe),
            user: Worker::new("naming", move || UserSymbols::new(options.clone(), hurry.clone())),
            to_forget: Vec::new(),
            next_sweep: Instant::now() + SWEEP_INTERVAL,
            is_sweep_due: false,
        }
    }

    /// One result per position, in order. A position is an offset in a file, or an address in JIT
    /// code. Return addresses already have one subtracted.
    pub fn name(&mut self, code: &Code, positions: &[u64]) -> Vec<Arc<Named>> {
        match &code.contents {
            Contents::File(file) => self.name_in_file(code.id, file, positions),
            Contents::Unreachable(path) => {
                advice::blame(path, Cause::OutOfReach);
                unnamed_in(path, positions.iter().copied())
            }
            Contents::Jit(process) => {
                let (id, process, addresses) = (code.id, process.clone(), positions.to_vec());
                (self.user.run(move |user| user.name_from_map(id, &process, &addresses)))
                    .unwrap_or_else(|| user::name_jit_code(positions, |_| None))
            }
        }
    }

    /// As [`Self::name`], for kernel addresses.
    pub fn name_kernel(&mut self, addresses: &[u64]) -> Vec<Arc<Named>> {
        self.kernel.name(addresses)
    }

    /// The name of the kernel variable that holds this address, such as a lock.
    pub fn kernel_variable(&mut self, address: u64) -> Option<String> {
        self.kernel.variable(address)
    }

    /// Runs `read` on a file's bytes, on the thread that can be left behind.
    pub fn read<T: Send + 'static>(
        &mut self,
        file: &Arc<CodeFile>,
        read: impl Fn(&[u8]) -> T + Send + Sync + 'static,
    ) -> Option<T> {
        let file = file.clone();
        self.user.run(move |_| reading(file.place(), || read(file.bytes())))?
    }

    /// A profile asks for each frame once, however hot it is. So unused names are swept out only
    /// between two profiles, and those of the last one always stay.
    pub fn end_profile(&mut self, now: Instant) {
        if now >= self.next_sweep {
            (self.next_sweep, self.is_sweep_due) = (now + SWEEP_INTERVAL, true);
        }
    }

    /// Drops what is kept for code that no process maps any more.
    pub fn forget(&mut self, code: Code) {
        self.to_forget.push(code);
        let is_in_reach = |code: &mut Code| match &code.contents {
            Contents::File(file) => worker::answers(file.place()),
            _ => true,
        };
        for code in Vec::from_iter(self.to_forget.extract_if(.., is_in_reach)) {
            let code = Mutex::new(Some(code));
            self.user.run(move |user| {
                let Some(Code { id, contents }) = code.lock().take() else { return };
                match contents {
                    // Even closing or unmapping a file can wait for its mount.
                    Contents::File(file) => {
                        _ = reading(&file.place().clone(), move || (user.forget(id), drop(file)))
                    }
                    _ => user.forget(id),
                }
            });
        }
    }

    fn name_in_file(
        &mut self,
        id: CodeId,
        file: &Arc<CodeFile>,
        offsets: &[u64],
    ) -> Vec<Arc<Named>> {
        let job = (file.clone(), offsets.to_vec());
        let is_sweep_due = std::mem::take(&mut self.is_sweep_due);
        let name = move |user: &mut UserSymbols| {
            if is_sweep_due {
                user.sweep();
            }
            reading(job.0.place(), || user.name_in_file(id, &job.0, &job.1))
        };
        self.user.run(name).flatten().unwrap_or_else(|| {
            advice::blame(file.path(), Cause::OutOfReach);
            let addresses = offsets.iter().map(|&offset| file.address_of(offset).unwrap_or(offset));
            unnamed_in(file.path(), addresses)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::procfs::parse_maps;

    #[test]
    fn a_name_stays_while_profiles_use_it_and_is_found_again_later() {
        let path = std::env::current_exe().unwrap();
        let file = CodeFile::local(&std::fs::File::open(&path).unwrap(), path).unwrap();
        let code = Code { id: CodeId(1), contents: Contents::File(Arc::new(file)) };
        let options = Options {
            lines: false,
            inlined: false,
            debug_dirs: vec![],
            debug_memory_bytes: 1 << 28,
        };
        // In a hurry, it asks no server.
        let mut namer = Namer::new(options, Arc::new(true.into()), Box::new(|_| None));
        let address = stand_in as *const () as u64;
        let maps = std::fs::read("/proc/self/maps").unwrap();
        let mapping = parse_maps(&maps).find(|it| (it.start..it.end).contains(&address)).unwrap();
        let cold = address - mapping.start + mapping.offset;
        let (hot, mut now) = (cold + 1, Instant::now());
        let first = namer.name(&code, &[hot, cold]);

        let mut is_cold_kept_after = |length| {
            now += length;
            namer.end_profile(now);
            assert!(Arc::ptr_eq(&namer.name(&code, &[hot])[0], &first[0]));
            Arc::strong_count(&first[1]) > 1
        };
        let (short, long) = (Duration::from_secs(10), Duration::from_secs(3600));
        let kept = [long, short, short, short, SWEEP_INTERVAL].map(&mut is_cold_kept_after);
        assert_eq!(kept, [true, true, true, true, false]);
        assert_eq!(namer.name(&code, &[cold])[0].frames[0].name, "profiler::symbols::stand_in");
    }
}
