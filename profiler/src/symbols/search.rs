//! Finds the separate files that hold a binary's debug info.
//!
//! A path that comes out of a binary is followed only inside its process's root. In the user's
//! folders, only plain names count. Whatever is found must prove that it belongs to the binary.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use object::Object;

use super::debuginfod::Debuginfod;
use super::mapped_elf::MappedElf;
use crate::binaries::elf::{self, Elf};
use crate::binaries::{CodeFile, Root};
use crate::text::printable_path;

const SYSTEM_DIR: &str = "/usr/lib/debug";
const LARGEST_CHECKSUMMED_BYTES: usize = 2 << 30;
const CHECKSUM_STEP_BYTES: usize = 4 << 20;

pub struct DebugFileSearch {
    host: Option<Root>,
    user_dirs: Vec<PathBuf>,
    debuginfod: Option<Debuginfod>,
}

/// A path to try, inside either the process's root or our own.
#[derive(Clone)]
pub enum SearchPath {
    InProcess(PathBuf),
    OnHost(PathBuf),
}

impl DebugFileSearch {
    /// The paths in `user_dirs`, from `--debug-dir`, must be absolute.
    pub fn new(user_dirs: &[PathBuf], hurry: Arc<AtomicBool>) -> Self {
        Self {
            host: Root::open("/").ok(),
            user_dirs: user_dirs.to_vec(),
            debuginfod: Debuginfod::from_env(hurry),
        }
    }

    /// Finds the debug file by build id, then by debug link, then on a server if `may_download`.
    pub fn debug_file(
        &mut self,
        code: &CodeFile,
        elf: &Elf<'_>,
        may_download: bool,
    ) -> Option<(MappedElf, Option<SearchPath>)> {
        let build_id = elf::build_id(code.bytes());
        let link = elf.gnu_debuglink().ok().flatten();
        let mut places = build_id.map(|id| self.by_build_id(id)).unwrap_or_default();
        if let Some(name) = link.and_then(|(name, _)| path(name).file_name()) {
            places.extend(self.by_name(code, name));
        }
        let belongs = |found: &MappedElf| match (build_id, elf::build_id(&found.bytes)) {
            (Some(wanted), Some(id)) => id == wanted,
            _ => link.is_some_and(|(_, wanted)| checksum(found) == Some(wanted)),
        };
        let has_names = |found: &MappedElf| {
            let elf = elf::parse(&found.bytes);
            elf.is_some_and(|elf| elf::has_dwarf(&elf) || elf::section(&elf, ".symtab").is_some())
        };
        match self.first(code, places, |found| has_names(found) && belongs(found)) {
            Some((found, place)) => Some((found, Some(place))),
            None if may_download => Some((self.download(build_id?, code)?, None)),
            None => None,
        }
    }

    /// Finds the file that `dwz` split off `debug`, which was itself found at `place`.
    pub fn supplement(
        &mut self,
        code: &CodeFile,
        debug: &MappedElf,
        place: Option<&SearchPath>,
    ) -> Option<MappedElf> {
        let (link, id) = elf::supplement_link(&elf::parse(&debug.bytes)?)?;
        let (link, id) =
            (path(link), Some(id).filter(|id| elf::BUILD_ID_BYTES.contains(&id.len()))?);
        let beside = match place {
            Some(SearchPath::InProcess(debug_path)) => debug_path.as_path(),
            _ => code.path(),
        };
        let mut places = vec![SearchPath::InProcess(beside.with_file_name("").join(link))];
        places.extend(self.by_build_id(id));
        let name = link.file_name()?;
        let in_dwz_dir = link.iter().skip_while(|part| *part != ".dwz").collect::<PathBuf>();
        places.extend(self.in_user_dirs(&in_dwz_dir).chain(self.in_user_dirs(name.as_ref())));
        let belongs = |found: &MappedElf| {
            let checksum = elf::parse(&found.bytes).and_then(|elf| elf::debug_sup(&elf));
            elf::build_id(&found.bytes) == Some(id) || checksum.is_some_and(|(_, sum)| sum == id)
        };
        let found = self.first(code, places, belongs).map(|(found, _)| found);
        found.or_else(|| self.download(id, code))
    }

