//! Says whether a function was inlined anywhere, which explains why it has no symbol.

use std::path::Path;
use std::sync::atomic::AtomicBool;

pub use super::dwarf::FunctionName;
use super::dwarf::{Budget, DebugFiles, DebugInfo};
use super::guard::Deadline;
use super::mapped_elf::MappedElf;
use super::search::DebugFileSearch;
use crate::binaries::{CodeFile, contain_panic, elf};

const MOST_BYTES: usize = 1 << 30;

/// Whether the debug info of one of `files` has such an inlined call. All share one time limit.
pub fn is_in_any<'a>(
    files: impl Iterator<Item = &'a CodeFile>,
    search: &mut DebugFileSearch,
    is_wanted: &dyn Fn(&FunctionName) -> bool,
) -> bool {
    let hurry = AtomicBool::new(false);
    let deadline = Deadline::start(&hurry);
    files.take_while(|_| !deadline.has_passed()).any(|file| {
        let read = || {
            let own = Some(MappedElf::code(file)).filter(MappedElf::has_dwarf);
            let separate = || search.debug_file(file, &elf::parse(file.bytes())?, false);
            let (debug, place) = own.map(|own| (own, None)).or_else(separate)?;
            let files = DebugFiles {
                supplement: search.supplement(file, &debug, place.as_ref()).map(|it| it.bytes),
                package: search.package(file).map(|found| found.bytes),
                main: debug.bytes,
            };
            let open_split = |path: &Path| Some(search.split_unit(file, path)?.bytes);
            let budget = Budget::new(deadline, MOST_BYTES);
            let mut info = DebugInfo::new(&files, false, &budget).ok()?;
            info.has_inlined_call(is_wanted, &open_split, &budget).ok()
        };
        contain_panic(file.path(), read).flatten() == Some(true)
    })
}
