//! The kernel's tracepoints. BTF has their names, and only tracefs has their subsystems.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::EventSource;
use super::nearest::unknown;
use crate::arch::system_calls;
use crate::bpf::btf;

const BTF_FOLDER: &str = "/sys/kernel/btf";
const USUAL_MOUNTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
/// This stands in for any subsystem, so that a name listed without root works with root too.
pub const ANY_SUBSYSTEM: &str = "tracepoint";

pub fn resolve(subsystem: &str, name: &str) -> Result<EventSource> {
    let call = |prefix| Some(system_calls::find(name.strip_prefix(prefix)?)?.1);
    if subsystem == "syscalls" {
        let entry = call("sys_enter_").map(EventSource::SystemCallEntry);
        if let Some(source) = entry.or_else(|| call("sys_exit_").map(EventSource::SystemCallExit)) {
            return Ok(source);
        }
    } else if names()?.iter().any(|known| known == name)
        && (subsystem == ANY_SUBSYSTEM || subsystems().get(name).is_none_or(|it| it == subsystem))
    {
        return Ok(EventSource::Tracepoint(name.to_owned()));
    }
    let wanted = format!("{subsystem}:{name}");
    Err(unknown(
        &format!("this kernel has no tracepoint {wanted}"),
        &wanted,
        all()?,
        "profiler events",
    ))
}

/// Each one as `SUBSYSTEM:NAME`, in order.
pub fn all() -> Result<Vec<String>> {
    let subsystems = subsystems();
    let in_full = |name: String| {
        format!("{}:{name}", subsystems.get(&name).map_or(ANY_SUBSYSTEM, String::as_str))
    };
    let mut all: Vec<_> = names()?.into_iter().map(in_full).collect();
    for (call, _) in system_calls::all() {
        let call = system_calls::traced_name(call);
        all.extend(["enter", "exit"].map(|side| format!("syscalls:sys_{side}_{call}")));
    }
    all.sort_unstable();
    all.dedup();
    Ok(all)
}

fn names() -> Result<Vec<String>> {
    let kernel = std::fs::read(format!("{BTF_FOLDER}/vmlinux")).with_context(|| {
        format!("tracepoints are named in {BTF_FOLDER}/vmlinux; see `profiler doctor`")
    })?;
    let modules = (std::fs::read_dir(BTF_FOLDER).into_iter().flatten().flatten())
        .filter(|entry| entry.file_name() != "vmlinux")
        .filter_map(|entry| std::fs::read(entry.path()).ok());
    btf::tracepoints(&kernel, modules)
}

/// The subsystem of each name. It is empty where tracefs is out of reach.
fn subsystems() -> BTreeMap<String, String> {
    let read = |folder: OwnedFd| {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let list = rustix::fs::openat(folder, "available_events", flags, Mode::empty()).ok()?;
        std::io::read_to_string(std::fs::File::from(list)).ok()
    };
    let open = |path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    let mounted = USUAL_MOUNTS.into_iter().find_map(|path| read(open(path)?));
    let list = mounted.or_else(|| read(mount_privately().ok()?)).unwrap_or_default();
    let pairs = list.lines().filter_map(|line| line.split_once(':'));
    pairs.map(|(subsystem, name)| (name.to_owned(), subsystem.to_owned())).collect()
}

/// The mount is attached to no folder, so nobody else sees it, and it ends with the descriptor.
fn mount_privately() -> rustix::io::Result<OwnedFd> {
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_RDONLY)
}
