//! Opens programs and libraries, and finds libraries where the dynamic loader would.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::Object;
use rustix::fs::{Mode, OFlags};

use crate::arch::ARCHITECTURE;
use crate::binaries::{CodeFile, Root, elf, open_regular};

const CACHE: &str = "/etc/ld.so.cache";
const LARGEST_CACHE_BYTES: u64 = 16 << 20;
const USUAL_FOLDERS: [&str; 5] = ["/lib64", "/usr/lib64", "/lib", "/usr/local/lib", "/usr/lib"];

/// Opens `path` as this process sees it.
pub fn open_own(path: &Path) -> io::Result<Arc<CodeFile>> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let (file, place) = open_regular(&handle, path)?;
    let real_path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    checked(CodeFile::new(&file, 0, place, real_path, Some(Arc::new(Root::open("/")?)))?)
}

pub fn open_inside(root: &Arc<Root>, path: &Path) -> io::Result<Arc<CodeFile>> {
    let (file, place) = open_regular(&root.locate(path)?, path)?;
    checked(CodeFile::new(&file, 0, place, path.to_owned(), Some(root.clone()))?)
}

pub fn is_native(file: &CodeFile) -> bool {
    elf::parse(file.bytes()).is_some_and(|elf| elf.architecture() == ARCHITECTURE)
}

fn checked(file: CodeFile) -> io::Result<Arc<CodeFile>> {
    let problem = "not an ELF program or library for this CPU";
    is_native(&file).then(|| Arc::new(file)).ok_or(io::Error::other(problem))
}

/// Whether `name` is the file's name, or short for it, as `libc` and `c` are for `libc.so.6`.
pub fn is_called(path: &Path, name: &str) -> bool {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let is_version = |rest: &str| {
        let number = rest.strip_prefix(['-', '.']).unwrap_or_default();
        rest.is_empty()
            || rest.starts_with(".so")
            || file.contains(".so") && number.starts_with(|c: char| c.is_ascii_digit())
    };
    let short = file.strip_prefix("lib").unwrap_or(&file);
    [&*file, short].into_iter().any(|it| it.strip_prefix(name).is_some_and(is_version))
}

/// The libraries that are installed under a root.
pub struct Installed {
    root: Arc<Root>,
    cached: Vec<PathBuf>,
}

impl Installed {
    pub fn new(root: Arc<Root>) -> Self {
        let mut bytes = Vec::new();
        if let Ok(cache) = root.open_file(CACHE.as_ref()) {
            let _ = cache.take(LARGEST_CACHE_BYTES).read_to_end(&mut bytes);
        }
        // Every format of the cache ends in a table of strings, which holds the paths.
        let paths = bytes.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/"));
        Self { root, cached: paths.map(|path| OsStr::from_bytes(path).into()).collect() }
    }

    /// There can be several, as for different CPU levels. The loader will choose one.
    pub fn find(&self, name: &str, is_wanted: impl Fn(&Path) -> bool) -> Vec<Arc<CodeFile>> {
        let open = |path: &Path| open_inside(&self.root, path).ok();
        let cached = self.cached.iter().filter(|path| is_wanted(path));
        let mut found: Vec<_> = cached.filter_map(|path| open(path)).collect();
        if found.is_empty() {
            // Debian's loader also looks in a folder that is named for the CPU.
            let cpu = std::env::consts::ARCH.replace("powerpc64", "powerpc64le");
            let names = [format!("{cpu}-linux-gnu/{name}"), name.to_owned()];
            let in_folder = |folder| names.iter().find_map(|it| open(&Path::new(folder).join(it)));
            found.extend(USUAL_FOLDERS.into_iter().find_map(in_folder));
        }
        found
    }
}
