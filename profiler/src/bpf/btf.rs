//! Finds kernel fields in the running kernel's BTF, since Rust has no CO-RE.
//!
//! It only indexes the types. Crates that decode them all take many times as long, at every start.

use std::ffi::CStr;

use anyhow::{Context, Result, ensure};
use profiler_common::settings::Offsets;

const MAGIC_AND_VERSION: u32 = 0x0001_eb9f;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
const TYPEDEF: u32 = 8;
/// Typedef, volatile, const, restrict and type tag.
const ALIASES: [u32; 5] = [8, 9, 10, 11, 18];
const MAX_NESTING: u32 = 16;

pub fn of_kernel(bytes: &[u8]) -> Result<Btf<'_>> {
    Btf::parse(bytes).context("the kernel's BTF is malformed")
}

pub fn offsets(btf: &Btf<'_>) -> Result<Offsets> {
    let fields_of = |name: &'static str| {
        let id = btf.find_struct(name);
        move |path: &str| {
            id.and_then(|id| btf.bit_offset(id, path))
                .with_context(|| format!("this kernel has no field {name}.{path}"))
        }
    };
    let [task, mm, pid, cgroup] = ["task_struct", "mm_struct", "pid", "cgroup"].map(fields_of);
    ensure!(
        task("tgid")?.checked_sub(task("pid")?) == Some(32)
            && task("nivcsw")?.checked_sub(task("nvcsw")?) == Some(64),
        "this kernel's task_struct has a layout that is not supported"
    );
    // A kernel built without cgroups lacks these.
    let optional = |offset: Result<u32>| offset.unwrap_or(0) / 8;
    Ok(Offsets {
        task_state: task("__state")? / 8,
        task_flags: task("flags")? / 8,
        task_on_cpu: task("on_cpu")? / 8,
        task_cpu: task("thread_info.cpu").or_else(|_| task("cpu"))? / 8,
        task_mm: task("mm")? / 8,
        task_pid: task("pid")? / 8,
        task_real_parent: task("real_parent")? / 8,
        task_group_leader: task("group_leader")? / 8,
        task_thread_pid: task("thread_pid")? / 8,
        task_nvcsw: task("nvcsw")? / 8,
        task_start_time: task("start_time")? / 8,
        task_comm: task("comm")? / 8,
        task_self_exec_id: task("self_exec_id")? / 8,
        task_cgroups: optional(task("cgroups")),
        task_thread_pointer: task(crate::arch::THREAD_POINTER_FIELD)? / 8,
        task_in_execve: task("in_execve")?,
        task_cfs_rq: optional(task("se.cfs_rq")),
        cfs_rq_rq: optional(fields_of("cfs_rq")("rq")),
        rq_clock: optional(fields_of("rq")("clock")),
        rq_clock_task: optional(fields_of("rq")("clock_task")),
        task_utask: optional(task("utask")),
        utask_vaddr: optional(fields_of("uprobe_task")("vaddr")),
        utask_xol_vaddr: optional(fields_of("uprobe_task")("xol_vaddr")),
        task_exit_state: task("exit_state")? / 8,
        task_signal: task("signal")? / 8,
        signal_live: optional(fields_of("signal_struct")("live")),
        mm_start_stack: mm("start_stack")? / 8,
        mm_end_code: mm("end_code")? / 8,
        mm_exec_vm: mm("exec_vm")? / 8,
        pid_level: pid("level")? / 8,
        pid_numbers: pid("numbers")? / 8,
        pid_namespace_inode: fields_of("pid_namespace")("ns.inum")? / 8,
        css_set_cgroup: optional(fields_of("css_set")("dfl_cgrp")),
        cgroup_parent: optional(cgroup("self.parent")),
        cgroup_node: optional(cgroup("kn")),
        kernfs_node_id: optional(fields_of("kernfs_node")("id")),
    })
}

/// The names of the tracepoints of the kernel and of its modules.
pub fn tracepoints(kernel: &[u8], modules: impl Iterator<Item = Vec<u8>>) -> Result<Vec<String>> {
    let kernel = of_kernel(kernel)?;
    let mut names = Vec::from_iter(kernel.tracepoints(0));
    for bytes in modules {
        // A module's strings are numbered on from the kernel's.
        names.extend(Btf::parse(&bytes).iter().flat_map(|it| it.tracepoints(kernel.strings.len())));
    }
    Ok(names)
}

pub struct Btf<'a> {
    words: &'a [[u8; 4]],
    strings: &'a [u8],
    /// The first word of each type, from id 1 on.
    starts: Vec<u32>,
    /// The id and the name of each struct that has members.
    structs: Vec<(u32, u32)>,
    /// The name and the target of each typedef. Every tracepoint and every eBPF helper has one.
    typedefs: Vec<(u32, u32)>,
}

/// The three words that start every type.
struct Type {
    name: u32,
    kind: u32,
    items: usize,
    has_bitfields: bool,
    target: u32,
}

