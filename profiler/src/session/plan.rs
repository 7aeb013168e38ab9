//! Checks a config against this machine, and puts it in the kernel's terms.

use anyhow::{Result, bail, ensure};
use perf_event_open_sys::bindings as perf;
use profiler_common::count::Name;
use profiler_common::settings::mark;

use crate::bpf::{self, Filter, Plan, SampledEvent, Waits};
use crate::config::{Config, Detail, Event, Mode, Pace, Stacks, Targets, Unwind};
use crate::processes::cgroups;
use crate::profile::{Measure, Meta};
use crate::usage::UsageError;

const TARGET_HERTZ: u32 = 997;
const WHOLE_MACHINE_HERTZ: u32 = 99;
const SECOND_NS: u64 = 1_000_000_000;
/// The kernel's clock event goes no faster, whatever it is asked.
const MAX_CLOCK_HERTZ: u64 = 100_000;
const MAX_RATE_SETTING: &str = "/proc/sys/kernel/perf_event_max_sample_rate";

pub fn resolve(config: &Config) -> Result<Plan> {
    check_combination(config).map_err(|message| UsageError(message.to_owned()))?;
    let online = bpf::online_cpus()?;
    if let Some(cpu) = config.targets.cpus.iter().find(|cpu| !online.contains(cpu)) {
        bail!("CPU {cpu} is not online; /sys/devices/system/cpu/online lists those that are");
    }
    let filter = filter(&config.targets)?;
    let usual_hertz = if filter.is_whole_machine() { WHOLE_MACHINE_HERTZ } else { TARGET_HERTZ };
    let samples = matches!(config.mode, Mode::Cpu | Mode::Wall);
    if !samples && config.pace.is_some() {
        log::warn!("this mode measures every wait, so --frequency and --period have no effect");
    }
    Ok(Plan {
        filter,
        cpus: config.targets.cpus.clone(),
        event: samples
            .then(|| event(config, config.default_hertz.unwrap_or(usual_hertz)))
            .transpose()?,
        waits: match config.mode {
            Mode::Cpu => Waits::None,
            Mode::OffCpu | Mode::Wall => Waits::Scheduler,
            Mode::Lock => Waits::Locks,
        },
        min_wait_ns: config.min_wait.map_or(0, |wait| wait.as_nanos() as u64),
        user_stacks: config.stacks != Stacks::Kernel,
        kernel_stacks: config.stacks != Stacks::User,
        frame_pointers_only: config.unwind == Unwind::Fp,
        labels_cgroups: config.detail == Detail::Cgroups,
        buffer_bytes: config.buffer_bytes,
    })
}

fn check_combination(config: &Config) -> Result<(), &'static str> {
    let (mode, targets) = (config.mode, &config.targets);
    if mode != Mode::Cpu && config.event != Event::CpuClock {
        Err("--event works only in cpu mode; drop it, or drop --mode")
    } else if mode == Mode::Cpu && config.min_wait.is_some() {
        Err("--min-wait needs a mode that measures waits; add --mode off-cpu, wall or lock")
    } else if mode != Mode::Cpu && targets.idle {
        Err("--idle works only in cpu mode; drop it, or drop --mode")
    } else if targets.children && targets.pids.is_empty() && targets.command.is_none() {
        Err("--children needs a process to descend from; add --pid")
    } else if targets.comms.iter().chain(&targets.excluded_comms).any(String::is_empty) {
        Err("a process name is empty; give one as `ps -eo comm` shows it")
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

fn event(config: &Config, usual_hertz: u32) -> Result<SampledEvent> {
    let text = std::fs::read_to_string(MAX_RATE_SETTING).unwrap_or_default();
    let limit = text.trim().parse().unwrap_or(MAX_CLOCK_HERTZ).clamp(1, u32::MAX.into());
    let usual_rate = Pace::Hertz(usual_hertz.min(limit as u32));
    let software = |code, period| ((perf::PERF_TYPE_SOFTWARE, code), period);
    let hardware = |code, period| ((perf::PERF_TYPE_HARDWARE, code), period);
    // With a fixed period, samples are in proportion to events; at a fixed rate, to time. The
    // periods are prime, so as not to keep step with a loop.
    let (code, usual_pace) = match config.event {
        Event::CpuClock => software(perf::PERF_COUNT_SW_CPU_CLOCK, usual_rate),
        Event::PageFaults => software(perf::PERF_COUNT_SW_PAGE_FAULTS, Pace::Period(1)),
        Event::MajorFaults => software(perf::PERF_COUNT_SW_PAGE_FAULTS_MAJ, Pace::Period(1)),
        Event::ContextSwitches => software(perf::PERF_COUNT_SW_CONTEXT_SWITCHES, Pace::Period(1)),
        Event::CpuMigrations => software(perf::PERF_COUNT_SW_CPU_MIGRATIONS, Pace::Period(1)),
        Event::Cycles => hardware(perf::PERF_COUNT_HW_CPU_CYCLES, usual_rate),
        Event::Instructions => hardware(perf::PERF_COUNT_HW_INSTRUCTIONS, Pace::Period(4_000_037)),
        Event::CacheMisses => hardware(perf::PERF_COUNT_HW_CACHE_MISSES, Pace::Period(20_011)),
        Event::BranchMisses => hardware(perf::PERF_COUNT_HW_BRANCH_MISSES, Pace::Period(20_011)),
    };
    let pace = config.pace.unwrap_or(usual_pace);
    let is_clock = config.event == Event::CpuClock;
    let hertz = match pace {
        Pace::Hertz(hertz) => hertz.into(),
        Pace::Period(ns) if is_clock => SECOND_NS / ns,
        Pace::Period(_) => 0,
    };
    ensure!(
        !is_clock || hertz <= MAX_CLOCK_HERTZ,
        "{hertz} Hz is above the kernel's limit of {} Hz (kernel.perf_event_max_sample_rate); lower the rate",
        limit.min(MAX_CLOCK_HERTZ)
    );
    ensure!(
        hertz <= limit,
        "{hertz} Hz is above the kernel's limit of {limit} Hz; lower the rate, or raise kernel.perf_event_max_sample_rate"
    );
    let pace = if is_clock && matches!(pace, Pace::Hertz(_)) {
        Pace::Period(SECOND_NS / hertz)
    } else {
        pace
    };
    Ok(SampledEvent { name: config.event.name().to_owned(), code, pace })
}

/// All but the times, which each profile has its own of.
pub fn meta(config: &Config, plan: &Plan) -> Meta {
    let measure = match config.mode {
        Mode::Cpu if config.event == Event::CpuClock => Measure::CpuTime,
        Mode::Cpu => Measure::Event(config.event.name().to_owned()),
        Mode::OffCpu => Measure::OffCpuTime,
        Mode::Wall => Measure::WallTime,
        Mode::Lock => Measure::LockTime,
    };
    let period = match plan.event {
        Some(SampledEvent { pace: Pace::Period(period), .. }) if config.mode == Mode::Cpu => period,
        _ => 0,
    };
    Meta {
        subject: subject(&config.targets),
        measure,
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
