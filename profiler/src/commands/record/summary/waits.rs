//! The part of the closing summary that says where threads waited.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use indicatif::HumanCount;

use super::{NOTABLE_PERCENT, ROWS, shortened};
use crate::profile::{FrameKind, Function, Profile, StackId, Tally, file_name, units};
use crate::text::printable;

const CALLERS_SHOWN: usize = 3;

/// Prints the table of the waits that took the most time.
pub fn print(profile: &Profile) {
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

/// A line on the time that threads spent waiting for the GIL, if they spent any worth a mention.
pub fn for_the_gil(profile: &Profile) -> Option<String> {
    let is_gil_wait: Vec<_> = (0..profile.stacks.len() as u32)
        .map(|stack| profile.functions_of(StackId(stack)).any(Function::is_gil_wait))
        .collect();
    let samples = profile.samples.iter().filter(|sample| is_gil_wait[sample.stack.0 as usize]);
    let waited: Tally = samples.map(|sample| sample.tally).sum();
    let (amount, percent) = (profile.meta.amount(waited), waited.percent_of(profile.total()));
    let line = format!("Waiting for the GIL: {amount}, {percent:.1}% of the total");
    if profile.meta.measure.is_wait() {
        // Idle threads can make the share of a long wait look small.
        (waited.weight > 0).then_some(line)
    } else {
        (percent >= NOTABLE_PERCENT).then(|| line + "; --mode wall adds the time asleep")
    }
}

/// The innermost callers and the state, as in `main > nap > usleep [sleeping]`. `None` for time on
/// a CPU.
fn describe_wait(profile: &Profile, stack: StackId) -> Option<String> {
    let is_state = |function: &&Function| function.kind == FrameKind::Wait;
    profile.functions_of(stack).find(is_state)?;
    let state: Vec<_> = (profile.functions_of(stack))
        .filter(|function| is_state(function) || function.is_gil_wait())
        .map(|function| function.name.as_str())
        .collect();
    let callers = script_callers(profile, stack).unwrap_or_else(|| native_callers(profile, stack));
    let shown: Vec<_> = callers[callers.len().saturating_sub(CALLERS_SHOWN)..]
        .iter()
        .map(|function| shortened(&function.shown_name(0)))
        .collect();
    Some(format!("{} {}", shown.join(" > "), state.join(" ")))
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
        let file = location.binary.map_or("", |binary| file_name(&profile[binary].path));
        for function in location.lines.iter().map(|line| &profile[line.function]) {
            match function.kind {
                FrameKind::Wait => {}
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::FrameView;

    const GIL: &str = "PyEval_RestoreThread;pthread_cond_timedwait;[waiting for the GIL]";

    fn shown(folded: &str) -> Profile {
        let profile = crate::input::read(folded.as_bytes(), &Default::default()).unwrap();
        profile.view(FrameView::Mixed).into_owned()
    }

    fn described(stack: &str) -> Option<String> {
        let profile = shown(&format!("{stack} 1"));
        describe_wait(&profile, profile.samples[0].stack)
    }

    #[test]
    fn a_wait_is_described_by_its_script_callers_and_every_state() {
        let script =
            "app;main;run (a/b.py)_[j];PyObject_Call;pay (a/b.py:3)_[j];qsort;key (a/c.py)_[j]";
        assert_eq!(
            described(&format!("{script};{GIL};schedule_[k];[sleeping]")).unwrap(),
            "run (a/b.py) > pay (a/b.py) > key (a/c.py) [waiting for the GIL] [sleeping]"
        );
        assert_eq!(
            described(&format!("{script};execute;fetch;wait;poll;schedule_[k];[sleeping]"))
                .unwrap(),
            "pay (a/b.py) > key (a/c.py) > execute [sleeping]"
        );
        assert_eq!(described("app;main;nap;[sleeping]").unwrap(), "app > main > nap [sleeping]");
        assert_eq!(described(script), None);
        assert_eq!(described(&format!("{script};{GIL}")), None);
    }

    #[test]
    fn waits_for_the_gil_add_up_over_all_stacks() {
        let line = |folded: String| for_the_gil(&shown(&folded));
        let (pay, nap) = ("app;pay (a/b.py)_[j]", "app;nap (a/b.py)_[j]");
        assert_eq!(
            line(format!("{pay};{GIL};[sleeping] 2000\n{nap};{GIL};[sleeping] 1000\n{pay} 997000"))
                .unwrap(),
            "Waiting for the GIL: 3.00 ms, 0.3% of the total"
        );
        assert_eq!(
            line(format!("{pay};{GIL} 5\n{pay} 95")).unwrap(),
            "Waiting for the GIL: 5 samples, 5.0% of the total; --mode wall adds the time asleep"
        );
        assert_eq!(line(format!("{pay};{GIL} 1\n{pay} 999")), None);
        assert_eq!(line(format!("{nap};[sleeping] 1000")), None);
    }
}
