//! The part of the closing summary that says where threads waited.

use super::{NOTABLE_PERCENT, ROWS};
use crate::output::waits;
use crate::profile::waits::by_place;
use crate::profile::{Function, Profile, StackId, Tally};

const IDLE_ROWS: usize = 2;

/// Prints the waits that took the most time: first those that held work up, then idle threads.
pub fn print(profile: &Profile) {
    let (idle, busy): (Vec<_>, Vec<_>) = by_place(profile).into_iter().partition(|it| it.is_idle);
    let idle_rows = IDLE_ROWS.max(ROWS.saturating_sub(busy.len()));
    log::info!("{}", waits::heading("stack"));
    for row in busy.iter().take(ROWS).chain(idle.iter().take(idle_rows)) {
        log::info!("{}", waits::line(row, 0));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::FrameView;

    const GIL: &str = "PyEval_RestoreThread;pthread_cond_timedwait;[waiting for the GIL]";

    fn shown(folded: &str) -> Profile {
        let profile = crate::input::read(folded.as_bytes(), &Default::default()).unwrap();
        profile.view(FrameView::Mixed).into_owned()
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
