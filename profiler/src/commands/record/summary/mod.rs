//! The closing summary: how good the profile is, what it shows, and what would make it better.

mod waits;

use std::time::Duration;

use indicatif::HumanCount;
use profiler_common::reason::Reason;

use super::stats::{Heap, Stats};
use crate::config::{Config, Unwind};
use crate::limits::Limit;
use crate::output::calls;
use crate::profile::{
    Accounting, FlatProfile, FrameKind, Measure, Profile, RowKey, Tally, shortened, units,
};
use crate::symbols;

const ROWS: usize = 5;
/// A cause, such as a reason for truncation, is mentioned from this share on.
const NOTABLE_PERCENT: f64 = 1.0;

pub fn print(profile: &Profile, stats: &Stats<'_>, config: &Config, buffer_bytes: u64) {
    let accounting = &profile.outcomes();
    // A heap that holds nothing at the end is a result.
    if profile.samples.is_empty() && stats.heap.as_ref().is_none_or(|it| it.alloc_space == 0) {
        print_calls(profile);
        let why = why_filtered(profile).unwrap_or_else(|| why_empty(&profile.meta.measure));
        return log::warn!("no samples: {why}");
    }
    if log::log_enabled!(log::Level::Info) {
        let [whole, truncated, lost, unnamed] =
            [accounting.whole, accounting.truncated, accounting.lost, stats.unnamed_outcome]
                .map(|part| accounting.share(part));
        log::info!(
            "{}: {whole} whole, {truncated} truncated, {lost} lost, {unnamed} unnamed",
            profile.subtitle()
        );
        print_calls(profile);
        stats.heap.iter().for_each(print_heap);
        match profile.meta.measure {
            _ if profile.samples.is_empty() => {}
            Measure::OffCpuTime | Measure::LockTime => {}
            Measure::WallTime => print_hottest(&on_cpu(profile), profile.total()),
            _ => print_hottest(profile, profile.total()),
        }
        if profile.meta.measure.is_wait() {
            waits::print(profile);
        }
        waits::for_the_gil(profile).iter().for_each(|line| log::info!("{line}"));
        symbols::advice(profile).iter().for_each(|line| log::info!("{line}"));
    }
    print_warnings(profile, accounting, config, buffer_bytes);
    print_missed(stats.accounting);
}

fn why_empty(measure: &Measure) -> &'static str {
    match measure {
        Measure::CpuTime => {
            "no target ran on a CPU for as long as one tick; check the targets, record for longer, or try --mode off-cpu for one that waits"
        }
        Measure::Event(_) => {
            "the targets did not cause enough of this event; check the targets, or lower --period"
        }
        Measure::Heap(_) => {
            "the targets allocated too little in this time; record for longer, or lower --period"
        }
        _ => "no target waited in a way that this mode counts; check the targets and --min-wait",
    }
}

fn why_filtered(profile: &Profile) -> Option<&'static str> {
    let was_called = profile.meta.calls.iter().any(|it| it.count() > 0 || it.running > 0);
    Some(match () {
        () if profile.meta.measure.is_heap() => return None,
        () if profile.accounting.filtered > 0 => "--hide-idle or --slower-than left none",
        () if profile.meta.calls.is_empty() => return None,
        () if !was_called => "the targets made none of these calls; check --call and the targets",
        () if profile.meta.slower_than.is_some() => {
            "none fell in a call that slow; lower --slower-than"
        }
        () => "none fell inside these calls; record for longer, or raise --frequency",
    })
}

fn print_calls(profile: &Profile) {
    calls::lines(&profile.meta, calls::ROWS).iter().for_each(|line| log::info!("{line}"));
}

fn print_heap(heap: &Heap) {
    log::info!(
        "Allocated {} in {} objects, of which {} in {} are still held",
        units::bytes(heap.alloc_space),
        HumanCount(heap.alloc_objects),
        units::bytes(heap.inuse_space),
        HumanCount(heap.inuse_objects)
    );
    log::info!(
        "Probes took an estimated {}: a slowdown of {}%, if one thread hit them all",
        units::time(Duration::from_secs_f64(heap.probe_seconds)),
        heap.slowdown_percent
    );
}

