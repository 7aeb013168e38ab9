//! Reads the script frames in folded stacks.

use crate::Folded;

pub struct ScriptFrame<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub line: Option<usize>,
}

impl<'a> ScriptFrame<'a> {
    pub fn parse(frame: &'a str) -> Option<Self> {
        let (name, place) = frame.strip_suffix(")_[j]")?.rsplit_once(" (")?;
        let numbered =
            place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let (file, line) = numbered.map_or((place, None), |(file, line)| (file, Some(line)));
        Some(Self { name, file, line })
    }
}

pub fn script_frames(frames: &[String]) -> Vec<ScriptFrame<'_>> {
    frames.iter().filter_map(|frame| ScriptFrame::parse(frame)).collect()
}

pub fn script_names(frames: &[String]) -> Vec<&str> {
    script_frames(frames).iter().map(|frame| frame.name).collect()
}

/// Rewrites each stack, and merges those that become equal.
fn rewrite(folded: &Folded, change: impl Fn(&[String]) -> Vec<String>) -> Folded {
    let mut stacks = std::collections::BTreeMap::new();
    for (frames, count) in &folded.stacks {
        *stacks.entry(change(frames)).or_default() += count;
    }
    Folded { stacks: stacks.into_iter().collect() }
}

/// Each stack with only its marks, its wait states, and its script functions' names.
pub fn outline(folded: &Folded) -> Folded {
    let keep = |frame: &String| match ScriptFrame::parse(frame) {
        Some(script) => Some(script.name.to_owned()),
        None => (frame.starts_with('[') && !frame.contains("0x")).then(|| frame.clone()),
    };
    rewrite(folded, |frames| frames.iter().filter_map(keep).collect())
}

/// For failure messages: the heaviest stacks in outline, and then with their native frames.
pub fn show(folded: &Folded) -> String {
    let not_inlined = |frames: &[String]| {
        frames.iter().filter(|frame| !frame.ends_with("_[i]")).cloned().collect()
    };
    let full = rewrite(folded, not_inlined);
    format!("In outline:\n{}In full:\n{}", heaviest(outline(folded), 10), heaviest(full, 4))
}

/// A deep stack keeps both of its ends.
fn heaviest(mut folded: Folded, limit: usize) -> String {
    const END: usize = 35;
    folded.stacks.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let line = |(mut frames, count): (Vec<String>, u64)| {
        if let Some(hidden @ 1..) = frames.len().checked_sub(2 * END) {
            frames.splice(END..END + hidden, [format!("({hidden} more)")]);
        }
        format!("{count} {:.4000}\n", frames.join(";"))
    };
    folded.stacks.into_iter().take(limit).map(line).collect()
}

#[track_caller]
pub fn assert_never(folded: &Folded, wrong: impl Fn(&[String]) -> bool) {
    let wrong = folded.filter(wrong);
    assert!(
        wrong.total() == 0,
        "{} of {} are wrong. {}",
        wrong.total(),
        folded.total(),
        show(&wrong)
    );
}

pub fn is_truncated(frames: &[String]) -> bool {
    frames.iter().any(|frame| frame.starts_with("[truncated"))
}

/// Asserts that `percent` or more of `folded` is `good` and among its `whole` stacks.
#[track_caller]
pub fn assert_whole_and(
    folded: &Folded,
    whole: &Folded,
    percent: f64,
    good: impl Fn(&[String]) -> bool,
) {
    assert!(folded.total() >= 30, "too few samples. {}", show(folded));
    let actual = 100.0 * whole.filter(&good).total() as f64 / folded.total() as f64;
    assert!(
        actual >= percent,
        "{actual:.2}% of {} are whole and as expected, not {percent}%. {} are whole. {}",
        folded.total(),
        whole.total(),
        show(&folded.filter(|frames| !good(frames) || is_truncated(frames))),
    );
}
