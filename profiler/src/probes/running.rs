//! Finds the processes that are targets at this moment, as the kernel's filter would.

use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;
use profiler_common::count::Name;

use crate::config::Targets;
use crate::processes::cgroups;
use crate::procfs;

/// The pids that match now, in order. The whole machine gives none.
pub fn running_targets(targets: &Targets) -> Vec<u32> {
    let mut found: BTreeSet<_> = targets.pids.iter().copied().collect();
    if targets.children {
        add_descendants(&mut found);
    }
    found.extend(targets.tids.iter().filter_map(|&tid| status_field(tid, "Tgid:")));
    if !targets.comms.is_empty() || !targets.cgroups.is_empty() {
        let cgroups = cgroup_ids(targets);
        let is_chosen = |&pid: &u32| has_name(pid, &targets.comms) || is_inside(pid, &cgroups);
        found.extend(all_pids().filter(is_chosen));
    }
    found.into_iter().filter(|&pid| procfs::exists(pid) && !is_excluded(pid, targets)).collect()
}

/// Whether its name or its cgroup makes the process a target.
pub fn matches_now(pid: u32, targets: &Targets) -> bool {
    (has_name(pid, &targets.comms) || is_inside(pid, &cgroup_ids(targets)))
        && !is_excluded(pid, targets)
}

fn all_pids() -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn status_field(id: u32, key: &str) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{id}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|it| it.strip_prefix(key)?.trim().parse().ok())
}

fn add_descendants(found: &mut BTreeSet<u32>) {
    let mut children = HashMap::<u32, Vec<u32>>::default();
    for pid in all_pids() {
        children.entry(status_field(pid, "PPid:").unwrap_or(0)).or_default().push(pid);
    }
    let mut pending = Vec::from_iter(found.iter().copied());
    while let Some(parent) = pending.pop() {
        found.insert(parent);
        pending.extend(children.remove(&parent).unwrap_or_default());
    }
}

fn is_excluded(pid: u32, targets: &Targets) -> bool {
    targets.excluded_pids.contains(&pid) || has_name(pid, &targets.excluded_comms)
}

fn has_name(pid: u32, names: &[String]) -> bool {
    let is_listed =
        |own: Name| names.iter().any(|it| Name::new(it.as_bytes()).as_bytes() == own.as_bytes());
    !names.is_empty() && procfs::name(pid).is_some_and(is_listed)
}

fn cgroup_ids(targets: &Targets) -> Vec<u64> {
    targets.cgroups.iter().filter_map(|path| cgroups::id_of(path).ok()).collect()
}

fn is_inside(pid: u32, cgroup_ids: &[u64]) -> bool {
    if cgroup_ids.is_empty() {
        return false;
    }
    let groups = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    let own = groups.lines().find_map(|line| line.strip_prefix("0::"));
    let mut above = own.into_iter().flat_map(|path| Path::new(path).ancestors());
    above.any(|group| cgroups::id_of(group).is_ok_and(|id| cgroup_ids.contains(&id)))
}
