//! The allocator in one file: where its probes go, and which code is its own.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use object::Object;
use profiler_common::heap::{Operation, Probe, manner};

use super::functions::{OWN_OPERATORS, Signature, signature};
use crate::arch::{self, Flow, Instruction, instructions};
use crate::binaries::elf;
use crate::bpf::Uprobe;
use crate::probes::binary::{Binary, Function, Kind};
use crate::probes::sweep::Start;
use crate::probes::{exits, functions};
use crate::profile::{self, file_name};

/// These hold nothing but an allocator.
const LIBRARIES: [&str; 3] = ["libjemalloc", "libtcmalloc", "libmimalloc"];

#[derive(Debug, Default)]
pub struct Allocator {
    /// Whatever ends a block or a call comes before what begins one.
    pub probes: Vec<Uprobe>,
    /// Whether it has more than `mmap`.
    pub has_heap: bool,
    build_id: String,
    file_name: String,
    heap_code: Vec<Range<u64>>,
    mapping_code: Vec<Range<u64>>,
}

/// Which of an allocator's functions an address is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Heap,
    Mapping,
}

impl Allocator {
    /// Without `has_sessions`, each return instruction gets a probe.
    pub(super) fn find(binary: &Binary, has_sessions: bool) -> Result<Option<Self>> {
        let path = binary.code.path();
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let file_name = file_name(&path.to_string_lossy()).to_owned();
        // glibc's loader has a private `mmap`, for the libraries' own segments.
        if file_name.starts_with("ld-linux") || file_name.starts_with("ld64.so") {
            return Ok(None);
        }
        let found = signatures(binary);
        let build_id = elf::parse(binary.code.bytes()).and_then(|elf| elf.build_id().ok()?);
        let mut allocator = Self {
            has_heap: found.values().any(|(_, it)| it.is_free()),
            build_id: build_id.unwrap_or_default().iter().map(|it| format!("{it:02x}")).collect(),
            file_name,
            ..Self::default()
        };
        let follow = |target| binary.behind_stub(target).unwrap_or(target);
        let (mut returns, mut entries) = (BTreeMap::new(), Vec::new());
        for &(function, signature) in found.values() {
            let exits = exits::find_through(binary, function.address, follow).ok();
            let code = match signature.is_for_mappings() {
                true => &mut allocator.mapping_code,
                false => &mut allocator.heap_code,
            };
            code.extend(binary.range_around(function.address));
            code.extend(exits.iter().flat_map(|it| it.parts.clone()));
            let forwards_to = first_jump(binary, function).and_then(|to| found.get(&follow(to)));
            if forwards_to
                .is_some_and(|(it, same)| it.address != function.address && *same == signature)
            {
                continue;
            }
            // A walk from an inner call could not get through a function that has no rules.
            let hides_caller =
                signature.may_call_malloc() && !binary.has_rules_at(function.address);
            let mut manner = if signature.encloses || hides_caller { manner::ENCLOSES } else { 0 };
            if signature.returns_memory() && has_sessions && !signature.can_throw {
                manner |= manner::RETURN_PROBE;
            } else if signature.returns_memory() {
                let Some(exits) = exits else {
                    log::warn!(
                        "the returns of {} in {} cannot be probed, so what it allocates is missing",
                        crate::text::printable(&function.symbol),
                        binary.shown_path()
                    );
                    continue;
                };
                // A call whose end is missed must not hide those after it.
                manner = if exits.has_others { 0 } else { manner };
                returns.extend(exits.returns);
            }
            entries.push((signature.returns_memory(), entry(binary, function, signature, manner)?));
        }
        let at_return = Probe { operation: Operation::Return as u8, ..Probe::default() };
        for instruction in returns.values() {
            allocator.probes.push(uprobe(binary, instruction, at_return)?);
        }
        entries.sort_by_key(|&(returns_memory, _)| returns_memory);
        allocator.probes.extend(entries.into_iter().map(|(_, probe)| probe));
        Ok(Some(allocator).filter(|it| !it.probes.is_empty()))
    }

