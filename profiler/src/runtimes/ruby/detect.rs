//! Recognises Ruby in an ELF file by its symbols, and describes it in a process.

use std::ops::Range;

use object::elf::EM_X86_64;
use profiler_common::arch::Rule;
use profiler_common::reason::Reason;
use profiler_common::runtimes::GeneratedCode;
use profiler_common::runtimes::ruby::{Instance, Layout};

use super::layouts;
use crate::arch::ELF_MACHINE;
use crate::arch::jumps::call_targets;
use crate::binaries;
use crate::binaries::frames::FrameIndex;
use crate::runtimes::eval_loop::Code;
use crate::runtimes::symbols::{Elf64, Symbols};
use crate::runtimes::{ChainedBuild, Host, Role};

const SYMBOL_TABLE: &str = "ruby_global_symbols";
/// `vm_exec_core` has the code of every instruction. All else that `vm_exec` calls is far smaller.
const SMALLEST_CORE_BYTES: u64 = 12 << 10;
/// More of a function's callees than this are not looked at.
const MOST_CALLEES: usize = 256;
/// Real builds have under 16 KiB of `.data`.
const LARGEST_DATA_BYTES: u64 = 128 << 10;
/// On x86-64, YJIT saves three registers on entry, and no method moves the stack pointer.
const YJIT_FRAME_BYTES: u8 = 24;

/// All addresses are the ELF file's own.
pub struct Supported {
    layout: Layout,
    eval_loop: Vec<Range<u64>>,
    code: Range<u64>,
    /// The table of symbols, or the section that it is in.
    data: Range<u64>,
    /// `rb_zjit_entry`, which is set if the JIT is ZJIT.
    zjit_entry: Option<u64>,
}

/// Returns `None` unless the interpreter's code is in this very file.
pub fn detect(bytes: &[u8]) -> Option<(String, Option<Supported>)> {
    let symbols = Symbols::<Elf64>::parse(bytes, |name| name == SYMBOL_TABLE.as_bytes())?;
    symbols.exported("ruby_init").and(symbols.exported("rb_define_method"))?;
    let segments = binaries::Layout::new(bytes);
    let text = |name| {
        let text = symbols.variable(name, &segments)?.strip_suffix(b"\0")?;
        str::from_utf8(text).ok().filter(|it| it.len() < 32 && !it.contains(char::is_control))
    };
    let version = text("ruby_version").unwrap_or("unknown");
    // A preview has the patch level -1.
    if symbols.variable("ruby_patchlevel", &segments) == Some(&[0xff; 4]) {
        return Some((format!("{version}-preview"), None));
    }
    let supported = || {
        let mut numbers = version.split('.');
        let layout = layouts::of(numbers.next()?, numbers.next()?)?;
        (text("ruby_engine")? == "ruby").then_some(())?;
        let functions = symbols.functions();
        let code =
            Code { bytes, segments: &segments, machine: symbols.machine, functions: &functions };
        let data = symbols.find(SYMBOL_TABLE).or_else(|| symbols.section_addresses(".data"));
        Some(Supported {
            layout,
            eval_loop: code
                .parts_of("rb_vm_exec")
                .or_else(|| Some(vec![unnamed_loop(&code, symbols.exported("rb_iseq_eval")?)?]))?,
            code: code.extent(),
            data: data.filter(|data| data.end - data.start <= LARGEST_DATA_BYTES)?,
            zjit_entry: symbols.exported("rb_zjit_entry").map(|it| it.start),
        })
    };
    Some((version.to_owned(), supported()))
}

/// From 3.3, `strip` removes the name of `vm_exec`. It is the one callee of `rb_iseq_eval` that
/// calls the core.
fn unnamed_loop(code: &Code<'_>, caller: Range<u64>) -> Option<Range<u64>> {
    let frames = FrameIndex::new(code.bytes, code.segments);
    let callees = |function: &Range<u64>| {
        let targets = call_targets(code.at(function).unwrap_or_default(), function.start);
        let outside = targets.filter(|target| !function.contains(target)).take(MOST_CALLEES);
        let starting_at = |at| frames.function_around(code.bytes, at).filter(|it| it.start == at);
        Vec::from_iter(outside.filter_map(starting_at))
    };
    let mut loops = callees(&caller);
    loops.retain(|it| callees(it).iter().any(|core| core.end - core.start >= SMALLEST_CORE_BYTES));
    loops.dedup();
    loops.pop().filter(|_| loops.is_empty())
}

impl ChainedBuild for Supported {
    fn role(&self, address: u64) -> Role {
        Role::EvalLoop.within(&self.eval_loop, address)
    }

    fn describe(&self, host: &Host<'_>) -> [u64; 15] {
        let mut zjit_entry = [0; 8];
        self.zjit_entry
            .and_then(|at| host.memory.read(at.wrapping_add(host.bias), &mut zjit_entry));
        let rule = if ELF_MACHINE == EM_X86_64 && zjit_entry == [0; 8] {
            Rule::frameless(YJIT_FRAME_BYTES.into())
        } else {
            Rule::frame_pointer(Reason::NoFramePointer)
        };
        // With a perf map, YJIT keeps frame pointers too.
        let bytes = if (host.has_perf_map)() { 0 } else { u64::MAX };
        bytemuck::cast(Instance {
            generated: GeneratedCode { start: 0, bytes, host: 0, rule: rule.pack() },
            code: host.span(&self.code),
            data: host.span(&self.data),
            layout: self.layout,
            unused: [0; 5],
        })
    }
}
