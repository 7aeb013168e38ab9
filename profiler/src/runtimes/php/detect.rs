//! Recognises PHP in an ELF file by its symbols, and describes it in a process.

use std::ops::Range;

use profiler_common::runtimes::GeneratedCode;
use profiler_common::runtimes::php::{Instance, Layout};
use regex::bytes::Regex;

use super::layouts::LAYOUTS;
use crate::arch::{Flow, instructions};
use crate::binaries;
use crate::runtimes::eval_loop::Code;
use crate::runtimes::symbols::{Elf64, Symbols};
use crate::runtimes::{ChainedBuild, Host, Role};

const GLOBALS: &str = "executor_globals";
const EVAL_LOOP: &str = "execute_ex";
/// No variable holds the version, but every build has this header among its constants.
const VERSION: &str = r"(?-u)X-Powered-By: PHP/((\d{1,2})\.(\d{1,2})\.\d{1,3}([!-~]{0,40}))\x00";
/// The loop reaches its first instruction within this many of its own.
const LONGEST_PROLOGUE: usize = 100;

/// Neither Debian nor conda-forge has this version, so these are counted from `zend_compile.h`.
/// The rest are the same in the versions on both sides of it.
const PHP_8_3: ((u8, u8), Layout) = (
    (8, 3),
    Layout {
        function_handler: 72,
        function_instruction_count: 76,
        function_instructions: 80,
        function_file: 144,
        function_first_line: 152,
        ..LAYOUTS[2].1
    },
);

/// All addresses are the ELF file's own.
pub struct Supported {
    layout: Layout,
    globals: u64,
    eval_loop: Vec<Range<u64>>,
    /// Where the loop jumps to an instruction's code. The JIT's is entered so, in the loop's frame.
    dispatch: Option<u64>,
    code: Range<u64>,
}

/// Returns `None` unless the interpreter's code is in this very file.
pub fn detect(bytes: &[u8]) -> Option<(String, Option<Supported>)> {
    let symbols = Symbols::<Elf64>::parse(bytes, |_| false)?;
    let eval_loop = symbols.exported("zend_execute").and(symbols.exported(EVAL_LOOP))?;
    let constants = symbols.section(".rodata").unwrap_or(bytes);
    let Some(found) = Regex::new(VERSION).ok()?.captures(constants) else {
        return Some(("unknown".into(), None));
    };
    let [version, major, minor, suffix] = found.extract().1.map(String::from_utf8_lossy);
    // A thread-safe build has no such variable.
    let Some(globals) = symbols.exported(GLOBALS) else {
        return Some((format!("{version} ZTS"), None));
    };
    let supported = || {
        // A distribution's own suffix starts with a digit, as `-1ubuntu2` does.
        (!suffix.trim_start_matches('-').starts_with(char::is_alphabetic)).then_some(())?;
        let wanted = (major.parse().ok()?, minor.parse().ok()?);
        let &(_, layout) =
            LAYOUTS.iter().chain([&PHP_8_3]).find(|(version, _)| *version == wanted)?;
        let (segments, functions) = (binaries::Layout::new(bytes), symbols.functions());
        let code =
            Code { bytes, segments: &segments, machine: symbols.machine, functions: &functions };
        let dispatch = instructions::decode(code.at(&eval_loop)?, eval_loop.start)
            .take(LONGEST_PROLOGUE)
            .find(|it| matches!(it.flow, Flow::IndirectJump | Flow::Switch));
        Some(Supported {
            layout,
            globals: globals.start,
            eval_loop: code.parts_of(EVAL_LOOP)?,
            dispatch: dispatch.map(|it| it.address),
            code: code.extent(),
        })
    };
    Some((version.to_string(), supported()))
}

impl ChainedBuild for Supported {
    fn role(&self, address: u64) -> Role {
        Role::EvalLoop.within(&self.eval_loop, address)
    }

    fn describe(&self, host: &Host<'_>) -> [u64; 15] {
        let jit = self.dispatch.zip(host.shared_jit_code.clone());
        let generated = match jit.filter(|_| !(host.has_perf_map)()) {
            Some((dispatch, Range { start, end })) => {
                let host = dispatch.wrapping_add(host.bias);
                GeneratedCode { start, bytes: end - start, host, rule: 0 }
            }
            None => bytemuck::Zeroable::zeroed(),
        };
        bytemuck::cast(Instance {
            generated,
            globals: host.variable(GLOBALS, self.globals),
            code: host.span(&self.code),
            layout: self.layout,
            unused: [0; 4],
        })
    }
}
