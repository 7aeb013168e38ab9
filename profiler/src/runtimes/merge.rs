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
            Payload::Script { .. } if frame == Frame::ANCHOR => {
                anchor = natives.len().checked_sub(1)
            }
            Payload::Script { function, position, is_entry } => {
                group.extend(
                    (function != ScriptId::NONE).then(|| Frame::script(function, position, false)),
                );
                groups.extend(is_entry.then(|| std::mem::take(&mut group)));
            }
        }
    }
    groups.extend((!group.is_empty()).then_some(group));

    let loops = running_loops(&natives, anchor, groups.len());
    let lacks_scripts =
        groups.is_empty() && natives.iter().any(|&(_, role)| role == Role::EvalLoop);
    let mut groups = groups.into_iter();
    for (index, &(frame, _)) in natives.iter().enumerate() {
        if loops.binary_search(&index).is_ok() {
            merged.extend(groups.next().unwrap_or_default());
            // Groups with no loop of their own belong in the part of the stack that was cut, if any.
            if loops.last() == Some(&index) && !is_truncated {
                merged.extend(groups.by_ref().flatten());
            }
        }
        merged.push(frame);
    }
    merged.extend(groups.flatten());
    Merged { frames: merged, lacks_scripts }
}

/// The indices of the native frames that run a group. The innermost loop has none while it is being
/// entered or left.
fn running_loops(natives: &[(Frame, Role)], anchor: Option<usize>, groups: usize) -> Vec<usize> {
    let is_loop = |&index: &usize| natives[index].1 == Role::EvalLoop;
    let mut loops: Vec<_> = (0..natives.len()).filter(is_loop).collect();
    if let Some(anchor) = anchor.filter(|&anchor| natives[anchor].1 != Role::Other) {
        loops.retain(|&index| index > anchor);
        loops.insert(0, anchor);
    } else if loops.len() == groups + 1 && natives[..loops[0]].iter().all(|it| it.1 != Role::Other)
    {
        loops.remove(0);
    }
    loops
}

#[cfg(test)]
mod tests {
    use profiler_common::frame::CodeId;

    use super::*;

    /// `K` is the kernel, `E` an evaluation loop, `I` other code of the interpreter and `C` a
    /// library. A small letter is a script function, `.` ends a group and `^` is the anchor.
    fn frame(letter: char) -> Frame {
        match letter {
            'K' => Frame(u64::MAX),
            '.' => Frame::ENTRY,
            '^' => Frame::ANCHOR,
            'a'..='z' => Frame::script(ScriptId(letter.into()), 0, false),
            _ => Frame::native(CodeId(1), letter.into()),
        }
    }

    fn merged(stack: &str, is_truncated: bool) -> Merged {
        let role = |frame: Frame| match frame.offset() as u8 {
            b'E' => Role::EvalLoop,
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
        ] {
            let frames = expected.chars().map(frame).collect();
            assert_eq!(
                merged(walked, is_truncated),
                Merged { frames, lacks_scripts: false },
                "{case}"
            );
        }
    }

    #[test]
    fn a_loop_with_no_script_frames_is_noticed() {
        assert_eq!(["CIEI", "CII"].map(|stack| merged(stack, false).lacks_scripts), [true, false]);
    }

    #[test]
    fn any_stack_keeps_all_its_frames_in_their_own_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let letter = |_| char::from(random.choice(*b"abc.^EIC").unwrap());
            let stack: String = (0..12).map(letter).collect();
            let frames = merged(&stack, random.bool()).frames;
            for kinds in ["abc", "EIC"] {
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
