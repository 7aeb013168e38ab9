//! Recognises Perl in an ELF file by its symbols, and describes it in a process.

use std::ops::Range;

use profiler_common::runtimes::perl::{Instance, Layout, Variables};

use super::layouts::{LAYOUTS, VARIABLES};
use crate::binaries;
use crate::runtimes::symbols::{Elf64, Symbols};
use crate::runtimes::{ChainedBuild, Host, Role};

/// The second is used by a build for debugging.
const EVAL_LOOPS: [&str; 2] = ["Perl_runops_standard", "Perl_runops_debug"];
/// Without threads, each of the [`Variables`] is exported. They are in the same order.
const GLOBALS: [&str; 7] = [
    "PL_stack_sp",
    "PL_op",
    "PL_curpad",
    "PL_savestack",
    "PL_curcop",
    "PL_curstackinfo",
    "PL_top_env",
];

/// The tables are made on x86-64. Only a `struct stat`, before `top_env`, differs on other CPUs.
const MEASURED_STAT_BYTES: u64 = 144;

/// All addresses are the ELF file's own.
pub struct Supported {
    layout: Layout,
    variables: Variables,
    eval_loops: Vec<Range<u64>>,
}

/// Returns `None` unless the interpreter's code is in this very file.
pub fn detect(bytes: &[u8]) -> Option<(String, Option<Supported>)> {
    let symbols = Symbols::<Elf64>::parse(bytes, |_| false)?;
    symbols.exported(EVAL_LOOPS[0])?;
    let segments = binaries::Layout::new(bytes);
    let numbers = ["PL_revision", "PL_version", "PL_subversion"]
        .map(|name| symbols.variable(name, &segments)?.first().copied());
    let [Some(major), Some(minor), Some(patch)] = numbers else {
        return Some(("unknown".into(), None));
    };
    let supported = || {
        let is_threaded = symbols.exported("PL_thr_key").is_some();
        let (layout, measured) = tables_for((major, minor), is_threaded)?;
        let variables = if is_threaded {
            let top_env = measured.top_env + size_of::<libc::stat>() as u64 - MEASURED_STAT_BYTES;
            Variables { top_env, ..measured }
        } else {
            let addresses = GLOBALS.iter().map(|name| Some(symbols.exported(name)?.start));
            bytemuck::cast(<[u64; 7]>::try_from(addresses.collect::<Option<Vec<_>>>()?).ok()?)
        };
        let eval_loops = EVAL_LOOPS.iter().filter_map(|name| symbols.exported(name)).collect();
        Some(Supported { layout, variables, eval_loops })
    };
    Some((format!("{major}.{minor}.{patch}"), supported()))
}

fn tables_for(version: (u8, u8), is_threaded: bool) -> Option<(Layout, Variables)> {
    // Neither Debian nor conda-forge has headers for two versions, so they borrow, by Perl's source.
    let (layout_of, variables_of) = match version {
        // It reordered the interpreter's variables. A package's names moved only in 5.36.
        (5, 34) => ((5, 32), (5, 36)),
        // It added the operations, the kind of save and the field of a pad's name that 5.40 has.
        (5, 38) => ((5, 40), (5, 40)),
        _ => (version, version),
    };
    let is_wanted = |(version, layout): &&(_, Layout)| {
        *version == layout_of && layout.is_threaded == u16::from(is_threaded)
    };
    let variables = VARIABLES.iter().find(|it| it.0 == variables_of)?;
    Some((LAYOUTS.iter().find(is_wanted)?.1, variables.1))
}

impl ChainedBuild for Supported {
    /// An `eval` in a callback runs the rest of that callback in a loop of its own.
    fn role(&self, address: u64) -> Role {
        Role::RestartingLoop.within(&self.eval_loops, address)
    }

    fn describe(&self, host: &Host<'_>) -> [u64; 15] {
        let mut variables: [u64; 7] = bytemuck::cast(self.variables);
        if self.layout.is_threaded == 0 {
            variables =
                std::array::from_fn(|index| host.variable(GLOBALS[index], variables[index]));
        }
        bytemuck::cast(Instance { variables: bytemuck::cast(variables), layout: self.layout })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stable_release_in_the_range_has_tables() {
        for is_threaded in [false, true] {
            let known = (0..=u8::MAX).filter(|&it| tables_for((5, it), is_threaded).is_some());
            assert_eq!(Vec::from_iter(known), [32, 34, 36, 38, 40, 42, 44]);
        }
    }
}