impl<'a> Btf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header: [u32; 6] = bytemuck::pod_read_unaligned(bytes.get(..24)?);
        (header[0] & 0xff_ffff == MAGIC_AND_VERSION).then_some(())?;
        let body = bytes.get(header[1] as usize..)?;
        let part = |start: u32, len: u32| body.get(start as usize..)?.get(..len as usize);
        let words = part(header[2], header[3])?.as_chunks().0;
        let strings = part(header[4], header[5])?;
        let mut btf =
            Self { words, strings, starts: Vec::new(), structs: Vec::new(), typedefs: Vec::new() };
        let mut start = 0;
        while start < words.len() {
            btf.starts.push(start as u32);
            let Type { name, kind, items, target, .. } = btf.type_at(start)?;
            if kind == STRUCT && items > 0 {
                btf.structs.push((btf.starts.len() as u32, name));
            } else if kind == TYPEDEF {
                btf.typedefs.push((name, target));
            }
            start += 3 + match kind {
                1 | 14 | 17 => 1,
                3 => 3,
                STRUCT | UNION | 15 | 19 => 3 * items,
                6 | 13 => 2 * items,
                2 | 7..=12 | 16 | 18 => 0,
                // A newer kind, of unknown size. The core types come well before any.
                _ => break,
            };
        }
        Some(btf)
    }

    fn word(&self, index: usize) -> Option<u32> {
        self.words.get(index).copied().map(u32::from_ne_bytes)
    }

    fn type_at(&self, start: usize) -> Option<Type> {
        let info = self.word(start + 1)?;
        Some(Type {
            name: self.word(start)?,
            kind: info >> 24 & 0x7f,
            items: (info & 0xff_ffff) as usize,
            has_bitfields: info >> 31 == 1,
            target: self.word(start + 2)?,
        })
    }

    fn is_named(&self, string: u32, name: &str) -> bool {
        let text = self.strings.get(string as usize..).unwrap_or_default();
        // The length rules most names out, and sooner than their bytes do.
        text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes())
    }

    pub fn has_typedef(&self, name: &str) -> bool {
        self.typedefs.iter().any(|&(string, _)| self.is_named(string, name))
    }

    /// How many parameters a function has, given the typedef of a pointer to it.
    pub fn parameters(&self, name: &str) -> Option<usize> {
        let &(_, pointer) = self.typedefs.iter().find(|it| self.is_named(it.0, name))?;
        let with_id =
            |id: u32| self.type_at(*self.starts.get((id as usize).checked_sub(1)?)? as usize);
        Some(with_id(with_id(pointer)?.target)?.items)
    }

    fn tracepoints(&self, first_string: usize) -> impl Iterator<Item = String> {
        self.typedefs.iter().filter_map(move |&(string, _)| {
            let text = self.strings.get((string as usize).checked_sub(first_string)?..)?;
            let name = CStr::from_bytes_until_nul(text.strip_prefix(b"btf_trace_")?).ok()?;
            Some(name.to_str().ok()?.to_owned())
        })
    }

    fn find_struct(&self, name: &str) -> Option<u32> {
        self.structs.iter().find(|&&(_, string)| self.is_named(string, name)).map(|&(id, _)| id)
    }

    fn bit_offset(&self, id: u32, path: &str) -> Option<u32> {
        let step = |(id, total): (u32, u32), name| {
            let (id, offset) = self.member(id, name, MAX_NESTING, &mut 100_000)?;
            Some((id, total.checked_add(offset)?))
        };
        path.split('.').try_fold((id, 0), step).map(|(_, offset)| offset)
    }

    /// A member's type and bit offset, looking through aliases and anonymous members.
    fn member(&self, id: u32, name: &str, nesting: u32, budget: &mut u32) -> Option<(u32, u32)> {
        let nesting = nesting.checked_sub(1)?;
        let start = *self.starts.get((id as usize).checked_sub(1)?)? as usize;
        let parent = self.type_at(start)?;
        if ALIASES.contains(&parent.kind) {
            return self.member(parent.target, name, nesting, budget);
        }
        matches!(parent.kind, STRUCT | UNION).then_some(())?;
        for at in (0..parent.items).map(|index| start + 3 + 3 * index) {
            *budget = budget.checked_sub(1)?;
            let (member_name, member_id) = (self.word(at)?, self.word(at + 1)?);
            let offset =
                self.word(at + 2)? & if parent.has_bitfields { 0xff_ffff } else { u32::MAX };
            if member_name == 0 {
                if let Some((id, inner)) = self.member(member_id, name, nesting, budget) {
                    return Some((id, offset.checked_add(inner)?));
                }
            } else if self.is_named(member_name, name) {
                return Some((member_id, offset));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `struct outer { int a; union { int b : 1; }; }`
    fn sample() -> Vec<u8> {
        let strings = b"\0outer\0a\0b\0";
        let int = [0, 1 << 24, 4, 32];
        let union = [0, 1 << 31 | UNION << 24 | 1, 4, 9, 1, 1 << 24 | 3];
        let outer = [1, STRUCT << 24 | 2, 8, 7, 1, 0, 0, 2, 32];
        let types = [&int[..], &union, &outer].concat();
        encode(&types, strings)
    }

    fn encode(types: &[u32], strings: &[u8]) -> Vec<u8> {
        let size = types.len() as u32 * 4;
        let header = [MAGIC_AND_VERSION, 24, 0, size, size, strings.len() as u32];
        [bytemuck::cast_slice(&header), bytemuck::cast_slice(types), strings].concat()
    }

    #[test]
    fn finds_a_bitfield_inside_an_anonymous_member() {
        let bytes = sample();
        let btf = Btf::parse(&bytes).unwrap();
        let outer = btf.find_struct("outer").unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| btf.bit_offset(outer, name)),
            [Some(0), Some(35), None]
        );
    }

    #[test]
    fn the_largest_offset_does_not_overflow() {
        let task = [1, STRUCT << 24 | 2, 8, 13, 1, u32::MAX, 17, 1, 0];
        let error = offsets(&of_kernel(&encode(&task, b"\0task_struct\0pid\0tgid\0")).unwrap())
            .unwrap_err();
        assert!(error.to_string().contains("layout that is not supported"), "{error}");
    }

    #[test]
    fn names_what_is_wrong() {
        let error =
            |bytes: &[u8]| of_kernel(bytes).and_then(|btf| offsets(&btf)).unwrap_err().to_string();
        assert_eq!(error(&sample()), "this kernel has no field task_struct.tgid");
        assert_eq!(error(&sample()[..40]), "the kernel's BTF is malformed");
    }
}
