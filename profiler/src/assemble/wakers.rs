//! The frames that say who ended a wait.

use profiler_common::count::Name;

use crate::config::Stacks;
use crate::profile::{FrameKind, Function, Line, Location, LocationId, ProfileBuilder};

/// `stack` is the waker's, outermost first. Of a task that is no target it has only kernel frames,
/// which are not shown.
pub fn frames(
    name: Name,
    stack: &[LocationId],
    is_target: bool,
    halves: Stacks,
    builder: &mut ProfileBuilder,
) -> Vec<LocationId> {
    let function = |id: LocationId| builder.functions_at(id).next();
    let is_kernel = |id: LocationId| function(id).is_some_and(|it| it.kind == FrameKind::Kernel);
    let enters_interrupt = |&id: &LocationId| {
        is_kernel(id) && function(id).is_some_and(|it| crate::arch::enters_interrupt(&it.name))
    };
    let (who, shown) = match (stack.iter().rposition(enters_interrupt), name.as_bytes()) {
        (Some(entry), _) => ("interrupt".into(), &stack[entry..]),
        (None, b"") => ("unknown".into(), &[][..]),
        (None, name) if name.starts_with(b"swapper/") => ("interrupt".into(), stack),
        (None, name) => (String::from_utf8_lossy(name), if is_target { stack } else { &[] }),
    };
    let shown: Vec<_> =
        shown.iter().copied().filter(|&id| halves != Stacks::User || !is_kernel(id)).collect();
    let is_script = |&id: &LocationId| function(id).is_some_and(|it| it.kind == FrameKind::Script);
    let has_scripts = shown.iter().any(is_script);
    let mut frames = vec![builder.bare_location(&format!("[woken by {who}]"), FrameKind::Wait)];
    frames.extend(shown.into_iter().map(|id| as_waker(id, has_scripts, builder)));
    frames
}

fn as_waker(id: LocationId, has_scripts: bool, builder: &mut ProfileBuilder) -> LocationId {
    let original = builder.location_at(id).clone();
    let mut names: Vec<_> = builder.functions_at(id).map(|it| it.shown_name(0)).collect();
    // JIT code has no name until the profile ends.
    names.extend(names.is_empty().then(|| "[jit code]".to_owned()));
    let line = |name| {
        let function = Function { name, kind: FrameKind::Waker, source_file: String::new() };
        Line { function: builder.function(function), number: 0 }
    };
    let lines = names.into_iter().map(line).collect();
    let is_interpreter = original.is_interpreter && has_scripts;
    builder.location(Location { lines, is_interpreter, address: 0, ..original })
}
