//! Finds the files that a command will load, without running it.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use foldhash::HashSet;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH};
use object::read::elf::{Dyn, ProgramHeader};

use super::libraries::{Installed, open_own};
use crate::binaries::elf::{self, Elf};
use crate::binaries::{CodeFile, Root};
use crate::text::printable_path;

/// The kernel follows about as many interpreters, and reads as much of a script's first line.
const MOST_INTERPRETERS: usize = 5;
const FIRST_LINE_BYTES: u64 = 256;
const MOST_LIBRARIES: usize = 1024;
const MOST_FOLDERS: usize = 64;

/// The executable behind `program`, and then its libraries.
pub fn files(program: &OsStr) -> Result<Vec<Arc<CodeFile>>> {
    let missing = |name: &OsStr| format!("cannot find the command {}", printable_path(name));
    let mut path = on_path(program).with_context(|| missing(program))?;
    let root = Arc::new(Root::open("/")?);
    for _ in 0..MOST_INTERPRETERS {
        let Some(interpreter) = interpreter(&root, &path) else { break };
        path = on_path(&interpreter).with_context(|| missing(&interpreter))?;
    }
    let executable =
        open_own(&path).with_context(|| format!("cannot read {}", printable_path(&path)))?;
    Ok(with_libraries(executable, &Installed::new(root)))
}

/// Looks a program up as a shell does.
pub fn on_path(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Path::new(program).exists().then(|| program.into());
    }
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(is_executable)
}

/// The program that a script's `#!` line runs, looking through `env`.
fn interpreter(root: &Root, script: &Path) -> Option<OsString> {
    let mut start = Vec::new();
    let file = root.open_file(&script.canonicalize().ok()?).ok()?;
    file.take(FIRST_LINE_BYTES).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let first = words.next()?;
    let is_program = |word: &&[u8]| !word.starts_with(b"-") && !word.contains(&b'=');
    let program = if first.ends_with(b"/env") { words.find(is_program)? } else { first };
    Some(OsStr::from_bytes(program).to_owned())
}

fn with_libraries(executable: Arc<CodeFile>, installed: &Installed) -> Vec<Arc<CodeFile>> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    let from_environment = folders(&variable("LD_LIBRARY_PATH"), executable.path());
    let preloaded = variable("LD_PRELOAD");
    let mut preloaded = Vec::from_iter(preloaded.split([':', ' ']).map(str::to_owned));
    // Each file comes with the `DT_RPATH` folders of those that led to it.
    let mut files = vec![(executable, Vec::new())];
    let (mut seen, mut next) = (HashSet::from_iter([String::new()]), 0);
    while let Some((file, inherited)) = files.get(next).cloned() {
        next += 1;
        let needs = Needs::of(&file).unwrap_or_default();
        let mut rpath = [needs.rpath, inherited].concat();
        rpath.truncate(MOST_FOLDERS);
        let first = if needs.runpath.is_empty() { &rpath[..] } else { &[] };
        for name in preloaded.drain(..).chain(needs.libraries) {
            if seen.len() > MOST_LIBRARIES || !seen.insert(name.clone()) {
                continue;
            }
            let mut folders = first.iter().chain(&from_environment).chain(&needs.runpath);
            let found = if name.contains('/') {
                Vec::from_iter(open_own(name.as_ref()))
            } else if let Some(found) = folders.find_map(|it| open_own(&it.join(&name)).ok()) {
                vec![found]
            } else {
                installed.find(&name, |path| path.ends_with(&name))
            };
            files.extend(found.into_iter().map(|library| (library, rpath.clone())));
        }
    }
    files.into_iter().map(|(file, _)| file).collect()
}

/// What a file asks of the dynamic loader.
#[derive(Default)]
struct Needs {
    libraries: Vec<String>,
    rpath: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

impl Needs {
    fn of(file: &CodeFile) -> Option<Self> {
        let Elf::Elf64(elf) = elf::parse(file.bytes())? else { return None };
        let (endian, bytes, sections) = (elf.endian(), elf.data(), elf.elf_section_table());
        let (entries, strings) = sections.dynamic(endian, bytes).ok()??;
        let strings = sections.strings(endian, bytes, strings).ok()?;
        let text = |bytes| Some(String::from_utf8_lossy(elf::string_at(bytes, 0)?).into_owned());
        let mut needs = Self::default();
        for entry in entries.iter().take(MOST_LIBRARIES) {
            let value = || entry.string(endian, strings).ok().and_then(text).unwrap_or_default();
            match entry.tag(endian) {
                DT_NEEDED => needs.libraries.push(value()),
                DT_RPATH => needs.rpath = folders(&value(), file.path()),
                DT_RUNPATH => needs.runpath = folders(&value(), file.path()),
                _ => {}
            }
        }
        let mut segments = elf.elf_program_headers().iter();
        let loader = segments.find_map(|segment| segment.interpreter(endian, bytes).ok()?);
        needs.libraries.extend(loader.and_then(text));
        Some(needs)
    }
}

fn folders(list: &str, file: &Path) -> Vec<PathBuf> {
    let origin = file.parent().unwrap_or(file).to_string_lossy();
    let expand = |folder: &str| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
    let listed = list.split(':').filter(|folder| !folder.is_empty()).take(MOST_FOLDERS);
    listed.map(|folder| expand(folder).into()).collect()
}
