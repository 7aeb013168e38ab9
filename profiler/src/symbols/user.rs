//! Names user code from its files, perf maps and jitdumps, and remembers what it has read.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use super::advice::{self, Cause};
use super::cache::BoundedCache;
use super::context::Context;
use super::demangle::demangle_jit;
use super::file::ParsedFile;
use super::jitdump::JitDump;
use super::name_cache::NameCache;
use super::perf_map::{self, PerfMap};
use super::{JIT, Named, NamedFrame, Options, stand_in};
use crate::arch::undescribed;
use crate::binaries::worker::reading;
use crate::binaries::{CodeFile, CodeId, JitProcess, contain_panic, elf, open_regular};
use crate::limits;
use crate::profile::{Binary, FrameKind};

/// What remembered answers may take together.
const ANSWER_BYTES: usize = 16 << 20;
/// Under a limit on memory, no file is parsed with less than this to spare.
const LEAST_WORKING_BYTES: u64 = 1 << 20;

pub struct UserSymbols {
    context: Context,
    answers: BoundedCache<NameCache>,
    parsed: BoundedCache<ParsedFile>,
    perf_maps: BoundedCache<(PerfMap, JitDump)>,
}

impl UserSymbols {
    pub fn new(options: Options, hurry: Arc<AtomicBool>) -> Self {
        Self {
            answers: BoundedCache::new(usize::MAX, ANSWER_BYTES),
            parsed: BoundedCache::new(ParsedFile::MOST_KEPT, options.debug_memory_bytes),
            perf_maps: BoundedCache::new(usize::MAX, 2 * perf_map::LARGEST_BYTES),
            context: Context::new(options, hurry),
        }
    }

    pub fn forget(&mut self, id: CodeId) {
        self.answers.take(id);
        self.parsed.take(id);
        self.perf_maps.take(id);
    }

    /// Drops the answers that were not used since the last sweep.
    pub fn sweep(&mut self) {
        self.answers.shrink_each(|answers| {
            answers.sweep();
            answers.memory_bytes()
        });
    }

    /// If the map is out of reach, what was read of it before still counts.
    pub fn name_from_map(
        &mut self,
        id: CodeId,
        jit: &JitProcess,
        addresses: &[u64],
    ) -> Vec<Arc<Named>> {
        let (mut map, mut dump) = self.perf_maps.take(id).unwrap_or_default();
        let mut catch_up = |handle| {
            let (file, place) = open_regular(&handle, &jit.map_path())?;
            reading(&place, || map.catch_up(&{ file })).unwrap_or(Ok(()))
        };
        if let Some(Err(error)) = jit.perf_map().map(&mut catch_up) {
            log::debug!("cannot read a perf map: {error}");
        }
        let mut catch_up = |(path, handle): (PathBuf, _)| {
            let (file, place) = open_regular(&handle, &path)?;
            reading(&place, || dump.catch_up(file, jit.first_sample_ns)).unwrap_or(Ok(()))
        };
        if let Some(Err(error)) = jit.dump().map(&mut catch_up) {
            log::debug!("cannot read a jitdump: {error}");
        }
        let named = name_jit_code(addresses, |at| map.name_at(at).or_else(|| dump.name_at(at)));
        self.perf_maps.put(id, map.memory_bytes() + dump.memory_bytes(), (map, dump));
        named
    }

    pub fn name_in_file(
        &mut self,
        id: CodeId,
        file: &CodeFile,
        offsets: &[u64],
    ) -> Vec<Arc<Named>> {
        let answers = self.answers.take(id).filter(|answers| !is_due(answers.retry_at));
        let mut answers = answers.unwrap_or_else(|| NameCache::new(binary_of(file)));
        let mut new: Vec<_> = (offsets.iter())
            .filter(|&&offset| !answers.contains(offset))
            .map(|&offset| (shown_address(file, offset), offset))
            .collect();
        new.sort_unstable();
        new.dedup();
        if !new.is_empty() {
            let addresses: Vec<_> = new.iter().map(|&(address, _)| address).collect();
            let (found, retry_at) = self.look_up(id, file, &addresses).unwrap_or_default();
            answers.retry_at = answers.retry_at.or(retry_at);
            let mut found = found.into_iter();
            for (address, offset) in new {
                let frames =
                    found.next().filter(|frames| !frames.is_empty()).unwrap_or_else(|| {
                        let start = file.function_start(address).unwrap_or(address);
                        vec![NamedFrame::unnamed(file.path(), start)]
                    });
                answers.insert(offset, address, frames);
            }
            file.bytes().release_pages();
        }
        let named = offsets.iter().filter_map(|&offset| answers.get(offset)).collect();
        if answers.memory_bytes() <= ANSWER_BYTES {
            self.answers.put(id, answers.memory_bytes(), answers);
        }
        named
    }

    /// The frames at each of the sorted `addresses`; none where there is no name. Also when to ask
    /// again, if better names may come.
    fn look_up(
        &mut self,
        id: CodeId,
        file: &CodeFile,
        addresses: &[u64],
    ) -> Option<(Vec<Vec<NamedFrame>>, Option<Instant>)> {
        let parsed = self.parsed.take(id).filter(|parsed| !is_due(parsed.retry_at));
        if file.has_changed() {
            advice::blame(file.path(), Cause::Overwritten);
            self.context.warn(file, "was overwritten during the recording, so it lacks some names");
            return None;
        }
        if !limits::can_allocate(LEAST_WORKING_BYTES) {
            return None;
        }
        let context = &mut self.context;
        let (parsed, frames) = contain_panic(file.path(), || {
            let mut parsed = parsed.unwrap_or_else(|| ParsedFile::new(file, context));
            let frames = parsed.look_up(file, addresses, context);
            (parsed, frames)
        })?;
        let retry_at = parsed.retry_at;
        self.parsed.put(id, parsed.memory_bytes(), parsed);
        Some((frames, retry_at))
    }
}

pub fn name_jit_code<'a>(
    addresses: &[u64],
    name_at: impl Fn(u64) -> Option<&'a str>,
) -> Vec<Arc<Named>> {
    let binary = stand_in(JIT);
    let unnamed = Named::single(&binary, 0, "[unnamed jit code]".into(), FrameKind::Unnamed);
    let name = |&address: &u64| match name_at(address) {
        Some(name) => Named::single(&binary, 0, demangle_jit(name), FrameKind::Jit),
        None => unnamed.clone(),
    };
    addresses.iter().map(name).collect()
}

/// A frame is the byte before its return address. A coroutine returns to the start of a function
/// that never called it, so there the byte before belongs to something else.
fn shown_address(file: &CodeFile, offset: u64) -> u64 {
    let next = offset.saturating_add(1);
    // Functions are aligned, which saves looking at most addresses' code.
    let ends_context = next.is_multiple_of(16)
        && file.bytes().get(next as usize..).is_some_and(undescribed::ends_a_context);
    let offset = if ends_context { next } else { offset };
    file.address_of(offset).unwrap_or(offset)
}

pub fn binary_of(file: &CodeFile) -> Binary {
    let path = file.path().to_string_lossy().into_owned();
    let build_id = elf::build_id(file.bytes()).or(file.layout().build_id.as_deref());
    Binary { path, build_id: build_id.map(elf::hex).unwrap_or_default() }
}

fn is_due(time: Option<Instant>) -> bool {
    time.is_some_and(|time| time <= Instant::now())
}