fn on_cpu(profile: &Profile) -> Profile {
    let is_wait = |stack| profile.functions_of(stack).any(|it| it.kind == FrameKind::Wait);
    let mut running = profile.clone();
    running.samples.retain(|sample| !is_wait(sample.stack));
    running
}

fn print_hottest(profile: &Profile, whole: Tally) {
    let table = FlatProfile::new(profile, RowKey::Function);
    log::info!("    self   total  function");
    for row in table.rows.iter().take(ROWS).filter(|row| row.own.weight > 0) {
        let [own, total] = [row.own, row.total].map(|tally| tally.percent_of(whole));
        let (name, suffix) = (shortened(&row.full_name()), row.kind.suffix());
        log::info!("  {own:5.1}%  {total:5.1}%  {name}{suffix}");
    }
}

fn print_warnings(profile: &Profile, accounting: &Accounting, config: &Config, buffer_bytes: u64) {
    let is_time = profile.meta.measure.is_wait();
    let larger = format!("try --buffer-size {}M", (buffer_bytes * 4).div_ceil(1 << 20).max(16));
    let for_heap = format!(
        "they count as allocated and never as held, so a leak may be larger than shown; raise --period, or {larger}"
    );
    for reason in (1..).map_while(Reason::from_code) {
        let count = accounting.reasons.get(reason.name()).copied().unwrap_or(0);
        let fix = match reason {
            Reason::CountsFull
            | Reason::StackRingFull
            | Reason::WaitsFull
            | Reason::CallsFull
            | Reason::CopyRingFull => &larger,
            Reason::HeapFull => &for_heap,
            Reason::TooDeep => "the innermost frames are kept",
            Reason::NoRules => {
                "that code has neither .eh_frame nor frame pointers; rebuild it with either"
            }
            Reason::NoFramePointer if config.unwind == Unwind::Fp => "drop --unwind fp",
            Reason::NoFramePointer => symbols::frame_pointer_advice(profile),
            Reason::FileOutOfReach | Reason::UnknownMapping
                if let Some(limit) = Limit::reached() =>
            {
                limit.fix()
            }
            Reason::SwitchRate => "--min-wait makes every wait get a stack",
            Reason::Nested => "they came while the profiler was already busy on that CPU",
            Reason::RecordingEnded => {
                "there were too many blocked threads to read in time; record for longer, or narrow the targets"
            }
            Reason::ScriptFramesUnread => {
                "they came before the runtime was recognised, or its collector moved them; record for longer"
            }
            Reason::CorruptScriptFrames => "see docs/languages.md",
            _ => "see docs/unwinding.md",
        };
        let (share, name) = (accounting.share(count), reason.name());
        let samples = profile.accounting.reasons.get(reason.name()).copied().unwrap_or(0);
        if reason.is_lost() && samples + count > 0 {
            let of_time = if is_time { " of the time" } else { "" };
            log::warn!(
                "{} samples ({share}{of_time}) were lost: {name}; {fix}",
                HumanCount(samples)
            );
        } else if accounting.percent(count) >= NOTABLE_PERCENT {
            let of_what = if is_time { "time is" } else { "samples are" };
            log::warn!("{share} of the {of_what} truncated: {name}; {fix}");
        }
    }
}

fn print_missed(accounting: &Accounting) {
    let missed = HumanCount(accounting.missed);
    if accounting.throttled > 0 {
        // One stall of a virtual machine can cause a throttle that costs a tick.
        let is_notable = accounting.percent(accounting.missed) >= NOTABLE_PERCENT;
        log::log!(
            if is_notable { log::Level::Warn } else { log::Level::Info },
            "the kernel throttled sampling {} times, and about {missed} ticks were missed; lower the rate, or raise kernel.perf_event_max_sample_rate",
            HumanCount(accounting.throttled)
        );
    } else if accounting.percent(accounting.missed) >= NOTABLE_PERCENT {
        log::info!(
            "About {missed} more ticks were missed: the kernel or the hypervisor skipped them"
        );
    }
}
