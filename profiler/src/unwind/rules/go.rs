//! Rules for Go, from its function table.
//!
//! Go keeps frame pointers, but a small leaf has no frame, and following them would skip its caller.

use profiler_common::arch::{Kind, Rule};
use profiler_common::cache::CHUNK_BYTES;
use profiler_common::reason::Reason;

use super::Canvas;
use crate::arch;
use crate::binaries::gopclntab::GoTable;

/// These move to the scheduler's stack for good, and the goroutine may go on elsewhere.
const ROOTS: [&[u8]; 2] = [b"runtime.mcall", b"runtime.morestack"];
/// Where Go's signal handlers return to.
const SIGNAL_RETURNS: [&[u8]; 2] = [b"runtime.sigreturn", b"runtime.sigreturn__sigaction"];

/// Bounds the work that a hostile table can cause for one chunk.
const MAX_STEPS: usize = 1 << 18;

pub fn paint(canvas: &mut Canvas<'_>, table: &GoTable<'_>) {
    let mut steps = 0..MAX_STEPS;
    let nearby = canvas.addresses.start..canvas.addresses.end.saturating_add(1);
    for function in table.functions_in(nearby).take(CHUNK_BYTES as usize + 2) {
        let addresses = function.addresses.clone();
        if SIGNAL_RETURNS.contains(&function.name) {
            // Its first byte is the return address, so the lookup is for the byte before.
            canvas.paint(
                addresses.start.saturating_sub(1)..addresses.end,
                Rule::of_kind(Kind::Signal),
            );
        } else if function.is_top_frame() || ROOTS.contains(&function.name) {
            canvas.paint(addresses, Rule::of_kind(Kind::Root));
        } else if function.switches_stacks() {
            canvas.paint(
                addresses,
                Rule { kind: Kind::SwitchStack, ..Rule::frame_pointer(Reason::NoRules) },
            );
        } else {
            for ((addresses, size), _) in function.frame_sizes().zip(&mut steps) {
                canvas.paint(addresses, arch::go_rule(size));
            }
        }
    }
}
