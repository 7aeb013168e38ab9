//! Holds each eBPF program to a budget of verified instructions.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use crate::{Live, succeed};

/// A tenth of the kernel's limit. The count differs severalfold between kernels, so a program
/// that is near the limit on one that we test would be refused by one that we do not.
/// The other CPUs get a quarter: their programs have fences and a link register to follow.
const BUDGET: u64 = if cfg!(target_arch = "x86_64") { 100_000 } else { 250_000 };

/// Flags that between them load every program, with as much of its code live as can be.
const WIDEST_FLAGS: [&[&str]; 3] = [
    &["--mode=cpu", "--comm=none", "--exclude-comm=other", "--children", "--pid"],
    &["--mode=wall", "--comm=none", "--exclude-comm=other", "--pid"],
    &["--mode=lock", "--comm=none", "--exclude-comm=other", "--pid"],
];

/// Flags that load the programs for calls, wakers, probes and the heap. They are combined where they can be,
/// since each recording takes an emulator seconds. Nothing calls `l64a`.
const PROBE_FLAGS: [&[&str]; 8] = [
    &["--mode=cpu", "--call=sys:all", "--call=l64a", "--children", "--pid"],
    &["--mode=off-cpu", "--call=sys:all", "--call=l64a", "--wakers", "--pid"],
    &["--mode=wall", "--call=sys:all", "--call=l64a", "--wakers", "--pid"],
    &["--mode=lock", "--wakers", "--comm=none", "--exclude-comm=other", "--pid"],
    &["--event=signal:signal_generate", "--comm=none", "--exclude-comm=other", "--pid"],
    &["--event=syscalls:sys_enter_getppid", "--comm=none", "--exclude-comm=other", "--pid"],
    &["--event=uprobe:libc.so.6:l64a", "--pid"],
    &["--mode=heap", "--comm=none", "--exclude-comm=other", "--pid"],
];

/// The instructions that the kernel verified for each program that a process holds, by its name.
pub fn verified_instructions(pid: &str) -> BTreeMap<String, u64> {
    let mut programs = BTreeMap::new();
    for entry in fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap() {
        let info = fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        let field = |key| info.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        if let Some((id, count)) = field("prog_id:").zip(field("verified_insns:")) {
            let shown = succeed(Command::new("bpftool").args(["-j", "prog", "show", "id", id]));
            let shown: serde_json::Value = serde_json::from_slice(&shown.stdout).unwrap();
            programs.insert(shown["name"].as_str().unwrap().to_owned(), count.parse().unwrap());
        }
    }
    programs
}

/// Records `target` in each mode until `is_complete` says that all its programs are loaded.
/// Returns the names of the programs.
pub fn assert_within_verifier_budget(
    target: &str,
    is_complete: fn(&[&str]) -> bool,
) -> Vec<String> {
    assert_within_budget(&WIDEST_FLAGS, target, is_complete)
}

/// The same, with each of these sets of flags, which end in `--pid`.
pub fn assert_within_budget(
    flag_sets: &[&[&str]],
    target: &str,
    is_complete: fn(&[&str]) -> bool,
) -> Vec<String> {
    let mut most = BTreeMap::<String, u64>::new();
    for &flags in flag_sets {
        let live = Live::start(&[flags, &[target]].concat());
        let programs = std::iter::repeat_with(|| verified_instructions(&live.pid()))
            .take(1000)
            .find(|programs| is_complete(&Vec::from_iter(programs.keys().map(String::as_str))));
        for (name, count) in programs.expect("a program was never loaded") {
            let most = most.entry(name).or_default();
            *most = count.max(*most);
        }
        live.finish();
    }
    println!("verified instructions: {most:?}");
    assert!(most.values().all(|count| (1..=BUDGET).contains(count)), "{most:?}");
    most.into_keys().collect()
}

/// As [`assert_within_verifier_budget`], for the programs that native code needs.
pub fn assert_native_programs_within_budget() {
    let names = assert_within_verifier_budget(&std::process::id().to_string(), |_| true);
    for walker in ["on_tick", "on_mixed_tick", "on_switch", "on_lock_wait", "find_sleepers"] {
        assert!(names.iter().any(|name| name == walker), "{walker} is not among {names:?}");
    }
    let with_probes = assert_within_budget(&PROBE_FLAGS, &std::process::id().to_string(), |_| true);
    assert!(with_probes.iter().any(|name| !names.contains(name)), "none is new: {with_probes:?}");
}
