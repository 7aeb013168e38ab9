//! The closing summary: how good the profile is, what it shows, and what would make it better.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use indicatif::HumanCount;
use profiler_common::reason::Reason;

use super::stats::Stats;
use crate::profile::{
    Accounting, FrameKind, Measure, Profile, RowKey, StackId, Table, Tally, file_name, units,
};
use crate::symbols;
use crate::text::printable;

const ROWS: usize = 5;
const NAME_WIDTH: usize = 100;
const CALLERS_SHOWN: usize = 3;
/// A reason for truncation is mentioned from this share on.
const NOTABLE_PERCENT: f64 = 1.0;

pub fn print(profile: &Profile, stats: &Stats<'_>, buffer_bytes: u64) {
    let accounting = stats.accounting;
    if profile.samples.is_empty() {
        return log::warn!("no samples: {}", why_empty(&profile.meta.measure));
    }
    if log::log_enabled!(log::Level::Info) {
        let [whole, truncated, lost, unnamed] =
            [accounting.whole, accounting.truncated, accounting.lost, stats.unnamed]
                .map(|part| accounting.share(part));
        log::info!(
            "{}: {whole} whole, {truncated} truncated, {lost} lost, {unnamed} unnamed",
            profile.subtitle()
        );
        match profile.meta.measure {
            Measure::OffCpuTime | Measure::LockTime => {}
            Measure::WallTime => print_hottest(&on_cpu(profile), profile.total()),
            _ => print_hottest(profile, profile.total()),
        }
        if profile.meta.measure.is_wait() {
            print_waits(profile);
        }
        symbols::advice(profile).iter().for_each(|line| log::info!("{line}"));
    }
    print_flaws(accounting, buffer_bytes);
}

fn why_empty(measure: &Measure) -> &'static str {
    match measure {
        Measure::CpuTime => {
            "no target ran on a CPU for as long as one tick; check the targets, record for longer, or try --mode off-cpu for one that waits"
        }
        Measure::Event(_) => {
            "the targets did not cause enough of this event; check the targets, or lower --period"
        }
        _ => "no target waited in a way that this mode counts; check the targets and --min-wait",
    }
}

fn shortened(name: &str) -> String {
    match name.char_indices().nth(NAME_WIDTH) {
        Some((cut, _)) => format!("{}…", &name[..cut]),
        None => name.to_owned(),
    }
}

fn on_cpu(profile: &Profile) -> Profile {
    let is_wait = |stack| profile.functions_of(stack).any(|it| it.kind == FrameKind::Wait);
    let mut running = profile.clone();
    running.samples.retain(|sample| !is_wait(sample.stack));
    running
}

fn print_hottest(profile: &Profile, whole: Tally) {
    let table = Table::new(profile, RowKey::Function);
    log::info!("    self   total  function");
    for row in table.rows.iter().take(ROWS).filter(|row| row.own.weight > 0) {
        let [own, total] = [row.own, row.total].map(|tally| tally.percent_of(whole));
        log::info!("  {own:5.1}%  {total:5.1}%  {}{}", shortened(&row.name), row.kind.suffix());
    }
}

fn print_waits(profile: &Profile) {
    let mut by_stack = HashMap::<_, Tally>::default();
    for sample in &profile.samples {
        *by_stack.entry((profile.comm(sample), sample.stack)).or_default() += sample.tally;
    }
    let mut by_text = HashMap::<_, Tally>::default();
    for ((comm, stack), tally) in by_stack {
        if let Some(text) = describe_wait(profile, stack) {
            *by_text.entry((comm, text)).or_default() += tally;
        }
    }
    let mut rows = Vec::from_iter(by_text);
    rows.sort_by(|a, b| (Reverse(a.1.weight), &a.0).cmp(&(Reverse(b.1.weight), &b.0)));
    let time = |nanos| units::time(Duration::from_nanos(nanos));
    log::info!("{:>10} {:>9} {:>9} {:>9}  stack", "count", "total", "mean", "longest");
    for ((comm, text), tally) in rows.iter().take(ROWS) {
        let (count, mean) =
            (HumanCount(tally.count).to_string(), time(tally.weight / tally.count.max(1)));
        let stack = format!("{comm}: {text}");
        log::info!(
            "{count:>10} {:>9} {mean:>9} {:>9}  {}",
            time(tally.weight),
            time(tally.longest_ns),
            printable(&stack)
        );
    }
}

/// The innermost callers and the state, as in `main > nap > usleep [sleeping]`. `None` for time on
/// a CPU.
fn describe_wait(profile: &Profile, stack: StackId) -> Option<String> {
    let (mut callers, mut others, mut state) = (Vec::new(), Vec::new(), Vec::new());
    // The C library's inner functions would crowd out the callers that matter.
    let mut own_code_ends = 0;
    for location in profile[stack].iter().map(|&id| &profile[id]) {
        let file = location.binary.map_or("", |binary| file_name(&profile[binary].path));
        for function in location.lines.iter().map(|line| &profile[line.function]) {
            match function.kind {
                FrameKind::Wait => state.push(function.name.as_str()),
                FrameKind::User | FrameKind::Jit | FrameKind::Script => {
                    callers.push(function.name.as_str())
                }
                _ => others.push(function.name.as_str()),
            }
        }
        if !file.starts_with("libc.so") && !file.starts_with('[') && !file.is_empty() {
            own_code_ends = callers.len();
        }
    }
    callers.truncate(if own_code_ends > 0 { own_code_ends + 1 } else { usize::MAX });
    let names = if callers.is_empty() { others } else { callers };
    let shown: Vec<_> = names[names.len().saturating_sub(CALLERS_SHOWN)..]
        .iter()
        .map(|name| shortened(name))
        .collect();
    (!state.is_empty()).then(|| format!("{} {}", shown.join(" > "), state.join(" ")))
}

fn print_flaws(accounting: &Accounting, buffer_bytes: u64) {
    let larger = format!("try --buffer-size {}M", (buffer_bytes * 4).div_ceil(1 << 20).max(16));
    for reason in (1..).map_while(Reason::from_code) {
        let count = accounting.reasons.get(reason.name()).copied().unwrap_or(0);
        let fix = match reason {
            Reason::CountsFull
            | Reason::StackRingFull
            | Reason::WaitsFull
            | Reason::CopyRingFull => &larger,
            Reason::TooDeep => "the innermost frames are kept",
            Reason::NoRules => {
                "that code has neither .eh_frame nor frame pointers; rebuild it with either"
            }
            Reason::NoFramePointer => "switch on the JIT's frame pointers, or drop --unwind fp",
            Reason::SwitchRate => "--min-wait makes every wait get a stack",
            Reason::Nested => "they came while the profiler was already busy on that CPU",
            _ => "see docs/unwinding.md",
        };
        let (share, name) = (accounting.share(count), reason.name());
        if reason.is_lost() && count > 0 {
            log::warn!("{} samples ({share}) were lost: {name}; {fix}", HumanCount(count));
        } else if accounting.percent(count) >= NOTABLE_PERCENT {
            log::warn!("{share} of the samples are truncated: {name}; {fix}");
        }
    }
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
