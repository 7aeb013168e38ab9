//! The raw calls behind [`crate::bpf::links`].

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use aya_obj::Function;
use aya_obj::generated::{bpf_attr, bpf_cmd, bpf_prog_type};

use super::check;

const LOG_BYTES: usize = 1 << 20;

fn address<T>(items: &[T]) -> u64 {
    items.as_ptr().expose_provenance() as u64
}

/// # Safety
///
/// Each address that `fill` writes must be valid for what `command` does with it.
unsafe fn bpf(command: bpf_cmd, fill: impl FnOnce(&mut bpf_attr)) -> io::Result<i32> {
    // SAFETY: the union holds only integers, and the caller vouches for those that are addresses.
    unsafe {
        let mut attr = std::mem::zeroed();
        fill(&mut attr);
        check(libc::syscall(libc::SYS_bpf, command, &raw mut attr, size_of::<bpf_attr>()) as i32)
    }
}

pub fn load_btf(bytes: &[u8]) -> io::Result<OwnedFd> {
    // SAFETY: the kernel only reads `bytes`. On success, nothing else owns the result.
    unsafe {
        let btf = bpf(bpf_cmd::BPF_BTF_LOAD, |attr| {
            attr.__bindgen_anon_7.btf = address(bytes);
            attr.__bindgen_anon_7.btf_size = bytes.len() as u32;
        })?;
        Ok(OwnedFd::from_raw_fd(btf))
    }
}

/// If the verifier refuses the program, the error has the end of its log.
pub fn load_program(
    function: &Function,
    license: &CStr,
    btf: &OwnedFd,
    attach_type: u32,
) -> anyhow::Result<OwnedFd> {
    let functions = function.func_info.func_info_bytes();
    // SAFETY: the kernel writes only to `log`, and each size is that of its buffer. On success,
    // nothing else owns the result.
    let load = |log: &mut [u8]| unsafe {
        let program = bpf(bpf_cmd::BPF_PROG_LOAD, |attr| {
            let it = &mut attr.__bindgen_anon_3;
            (it.prog_type, it.expected_attach_type) =
                (bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32, attach_type);
            (it.insns, it.insn_cnt) =
                (address(&function.instructions), function.instructions.len() as u32);
            (it.license, it.prog_btf_fd) = (address(license.to_bytes()), btf.as_raw_fd() as u32);
            (it.func_info, it.func_info_cnt) =
                (address(&functions), function.func_info.len() as u32);
            it.func_info_rec_size = function.func_info_rec_size as u32;
            let name = it.prog_name.iter_mut().zip(function.name.bytes().take(15));
            name.for_each(|(to, byte)| *to = byte as _);
            if !log.is_empty() {
                it.log_buf = log.as_mut_ptr().expose_provenance() as u64;
                (it.log_level, it.log_size) = (1, log.len() as u32);
            }
        })?;
        io::Result::Ok(OwnedFd::from_raw_fd(program))
    };
    load(&mut []).or_else(|error| {
        let mut log = vec![0; LOG_BYTES];
        load(&mut log).map_err(|_| {
            let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or(&[]));
            // In aya's words, which the diagnosis looks for.
            anyhow::Error::new(error).context(format!("it was refused. Verifier output: {log}"))
        })
    })
}

pub fn set_program(table: &OwnedFd, index: u32, program: &OwnedFd) -> io::Result<()> {
    let (key, value) = ([index], [program.as_raw_fd()]);
    // SAFETY: the kernel only reads the key and the value, which in such a table have four bytes.
    let outcome = unsafe {
        bpf(bpf_cmd::BPF_MAP_UPDATE_ELEM, |attr| {
            let it = &mut attr.__bindgen_anon_2;
            (it.map_fd, it.key) = (table.as_raw_fd() as u32, address(&key));
            it.__bindgen_anon_1.value = address(&value);
        })
    };
    outcome.map(drop)
}

/// Sets a probe at each offset of the file, with its cookie, in one process.
pub fn link_uprobes(
    (program, attach_type): (&OwnedFd, u32),
    path: &CStr,
    probes: impl Iterator<Item = (u64, u64)>,
    pid: u32,
) -> io::Result<OwnedFd> {
    let (offsets, cookies): (Vec<_>, Vec<_>) = probes.unzip();
    // SAFETY: the kernel only reads the path and both lists, which have `cnt` items. On success,
    // nothing else owns the result.
    unsafe {
        let link = bpf(bpf_cmd::BPF_LINK_CREATE, |attr| {
            attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
            attr.link_create.attach_type = attach_type;
            let it = &mut attr.link_create.__bindgen_anon_3.uprobe_multi;
            (it.path, it.pid, it.cnt) = (address(path.to_bytes()), pid, offsets.len() as u32);
            (it.offsets, it.cookies) = (address(&offsets), address(&cookies));
        })?;
        Ok(OwnedFd::from_raw_fd(link))
    }
}

/// # Safety
///
/// `K` must have the size of the map's keys.
pub(super) unsafe fn remove<K>(map: i32, key: &K) -> io::Result<()> {
    // SAFETY: the kernel only reads the key.
    let outcome = unsafe {
        bpf(bpf_cmd::BPF_MAP_DELETE_ELEM, |attr| {
            attr.__bindgen_anon_2.map_fd = map as u32;
            attr.__bindgen_anon_2.key = address(std::slice::from_ref(key));
        })
    };
    outcome.map(drop)
}
