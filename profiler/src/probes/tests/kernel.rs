//! Counters, tracepoints and system calls.

use std::process::Command;

use super::hex;
use crate::config::Targets;
use crate::probes::{CallTarget, EventSource, canonical_event, resolve_calls, resolve_event};

fn event(name: &str) -> EventSource {
    resolve_event(name, &Targets::default()).unwrap()
}

#[test]
fn counters_have_the_numbers_that_perf_gives_them() {
    for name in ["cs", "minor-faults", "branch-instructions", "ref-cycles", "r01c2"]
        .into_iter()
        .chain(["L1-dcache-load-misses", "LLC-stores", "dTLB-prefetch-misses", "branch-loads"])
    {
        let perf = Command::new("perf").args(["stat", "-vv", "-e", name, "true"]).output().unwrap();
        let text = String::from_utf8(perf.stderr).unwrap();
        let attributes =
            text.split("perf_event_attr:").nth(1).unwrap().split("---").next().unwrap();
        // perf leaves out the fields that are 0.
        let field =
            |key| attributes.split_whitespace().skip_while(|it| *it != key).nth(1).map_or(0, hex);
        let EventSource::Perf { kind, config, .. } = event(name) else { panic!("{name}") };
        assert_eq!((kind.into(), config), (field("type"), field("config")), "{name}");
    }
    assert_eq!(canonical_event("cpu-cycles").unwrap(), "cycles");
}

#[test]
fn tracepoints_go_by_perfs_names() {
    let [stat, fsync] = [libc::SYS_stat, libc::SYS_fsync].map(|number| number as u32);
    assert!(
        matches!(event("syscalls:sys_enter_newstat"), EventSource::SystemCallEntry(it) if it == stat)
    );
    assert!(
        matches!(event("syscalls:sys_exit_fsync"), EventSource::SystemCallExit(it) if it == fsync)
    );
    for name in ["sched:sched_switch", "tracepoint:sched_switch"] {
        assert!(matches!(event(name), EventSource::Tracepoint(it) if it == "sched_switch"));
    }
}

#[test]
fn a_bare_name_is_a_system_call_if_there_is_one() {
    let numbers = |names: &[&str]| {
        let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
        let calls = resolve_calls(&names, &Targets::default()).unwrap().into_iter();
        Vec::from_iter(calls.map(|(name, target)| match target {
            CallTarget::SystemCall(number) => (name, Some(i64::from(number))),
            CallTarget::Function { .. } => (name, None),
        }))
    };
    let write = ("write".to_owned(), Some(libc::SYS_write));
    assert_eq!(
        numbers(&["write", "sys:write", "libc:write"]),
        [write.clone(), ("libc:write".into(), None)]
    );
    let all = numbers(&["sys:all"]);
    assert!(all.contains(&write) && all.contains(&("clone3".into(), Some(libc::SYS_clone3))));
    let error = resolve_calls(&["sys:fsynk".into()], &Targets::default()).unwrap_err();
    assert!(error.to_string().contains("the nearest: fsync"), "{error}");
}
