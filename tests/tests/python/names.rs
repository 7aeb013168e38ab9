//! Names are right in every alphabet, and stay right while code comes and goes.

use std::collections::BTreeMap;

use crate::interpreter::{attach, attach_for, on_each_python};
use crate::stacks::{assert_mostly, assert_never, script_names, show};

#[test]
fn strings_of_every_width() {
    let chain = [
        "Café.crème (python/names.py)_[j]",
        "Касса.плата (python/names.py)_[j]",
        "𠮷野 (python/names.py)_[j]",
        "in_latin (é/é.py)_[j]",
        "in_cyrillic (я/я.py)_[j]",
        "in_emoji (🛒/🛒.py)_[j]",
        "spin (python/common.py)_[j]",
    ];
    on_each_python(|python| {
        let folded = attach(&python.start("names.py", &["widths"]), &[]).folded;
        let share = folded.percent(&chain.join(";*;"));
        assert!(share >= 85.0, "{share:.1}%. {}", show(&folded));
    });
}

/// The number of the job that a stack names, and how deep it is.
fn job(frames: &[String]) -> Option<(usize, usize)> {
    let names = script_names(frames);
    let number = names.last()?.strip_prefix("job_")?.parse().ok()?;
    Some((number, names.iter().filter(|&&name| name == "descend").count()))
}

#[test]
fn code_at_a_reused_address_never_takes_the_old_name() {
    on_each_python(|python| {
        let folded = attach_for("2", &python.start("names.py", &["reused"]), &[]).folded;
        assert_mostly(python, &folded, 70.0, |frames| job(frames).is_some());
        let whole = python.whole(&folded);
        assert_never(&whole, |frames| job(frames).is_some_and(|(n, depth)| depth != n % 7 + 1));

        // Every job does the same work, so one that has another's samples stands out.
        let mut samples = BTreeMap::<_, u64>::new();
        for (frames, count) in &whole.stacks {
            if let Some((number, _)) = job(frames) {
                *samples.entry(number).or_default() += count;
            }
        }
        let most = samples.values().max().unwrap();
        assert!(samples.len() >= 30 && most * 10 < whole.total(), "{samples:?}");
    });
}
