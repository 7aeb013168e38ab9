//! Looks up the source lines that a saved profile lacks, in the binaries that it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::user::{UserSymbols, binary_of};
use super::{NamedFrame, Options};
use crate::binaries::{CodeFile, CodeId, Root, open_regular};
use crate::profile::{
    Binary, BinaryId, FrameKind, Function, FunctionId, Location, Profile, file_name,
};
use crate::text::printable;

const DEBUG_MEMORY_BYTES: usize = 1 << 30;

/// Gives lines to the locations that `is_wanted` picks. Returns why any binary gave none.
pub fn add_lines(
    profile: &mut Profile,
    is_wanted: impl Fn(&Profile, &Location) -> bool,
    debug_dirs: &[PathBuf],
) -> Vec<String> {
    let mut by_binary = BTreeMap::<BinaryId, Vec<usize>>::new();
    for (index, location) in profile.locations.iter().enumerate() {
        let lacks_lines = location.address != 0 && location.lines.iter().all(|it| it.number == 0);
        let file = location.binary.filter(|&id| !profile[id].path.starts_with('['));
        if let Some(binary) = file.filter(|_| lacks_lines && is_wanted(profile, location)) {
            by_binary.entry(binary).or_default().push(index);
        }
    }
    let debug_dirs: Vec<_> = debug_dirs.iter().filter_map(|dir| dir.canonicalize().ok()).collect();
    let options = Options {
        lines: true,
        inlined: true,
        debug_dirs: debug_dirs.clone(),
        debug_memory_bytes: DEBUG_MEMORY_BYTES,
    };
    let mut symbols = UserSymbols::new(options, Arc::default());
    let (mut functions, mut problems) = (BTreeMap::new(), Vec::new());
    for (binary, indices) in by_binary {
        let path = printable(&profile[binary].path).into_owned();
        let file = match find(profile, &profile[binary], &debug_dirs) {
            Ok(file) => file,
            Err(error) => {
                let fix = "put a copy of the recorded build in a --debug-dir";
                problems.push(format!("{path} gives no lines: {error:#}; {fix}"));
                continue;
            }
        };
        let offset =
            |index: usize| Some((index, file.offset_of(profile.locations[index].address)?));
        let (indices, offsets): (Vec<_>, Vec<_>) = indices.into_iter().filter_map(offset).unzip();
        let mut has_lines = false;
        for (index, named) in
            indices.into_iter().zip(symbols.name_in_file(CodeId(1), &file, &offsets))
        {
            has_lines |= fill_in(profile, index, &named.frames, &mut functions);
        }
        symbols.forget(CodeId(1));
        if !has_lines {
            problems.push(format!(
                "{path} gives no lines: build it with -g, or install its debug info"
            ));
        }
    }
    problems
}

/// The recorded build: where it was, or under its name in one of `debug_dirs`.
fn find(profile: &Profile, binary: &Binary, debug_dirs: &[PathBuf]) -> Result<CodeFile> {
    let root = Arc::new(Root::open("/")?);
    let open = |path: &Path| -> Result<CodeFile> {
        let (file, place) = open_regular(&root.locate(path)?, path)?;
        let code = CodeFile::new(&file, 0, place, path.to_owned(), Some(root.clone()))?;
        let is_same_build = match binary.build_id.as_str() {
            "" => {
                file.metadata()?.modified()?
                    <= profile.meta.start.context("it has no build id")? + profile.meta.duration
            }
            id => binary_of(&code).build_id == id,
        };
        ensure!(is_same_build, "it has changed since the recording");
        Ok(code)
    };
    let mut copies = debug_dirs.iter().map(|dir| dir.join(file_name(&binary.path)));
    open(Path::new(&binary.path))
        .or_else(|error| copies.find_map(|path| open(&path).ok()).ok_or(error))
}

/// Only frames with the recorded names are believed. Returns whether any had a line.
fn fill_in(
    profile: &mut Profile,
    location: usize,
    frames: &[NamedFrame],
    with_files: &mut BTreeMap<(FunctionId, String), FunctionId>,
) -> bool {
    let Profile { locations, functions, .. } = profile;
    let mut has_line = false;
    for (line, frame) in locations[location].lines.iter_mut().zip(frames) {
        let recorded = functions[line.function.0 as usize].clone();
        if printable(&frame.name) != recorded.name
            || frame.line == 0
            || recorded.kind == FrameKind::Waker
        {
            break;
        }
        line.function =
            *with_files.entry((line.function, frame.source_file.clone())).or_insert_with(|| {
                functions.push(Function { source_file: frame.source_file.clone(), ..recorded });
                FunctionId(functions.len() as u32 - 1)
            });
        (line.number, has_line) = (frame.line, true);
    }
    has_line
}