    /// Finds the `.dwp` file. Its units carry ids, so a file of another build matches nothing.
    pub fn package(&self, code: &CodeFile) -> Option<MappedElf> {
        let mut name = code.path().file_name()?.to_owned();
        name.push(".dwp");
        self.first(code, self.by_name(code, &name), |_| true).map(|(found, _)| found)
    }

    /// Finds the `.dwo` file that the compiler wrote to `path`.
    pub fn split_unit(&self, code: &CodeFile, path: &Path) -> Option<MappedElf> {
        let mut places = vec![SearchPath::InProcess(path.to_owned())];
        places.extend(self.by_name(code, path.file_name()?));
        self.first(code, places, |_| true).map(|(found, _)| found)
    }

    fn by_build_id(&self, id: &[u8]) -> Vec<SearchPath> {
        let (first, rest) = id.split_at(1);
        let path = PathBuf::from(format!(".build-id/{}/{}.debug", elf::hex(first), elf::hex(rest)));
        let system = SearchPath::InProcess(Path::new(SYSTEM_DIR).join(&path));
        self.in_user_dirs(&path).chain([system]).collect()
    }

    fn by_name(&self, code: &CodeFile, name: &OsStr) -> Vec<SearchPath> {
        let beside = code.path().with_file_name(name);
        let in_process = [
            Path::new(SYSTEM_DIR).join(plain_parts(&beside)),
            code.path().with_file_name(".debug").join(name),
            beside.clone(),
        ];
        let on_host = self.in_user_dirs(name.as_ref()).chain(self.in_user_dirs(&beside));
        on_host.chain(in_process.map(SearchPath::InProcess)).collect()
    }

    fn in_user_dirs(&self, path: &Path) -> impl Iterator<Item = SearchPath> {
        let below = plain_parts(path);
        self.user_dirs.iter().map(move |dir| SearchPath::OnHost(dir.join(&below)))
    }

    fn first(
        &self,
        code: &CodeFile,
        places: Vec<SearchPath>,
        belongs: impl Fn(&MappedElf) -> bool,
    ) -> Option<(MappedElf, SearchPath)> {
        places.into_iter().find_map(|place| {
            let (root, path) = match &place {
                SearchPath::InProcess(path) => (code.root()?, path),
                SearchPath::OnHost(path) => (self.host.as_ref()?, path),
            };
            let found = MappedElf::new(&root.open_file(path).ok()?)?;
            let (is_right, binary) = (belongs(&found), printable_path(code.path()));
            let verdict = if is_right { "has" } else { "does not have" };
            log::debug!("{} {verdict} debug info for {binary}", printable_path(path));
            is_right.then_some((found, place))
        })
    }

    /// Returns the earliest time at which a server that failed can be asked again.
    pub fn next_retry_at(&self) -> Option<Instant> {
        self.debuginfod.as_ref()?.retry_times().min()
    }

    fn download(&mut self, build_id: &[u8], code: &CodeFile) -> Option<MappedElf> {
        self.debuginfod.as_mut()?.fetch(build_id, code.path())
    }
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(&bytes[..bytes.len().min(elf::LONGEST_NAME)]))
}

fn plain_parts(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

fn checksum(file: &MappedElf) -> Option<u32> {
    if file.bytes.len() > LARGEST_CHECKSUMMED_BYTES {
        return None;
    }
    let mut sum = crc32fast::Hasher::new();
    for part in file.bytes.chunks(CHECKSUM_STEP_BYTES) {
        sum.update(part);
        file.bytes.release_pages();
    }
    Some(sum.finalize())
}
