//! What the stacks and the counts of the heap need that others do not.

use profiler_common::count::{Count, State};

use crate::probes::{AllocatorCode, Allocators};
use crate::profile::{Flow, LocationId, ProfileBuilder, Tally};

/// How the functions start that only pass a request on, in C++ and in Rust.
const WRAPPERS: [&str; 6] =
    ["operator new", "__rust_alloc", "__rust_realloc", "__rdl_", "__rustc::", "std::sys::alloc::"];

/// The flows that a count belongs to. A lost sample cannot be followed, so it is never held.
pub fn flows(count: &Count) -> &'static [Flow] {
    match count.labels.leaf.state() {
        State::Allocated => &[Flow::Allocated],
        State::Freed => &[Flow::Freed],
        State::Held => &[Flow::Held],
        _ => &[Flow::Allocated, Flow::Freed],
    }
}

pub fn tally(count: &Count) -> Tally {
    Tally { count: count.longest_ns, weight: count.weight, longest_ns: 0 }
}

/// Ends a stack at the function that asked for the memory. Returns false if it is that of an
/// allocator's own mapping, whose bytes are counted as it hands them out.
pub fn trim(
    frames: &mut Vec<LocationId>,
    allocators: &Allocators,
    builder: &ProfileBuilder,
) -> bool {
    let code = |id: &LocationId| {
        let location = builder.location_at(*id);
        allocators.code_at(builder.binary_at(location.binary?), location.address)
    };
    if frames.last().and_then(code) == Some(AllocatorCode::Mapping) {
        // musl has no unwind rules, so there a walk ends at the function that maps.
        let file = |id: &LocationId| builder.location_at(*id).binary;
        let is_cut_in_library = matches!(&frames[..], [marker, caller, last]
            if file(marker).is_none() && file(caller) == file(last));
        return !is_cut_in_library
            && !frames.iter().any(|id| code(id) == Some(AllocatorCode::Heap));
    }
    let is_wrapper = |id: &LocationId| {
        let function = builder.functions_at(*id).next();
        function.is_some_and(|it| WRAPPERS.iter().any(|start| it.name.starts_with(start)))
    };
    if let Some(caller) = frames.iter().rposition(|id| code(id).is_none() && !is_wrapper(id)) {
        frames.truncate(caller + 1);
    }
    true
}