    pub(super) fn code_at(&self, binary: &profile::Binary, address: u64) -> Option<Code> {
        let is_same_file = match &*self.build_id {
            "" => file_name(&binary.path) == self.file_name,
            build_id => build_id == binary.build_id,
        };
        let is_in = |code: &[Range<u64>]| code.iter().any(|range| range.contains(&address));
        match () {
            () if !is_same_file => None,
            () if is_in(&self.mapping_code) => Some(Code::Mapping),
            () if is_in(&self.heap_code) => Some(Code::Heap),
            () => LIBRARIES.iter().any(|it| self.file_name.starts_with(it)).then_some(Code::Heap),
        }
    }
}

/// By address. Where nothing that frees can be seen, every block would look like a leak, so the
/// functions that allocate are left out too.
fn signatures(binary: &Binary) -> BTreeMap<u64, (&Function, Signature)> {
    let plain = || binary.functions().iter().filter(|function| function.kind == Kind::Plain);
    let has_own_operators = plain().any(|function| OWN_OPERATORS.contains(&&*function.symbol));
    let mut found = BTreeMap::new();
    for function in plain() {
        if let Some(signature) = signature(&function.symbol, has_own_operators) {
            let (_, known) = found.entry(function.address).or_insert((function, signature));
            known.can_throw |= signature.can_throw;
        }
    }
    let frees = found.values().any(|(_, it)| it.is_free());
    let allocates = found.values().any(|(_, it)| it.returns_memory() && !it.is_for_mappings());
    let unmaps = found.values().any(|(_, it)| it.operation == Operation::Unmap);
    found.retain(|_, (_, it)| if it.is_for_mappings() { unmaps } else { frees && allocates });
    found
}

/// Where a function goes, if all that it does is to jump.
fn first_jump(binary: &Binary, function: &Function) -> Option<u64> {
    let mut start = instructions::decode(binary.code_from(function.address)?, function.address);
    match start.find(|instruction| !instruction.is_landing_mark)?.flow {
        Flow::Jump(target) => Some(target),
        _ => None,
    }
}

/// The cheapest place at the function's start where its arguments can still be read.
fn entry(binary: &Binary, function: &Function, signature: Signature, manner: u8) -> Result<Uprobe> {
    let operands = |start: &Start| {
        let length = (start.instruction.address - function.address) as usize;
        let held =
            instructions::arguments_after(binary.code_from(function.address)?.get(..length)?);
        signature.operands.iter().rev().try_fold(0, |operands, wanted| {
            let holder = || held.iter().position(|argument| argument == wanted);
            let register = if wanted.is_some() { holder()? } else { Probe::ABSENT };
            Some(operands << 4 | register as u16)
        })
    };
    // The kernel takes whatever is on top of the stack for the return address.
    let is_usable = |start: &Start| {
        operands(start).is_some() && (start.pushed_bytes == 0 || manner & manner::RETURN_PROBE == 0)
    };
    let (operands, Start { instruction, pushed_bytes, .. }) =
        (functions::start(binary, function, is_usable))
            .and_then(|start| Some((operands(&start)?, start)))
            .with_context(|| {
                let name = crate::text::printable(&function.symbol);
                format!("{name} starts with instructions that the kernel cannot probe")
            })?;
    let operation = signature.operation as u8;
    uprobe(binary, &instruction, Probe { operation, manner, operands, pushed_bytes, cost_ns: 0 })
}

fn uprobe(binary: &Binary, instruction: &Instruction, probe: Probe) -> Result<Uprobe> {
    let site = binary.site(instruction)?;
    let cost_ns = arch::uprobe_cost_ns(site.is_emulated).try_into().unwrap_or(u16::MAX);
    let cookie = bytemuck::cast(Probe { cost_ns, ..probe });
    let program = crate::bpf::HEAP_PROGRAM;
    Ok(Uprobe { file: site.file, offset: site.offset, semaphore_offset: 0, program, cookie })
}
