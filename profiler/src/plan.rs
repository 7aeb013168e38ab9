//! Checks a config against this machine, and puts it in the kernel's terms.

use anyhow::{Result, bail};
use profiler_common::count::Name;
use profiler_common::heap::LONGEST_PERIOD;
use profiler_common::settings::mark;

use crate::bpf::{self, Filter, Plan, SampledEvent};
use crate::config::{Config, Detail, Event, Mode, Pace, Stacks, Targets, Unwind};
use crate::processes::cgroups;
use crate::procfs;
use crate::profile::Meta;
use crate::sources::{self, Source};
use crate::usage::UsageError;

/// Refuses flags that make no sense together.
pub fn check(config: &Config) -> Result<(), UsageError> {
    check_combination(config).map_err(|message| UsageError(message.to_owned()))
}

pub fn resolve(config: &Config, source: &dyn Source) -> Result<Plan> {
    let online = bpf::online_cpus()?;
    if let Some(cpu) = config.targets.cpus.iter().find(|cpu| !online.contains(cpu)) {
        bail!("CPU {cpu} is not online; /sys/devices/system/cpu/online lists those that are");
    }
    let filter = filter(&config.targets)?;
    let mut plan = Plan {
        code_bytes: filter.only_ids().and_then(|ids| ids.map(procfs::code_bytes).sum()),
        filter,
        cpus: config.targets.cpus.clone(),
        min_wait_ns: config.min_wait.map_or(0, |wait| wait.as_nanos() as u64),
        user_stacks: config.stacks != Stacks::Kernel,
        kernel_stacks: config.stacks != Stacks::User,
        frame_pointers_only: config.unwind == Unwind::Fp,
        reads_runtimes: config.reads_runtimes,
        script_lines: config.naming.lines,
        labels_wakers: config.wakers,
        labels_locks: (config.mode == Mode::Lock || config.wakers)
            && config.detail != Detail::RootFrames,
        // Who ends a wait is known only then, and one profile can wait for that.
        credits_open_waits: !config.wakers || config.is_cut_often,
        labels_cgroups: config.detail == Detail::Cgroups,
        risks_lockup: config.risks_lockup,
        buffer_bytes: config.buffer_bytes,
        ..Plan::default()
    };
    source.add_to(&mut plan)?;
    if config.wakers {
        plan.tracepoints.push(sources::WAKING);
    }
    if plan.follows_waits && plan.event.is_none() && config.pace.is_some() {
        log::warn!("this mode measures every wait, so --frequency and --period have no effect");
    }
    Ok(plan)
}

fn check_combination(config: &Config) -> Result<(), &'static str> {
    let (mode, targets) = (config.mode, &config.targets);
    let has_waits = !matches!(mode, Mode::Cpu | Mode::Heap);
    if mode != Mode::Cpu && config.event != Event::CpuClock {
        Err("--event works only in cpu mode; drop it, or drop --mode")
    } else if mode != Mode::Heap && config.sample_type.is_some() {
        Err("--sample-type chooses what to show of the heap; add --mode heap")
    } else if !has_waits && config.min_wait.is_some() {
        Err("--min-wait needs a mode that measures waits; add --mode off-cpu, wall or lock")
    } else if !has_waits && config.wakers {
        Err("--wakers needs a mode that measures waits; add --mode off-cpu, wall or lock")
    } else if mode != Mode::Cpu && targets.idle {
        Err("--idle works only in cpu mode; drop it, or drop --mode")
    } else if targets.children && targets.pids.is_empty() && targets.command.is_none() {
        Err("--children needs a process to descend from; add --pid")
    } else if targets.comms.iter().chain(&targets.excluded_comms).any(String::is_empty) {
        Err("a process name is empty; give one as `ps -eo comm` shows it")
    } else if mode == Mode::Heap {
        check_heap(config)
    } else {
        Ok(())
    }
}

fn check_heap(config: &Config) -> Result<(), &'static str> {
    let Targets { pids, tids, comms, cgroups, command, .. } = &config.targets;
    if pids.len() + tids.len() + comms.len() + cgroups.len() == 0 && command.is_none() {
        Err(
            "--mode heap slows every allocation, so it needs a target; add --pid, --comm, --cgroup or a command",
        )
    } else if matches!(config.pace, Some(Pace::Hertz(_))) {
        Err("--mode heap samples by bytes, so it has no frequency; use --period BYTES")
    } else if matches!(config.pace, Some(Pace::Period(bytes)) if bytes > LONGEST_PERIOD) {
        Err("in heap mode --period is bytes, and at most 1073741824; lower it")
    } else if !config.calls.is_empty() {
        Err(
            "--call does not work in heap mode; record without it, and use `profiler report --focus`",
        )
    } else if config.stacks == Stacks::Kernel {
        Err("an allocation has no kernel stack; drop --stacks kernel")
    } else {
        Ok(())
    }
}

fn filter(targets: &Targets) -> Result<Filter> {
    let process = if targets.children { mark::PROCESS | mark::FOLLOWED } else { mark::PROCESS };
    let ids = [
        (&targets.pids, process),
        (&targets.tids, mark::THREAD),
        (&targets.excluded_pids, mark::EXCLUDED),
    ];
    let names = [(&targets.comms, mark::PROCESS), (&targets.excluded_comms, mark::EXCLUDED)];
    Ok(Filter {
        pids: ids
            .into_iter()
            .flat_map(|(ids, marks)| ids.iter().map(move |&id| (id, marks)))
            .collect(),
        names: (names.into_iter())
            .flat_map(|(names, marks)| {
                names.iter().map(move |name| (Name::new(name.as_bytes()), marks))
            })
            .collect(),
        cgroup_ids: targets
            .cgroups
            .iter()
            .map(|path| cgroups::id_of(path))
            .collect::<Result<_>>()?,
        launches: targets.command.is_some(),
        idle: targets.idle,
    })
}

/// What every profile of the recording says of itself, apart from its times.
pub fn meta(config: &Config, plan: &Plan, source: &dyn Source) -> Meta {
    let period = match plan.event {
        Some(SampledEvent { pace: Pace::Period(period), .. }) if !plan.follows_waits => period,
        _ => plan.heap.map_or(plan.hits_per_sample, |heap| heap.period),
    };
    Meta {
        subject: subject(&config.targets),
        measure: source.measure(),
        period,
        group_by: config.group_by,
        ..Meta::default()
    }
}

fn subject(targets: &Targets) -> String {
    let descendants = if targets.children { " and its descendants" } else { "" };
    let parts: Vec<_> = (targets.command.iter().cloned())
        .chain(targets.pids.iter().map(|pid| format!("pid {pid}{descendants}")))
        .chain(targets.tids.iter().map(|tid| format!("thread {tid}")))
        .chain(targets.comms.iter().cloned())
        .chain(targets.cgroups.iter().map(|path| format!("cgroup {}", path.display())))
        .collect();
    let subject = if parts.is_empty() { "the whole machine".to_owned() } else { parts.join(", ") };
    let cpus: Vec<_> = targets.cpus.iter().map(u32::to_string).collect();
    if cpus.is_empty() { subject } else { format!("{subject} on CPU {}", cpus.join(",")) }
}
