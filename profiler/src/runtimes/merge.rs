//! Puts a stack's script frames among its native frames.
//!
//! Each native frame of an evaluation loop runs one group of script frames, which ends with an entry
//! frame. The two lists are matched from the innermost, since either may have been cut short.

use profiler_common::frame::{Frame, Payload, ScriptId};

use super::Role;

#[derive(Debug, PartialEq, Eq)]
pub struct Merged {
    /// The innermost frame comes first. Entry flags and stand-ins are gone.
    pub frames: Vec<Frame>,
    /// The native frames show that script code was running, but none of it was read.
    pub lacks_scripts: bool,
    /// The native frames have a loop for every group of a whole chain, and end in the interpreter.
    pub reaches_chains_root: bool,
}

/// `frames` are as the walk left them, and `role` says what a native one is.
pub fn merge(frames: &[Frame], is_truncated: bool, role: impl Fn(Frame) -> Role) -> Merged {
    let (mut merged, mut natives, mut anchor) = (Vec::new(), Vec::new(), None);
    let (mut groups, mut group) = (Vec::new(), Vec::new());
    for &frame in frames {
        match frame.payload() {
            Payload::Kernel { .. } => merged.push(frame),
            Payload::Native { .. } => natives.push((frame, role(frame))),
            Payload::Script { function, .. } if function.is_site() => {
                natives.push((frame, Role::Other))
            }
            Payload::Script { .. } if frame == Frame::GENERATED => {}
            Payload::Script { .. } if frame == Frame::ANCHOR => {
                anchor = natives.len().checked_sub(1)
            }
            Payload::Script { function, position, is_entry } => {
                let is_kept = function != ScriptId::NONE || frame == Frame::EXTENSION;
                group.extend(is_kept.then(|| Frame::script(function, position, false)));
                groups.extend(is_entry.then(|| std::mem::take(&mut group)));
            }
        }
    }
    let is_chain_whole = group.is_empty() && !groups.is_empty();
    groups.extend((!group.is_empty()).then_some(group));

    let loops = running_loops(&natives, anchor, groups.len(), is_truncated);
    let lacks_scripts = groups.is_empty() && natives.iter().any(|&(_, role)| role.is_loop());
    let reaches_chains_root = is_chain_whole
        && loops.len() == groups.len()
        && natives.last().is_some_and(|&(_, role)| role == Role::Interpreter);
    let mut groups = groups.into_iter();
    let mut start = 0;
    for &index in &loops {
        add_group(&groups.next().unwrap_or_default(), &natives[start..index], &mut merged);
        // Groups with no loop of their own belong in the part of the stack that was cut, if any.
        if loops.last() == Some(&index) && !is_truncated {
            merged.extend(groups.by_ref().flatten());
        }
        merged.push(natives[index].0);
        start = index + 1;
    }
    merged.extend(natives[start..].iter().map(|native| native.0));
    merged.extend(groups.flatten());
    merged.retain(|&frame| frame != Frame::EXTENSION);
    Merged { frames: merged, lacks_scripts, reaches_chains_root }
}

/// Adds the native frames that a loop has called, and then its group. But what an extension's
/// function has called goes inside the next run of frames that are not the interpreter's.
fn add_group(group: &[Frame], mut natives: &[(Frame, Role)], merged: &mut Vec<Frame>) {
    let start = merged.len();
    let is_other = |native: &(Frame, Role)| native.1 == Role::Other;
    for (index, part) in group.rsplit(|&frame| frame == Frame::EXTENSION).enumerate() {
        if index > 0
            && let Some(outermost) = natives.iter().rposition(is_other)
        {
            let run = natives[..outermost].iter().rposition(|it| !is_other(it));
            let (inside, passed) = natives.split_at(run.map_or(outermost + 1, |at| at + 1));
            merged.extend(passed.iter().rev().map(|native| native.0));
            natives = inside;
        }
        merged.extend(part.iter().rev());
    }
    merged.extend(natives.iter().rev().map(|native| native.0));
    merged[start..].reverse();
}

