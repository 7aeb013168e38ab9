//! What folded text says through the spelling of its frames: their kinds, and the profile's unit.

use crate::profile::{
    FrameKind, Function, GIL_WAIT, Measure, NATIVE_CODE, Profile, STOLEN, WOKEN_BY,
};

const SCHEDULER_WAITS: [&str; 6] =
    ["[sleeping]", "[disk wait]", "[waiting for cpu]", "[behind ", STOLEN, WOKEN_BY];
const LOCK_WAITS: [&str; 8] = [
    "[futex",
    "[mutex",
    "[spinlock",
    "[rwlock",
    "[rwsem",
    "[rtmutex",
    "[semaphore",
    "[percpu-rwsem",
];
const MARKERS: [&str; 6] = ["[truncated: ", "[lost: ", "[user]", "[kernel]", NATIVE_CODE, GIL_WAIT];
const INTERPRETER_PREFIXES: [&str; 6] =
    ["Py", "_Py", "Builtins_", "JavaCalls::", "jni_invoke_", "jni_Call"];
const SCRIPT_EXTENSIONS: [&str; 9] = ["py", "js", "mjs", "cjs", "ts", "rb", "php", "pl", "pm"];

/// The function and the line number that a frame's label stands for.
pub fn parse(label: &str) -> (Function, u32) {
    let (name, kind) = name_and_kind(label);
    let script = if kind == FrameKind::Jit {
        script_function(name).or_else(|| java_method(name))
    } else {
        None
    };
    script.unwrap_or_else(|| {
        (Function { name: name.to_owned(), kind, source_file: String::new() }, 0)
    })
}

/// Parses `NAME (FILE)` or `NAME (FILE:LINE)`. A perf map's names have the same suffix, and some
/// end in parentheses too, as `StubRoutines (1)` does. So `FILE` must look like a file.
fn script_function(shown: &str) -> Option<(Function, u32)> {
    // Ruby's names can have parentheses of their own, as `block (2 levels) in each` has.
    let rest = shown.strip_suffix(')')?;
    let is_closed = |&at: &usize| rest[at..].split(['(', ')']).count() % 2 == 0;
    let at = rest.rmatch_indices(" (").map(|(at, _)| at).find(is_closed).or(rest.find(" ("))?;
    let (name, place) = (&rest[..at], &rest[at + 2..]);
    let with_line =
        place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
    let (file, line) = with_line.unwrap_or((place, 0));
    let is_file = file.contains('/') || is_script_file(file);
    let function =
        Function { name: name.to_owned(), kind: FrameKind::Script, source_file: file.to_owned() };
    // A label that we would write differently stays a plain name, so that no text changes.
    (is_file && function.shown_name(line) == shown).then_some((function, line))
}

pub fn is_script_file(file: &str) -> bool {
    file.starts_with("node:")
        || file == "[eval]"
        || (file.starts_with('<') && file.ends_with('>'))
        || file.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end))
}

/// Parses `CLASS.METHOD` or `CLASS.METHOD (FILE:LINE)`.
fn java_method(shown: &str) -> Option<(Function, u32)> {
    let with_line = || {
        let (name, place) = shown.strip_suffix(')')?.split_once(" (")?;
        let (file, line) = place.rsplit_once(':')?;
        Some((name, file, line.parse().ok()?))
    };
    let (name, file, line) = with_line().unwrap_or((shown, "", 0));
    let is_method =
        name.contains('.') && name.chars().all(|it| it.is_alphanumeric() || "._$<>-".contains(it));
    let function =
        Function { name: name.to_owned(), kind: FrameKind::Script, source_file: file.to_owned() };
    (is_method && function.shown_name(line) == shown).then_some((function, line))
}

/// Folded text does not say which native frames are the interpreter's, so their names decide.
pub fn mark_interpreter(profile: &mut Profile) {
    let is_script_waker =
        |it: &Function| it.kind == FrameKind::Waker && script_function(&it.name).is_some();
    let has_script_wakers = profile.functions.iter().any(is_script_waker);
    if !profile.has_script_frames() && !has_script_wakers {
        return;
    }
    for location in &mut profile.locations {
        let Function { name, kind, .. } = &profile.functions[location.lines[0].function.0 as usize];
        let prefixes = match kind {
            FrameKind::User | FrameKind::Inlined => &INTERPRETER_PREFIXES[..],
            FrameKind::Unnamed => &["python", "libpython"],
            FrameKind::Jit => &["StubRoutines", "vtable ", "itable ", "I2C/"],
            FrameKind::Waker if has_script_wakers && script_function(name).is_none() => {
                &INTERPRETER_PREFIXES
            }
            _ => continue,
        };
        location.is_interpreter = prefixes.iter().any(|prefix| name.starts_with(prefix));
    }
}

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    name.ends_with(']') && starts.iter().any(|start| name.starts_with(start))
}

fn name_and_kind(label: &str) -> (&str, FrameKind) {
    for kind in [FrameKind::Kernel, FrameKind::Inlined, FrameKind::Jit, FrameKind::Waker] {
        match label.strip_suffix(kind.suffix()) {
            Some(name) if name.ends_with(|c: char| !c.is_whitespace()) => return (name, kind),
            _ => {}
        }
    }
    let address = label.rsplit_once("+0x").map(|(_, hex)| u64::from_str_radix(hex, 16));
    let is_wait = starts_with_any(label, &SCHEDULER_WAITS) || starts_with_any(label, &LOCK_WAITS);
    let kind = if is_wait {
        FrameKind::Wait
    } else if starts_with_any(label, &MARKERS) {
        FrameKind::Marker
    } else if matches!(address, Some(Ok(_))) {
        FrameKind::Unnamed
    } else {
        FrameKind::User
    };
    (label, kind)
}

/// Folded text states no unit, but only our waiting modes end stacks in a wait.
pub fn measure(profile: &Profile) -> Measure {
    let (mut running, mut scheduler, mut locks) = (false, false, false);
    for stack in &profile.stacks {
        let mut functions = stack.iter().map(|&id| &profile[profile[id].lines[0].function]);
        let Some(leaf) = functions.rfind(|it| it.kind != FrameKind::Waker && !it.is_woken_by())
        else {
            continue;
        };
        match leaf.kind {
            FrameKind::Wait if starts_with_any(&leaf.name, &LOCK_WAITS) => locks = true,
            FrameKind::Wait => scheduler = true,
            FrameKind::Marker if ![NATIVE_CODE, GIL_WAIT].contains(&leaf.name.as_str()) => {}
            _ => running = true,
        }
    }
    match (running, scheduler, locks) {
        (true, true, _) => Measure::WallTime,
        (false, true, _) => Measure::OffCpuTime,
        (false, false, true) => Measure::LockTime,
        _ => Measure::Count,
    }
}
