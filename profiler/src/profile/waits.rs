//! Waits, summed by the place where they happened or by the lock that they were for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    FrameKind, Function, Location, Measure, Profile, STOLEN, Sample, StackId, Tally, file_name,
    shortened,
};
use crate::text::printable;

const CALLERS_SHOWN: usize = 3;
/// Every virtual machine loses a little time, so less than this share gets no row.
const NOTABLE_STOLEN_PERCENT: f64 = 1.0;

#[derive(Debug)]
pub struct WaitRow {
    /// The name is printable.
    pub name: String,
    pub tally: Tally,
    /// Whether most of the time was spent waiting for work.
    pub is_idle: bool,
    /// The waker that ended the most waiting, in printable words, and the waits that it ended.
    pub waker: Option<(String, Tally)>,
}

/// One row for each process name, callers and state. The longest come first, and idle ones last.
pub fn by_place(profile: &Profile) -> Vec<WaitRow> {
    let mut rows = rows(
        profile,
        |sample| profile.comm(sample),
        |comm, stack| Some(format!("{comm}: {}", describe_wait(profile, stack)?)),
    );
    let total = profile.total();
    rows.retain(|row| {
        !row.name.ends_with(STOLEN) || row.tally.percent_of(total) >= NOTABLE_STOLEN_PERCENT
    });
    rows
}

/// One row for each lock, in the same order.
pub fn by_lock(profile: &Profile) -> Vec<WaitRow> {
    let name = |lock: &str, stack| {
        let state = &profile.wait_states(stack).next()?.name;
        match lock {
            // Folded text and older files have only what the wait state says.
            "" => (profile.meta.measure == Measure::LockTime).then(|| state.clone()),
            lock => Some(lock.to_owned()),
        }
    };
    rows(profile, |sample| &profile[sample.thread].lock, name)
}

#[derive(Default)]
struct Sums {
    all: Tally,
    idle: Tally,
    by_waker: BTreeMap<String, Tally>,
}

/// `name` says which row the samples with one `label` and one stack belong to, if any.
fn rows<'a>(
    profile: &'a Profile,
    label: impl Fn(&'a Sample) -> &'a str,
    name: impl Fn(&str, StackId) -> Option<String>,
) -> Vec<WaitRow> {
    let mut by_stack = HashMap::<_, Tally>::default();
    for sample in &profile.samples {
        *by_stack.entry((label(sample), sample.stack)).or_default() += sample.tally;
    }
    let is_idle = profile.idle_stacks();
    let mut by_name = BTreeMap::<_, Sums>::new();
    for ((label, stack), tally) in by_stack {
        let Some(name) = name(label, stack) else { continue };
        let sums = by_name.entry(name).or_default();
        sums.all += tally;
        if is_idle[stack.0 as usize] {
            sums.idle += tally;
        }
        if let Some(waker) = describe_waker(profile, stack) {
            *sums.by_waker.entry(printable(&waker).into_owned()).or_default() += tally;
        }
    }
    let row = |(name, sums): (String, Sums)| WaitRow {
        name: printable(&name).into_owned(),
        tally: sums.all,
        is_idle: sums.idle.weight > sums.all.weight / 2,
        waker: sums.by_waker.into_iter().max_by_key(|(_, tally)| tally.weight),
    };
    let mut rows: Vec<_> = by_name.into_iter().map(row).collect();
    rows.sort_by_key(|row| (row.is_idle, Reverse(row.tally.weight)));
    rows
}

/// The innermost callers and the state, as in `main > nap > usleep [sleeping]`. `None` for time on
/// a CPU.
pub fn describe_wait(profile: &Profile, stack: StackId) -> Option<String> {
    if profile.wait_states(stack).next()?.name == STOLEN {
        // The hypervisor takes no notice of what was running.
        return Some(STOLEN.to_owned());
    }
    let is_state =
        |function: &Function| function.kind == FrameKind::Wait && !function.is_woken_by();
    let state: Vec<_> = (profile.functions_of(stack))
        .filter(|function| is_state(function) || function.is_gil_wait())
        .map(|function| function.name.as_str())
        .collect();
    let callers = script_callers(profile, stack).unwrap_or_else(|| native_callers(profile, stack));
    Some(format!("{} {}", innermost(&callers), state.join(" ")))
}

/// Who ended the wait and where, as in `[woken by app] in update > pthread_mutex_unlock`.
pub fn describe_waker(profile: &Profile, stack: StackId) -> Option<String> {
    let who = &profile.functions_of(stack).find(|function| function.is_woken_by())?.name;
    let (mut callers, mut own_code_ends) = (Vec::new(), 0);
    for location in profile[stack].iter().map(|&id| &profile[id]).filter(|it| profile.is_waker(it))
    {
        let (function, file) = (&profile[location.lines[0].function], file_of(profile, location));
        if !file.starts_with("[kernel") && !function.name.contains("+0x") {
            callers.push(function);
            if !file.starts_with("libc.so") && function.name != "_start" {
                own_code_ends = callers.len();
            }
        }
    }
    callers.truncate(if own_code_ends > 0 { own_code_ends + 1 } else { usize::MAX });
    Some(if callers.is_empty() { who.clone() } else { format!("{who} in {}", innermost(&callers)) })
}

fn innermost(callers: &[&Function]) -> String {
    let shown = &callers[callers.len().saturating_sub(CALLERS_SHOWN)..];
    Vec::from_iter(shown.iter().map(|function| shortened(&function.shown_name(0)))).join(" > ")
}

fn file_of<'a>(profile: &'a Profile, location: &Location) -> &'a str {
    location.binary.map_or("", |binary| file_name(&profile[binary].path))
}

/// The script functions, and the first named native function under them. Returns `None` if the
/// stack has no script frame.
fn script_callers(profile: &Profile, stack: StackId) -> Option<Vec<&Function>> {
    let is_script = |function: &&Function| function.kind == FrameKind::Script;
    let functions: Vec<_> = profile.functions_of(stack).collect();
    let innermost = functions.iter().rposition(is_script)?;
    let under = &functions[innermost..];
    // The marker says more than `pthread_cond_timedwait` does.
    let is_gil_wait = under.iter().any(|function| function.is_gil_wait());
    let callee = under.iter().find(|function| function.kind == FrameKind::User && !is_gil_wait);
    Some(functions.iter().copied().filter(is_script).chain(callee.copied()).collect())
}

/// The named functions of user code, or all other frames if there are none.
fn native_callers(profile: &Profile, stack: StackId) -> Vec<&Function> {
    let (mut callers, mut others) = (Vec::new(), Vec::new());
    // The C library's inner functions would crowd out the callers that matter.
    let mut own_code_ends = 0;
    for location in profile[stack].iter().map(|&id| &profile[id]) {
        let file = file_of(profile, location);
        for function in location.lines.iter().map(|line| &profile[line.function]) {
            match function.kind {
                FrameKind::Wait | FrameKind::Waker => {}
                _ if function.is_gil_wait() => {}
                FrameKind::User | FrameKind::Jit => callers.push(function),
                _ => others.push(function),
            }
        }
        if !file.starts_with("libc.so") && !file.starts_with('[') && !file.is_empty() {
            own_code_ends = callers.len();
        }
    }
    callers.truncate(if own_code_ends > 0 { own_code_ends + 1 } else { usize::MAX });
    if callers.is_empty() { others } else { callers }
}