/// The indices of the native frames that run a group. The innermost loop has none while it is being
/// entered or left.
fn running_loops(
    natives: &[(Frame, Role)],
    anchor: Option<usize>,
    groups: usize,
    is_truncated: bool,
) -> Vec<usize> {
    let is_loop = |&index: &usize| natives[index].1.is_loop();
    let mut loops: Vec<_> = (0..natives.len()).filter(is_loop).collect();
    if let Some(anchor) = anchor.filter(|&anchor| natives[anchor].1 != Role::Other) {
        loops.retain(|&index| index > anchor);
        loops.insert(0, anchor);
    } else if loops.len() == groups + 1 && natives[..loops[0]].iter().all(|it| it.1 != Role::Other)
    {
        loops.remove(0);
    } else if !is_truncated && groups > 0 {
        // A loop that was started again has only the interpreter between it and the first.
        let (all, mut spare) = (loops.clone(), loops.len().saturating_sub(groups));
        let mut outer_loops = all.iter().skip(1);
        loops.retain(|&index| {
            let between = outer_loops.next().map(|&outer| &natives[index..outer]);
            let is_restart = spare > 0
                && natives[index].1 == Role::RestartingLoop
                && between.is_some_and(|frames| frames.iter().all(|it| it.1 != Role::Other));
            spare -= usize::from(is_restart);
            !is_restart
        });
    }
    loops
}

#[cfg(test)]
mod tests {
    use profiler_common::frame::CodeId;

    use super::*;

    /// `K` is the kernel, `E` an evaluation loop, `I` other code of the interpreter and `C` a
    /// library. A small letter is a script function, `.` ends a group and `^` is the anchor. `R`
    /// is a loop that may restart, `+` precedes an extension's function and `*` is generated code.
    fn frame(letter: char) -> Frame {
        match letter {
            'K' => Frame(u64::MAX),
            '.' => Frame::ENTRY,
            '^' => Frame::ANCHOR,
            '+' => Frame::EXTENSION,
            '*' => Frame::GENERATED,
            'a'..='z' => Frame::script(ScriptId(letter.into()), 0, false),
            _ => Frame::native(CodeId(1), letter.into()),
        }
    }

    fn merged(stack: &str, is_truncated: bool) -> Merged {
        let role = |frame: Frame| match frame.offset() as u8 {
            b'E' => Role::EvalLoop,
            b'R' => Role::RestartingLoop,
            b'I' => Role::Interpreter,
            _ => Role::Other,
        };
        merge(&Vec::from_iter(stack.chars().map(frame)), is_truncated, role)
    }

    #[test]
    fn each_group_goes_inside_its_own_loop() {
        for (case, walked, is_truncated, expected) in [
            ("a callback", "Kab.c.CIE^ICIEI", false, "KCIabEICIcEI"),
            ("a loop being entered", "c.EICIE^I", false, "EICIcEI"),
            ("the same, with no anchor", "c.EICIEI", false, "EICIcEI"),
            ("a loop whose last frame has returned", ".c.IE^CE", false, "IECcE"),
            ("a greenlet, above its parent's stale loop", "ab.E^ICIEI", false, "abEICIEI"),
            ("a loop that has no symbol", "a.b.CI^CE", false, "CaICbE"),
            ("a native walk that was cut", "a.b.c.E^IC", true, "aEICbc"),
            ("a chain that was cut", "a.bE^CECE", true, "aECbECE"),
            ("more groups than loops", "a.b.E^IC", false, "abEIC"),
            ("generated code", "ab.I*E", false, "IabE"),
            ("an extension that calls a built-in function", "a+bc.CICCIE", false, "CIaCCIbcE"),
            ("an extension that has left no frame", "a+bc.IE", false, "IabcE"),
            ("a loop that was started again", "a.b.CRIRICIRI", false, "CRIaRICIbRI"),
        ] {
            let Merged { frames, lacks_scripts, .. } = merged(walked, is_truncated);
            assert_eq!(frames, Vec::from_iter(expected.chars().map(frame)), "{case}");
            assert!(!lacks_scripts, "{case}");
        }
    }

    #[test]
    fn a_loop_with_no_script_frames_is_noticed() {
        assert_eq!(["CIEI", "CII"].map(|stack| merged(stack, false).lacks_scripts), [true, false]);
    }

    #[test]
    fn only_a_walk_that_passes_every_loop_reaches_the_root() {
        let reaches = |stack| merged(stack, true).reaches_chains_root;
        assert_eq!(
            ["a.b.EIEI", "a.b.EI", "a.bEIEI", "a.EC"].map(reaches),
            [true, false, false, false]
        );
    }

    #[test]
    fn any_stack_keeps_all_its_frames_in_their_own_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let letter = |_| char::from(random.choice(*b"abc.^+*REIC").unwrap());
            let stack: String = (0..12).map(letter).collect();
            let frames = merged(&stack, random.bool()).frames;
            for kinds in ["abc", "REIC"] {
                let of_kind: Vec<_> = kinds.chars().map(frame).collect();
                let before = stack.chars().map(frame).filter(|it| of_kind.contains(it));
                assert!(
                    before.eq(frames.iter().copied().filter(|it| of_kind.contains(it))),
                    "{stack}"
                );
            }
        }
    }
}
