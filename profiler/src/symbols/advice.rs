//! Says what would name the frames that have no name.

use std::cmp::Reverse;

use super::{JIT, KERNEL, VDSO};
use crate::profile::{Binary, BinaryId, FrameKind, Location, Profile};
use crate::text::printable;

const MOST_FILES: usize = 3;
const LEAST_PERCENT: f64 = 1.0;

/// Returns a line of advice for each of the files whose unnamed frames are in the most samples.
pub fn advice(profile: &Profile) -> Vec<String> {
    let unnamed_in = |location: &Location| {
        let is_unnamed = profile[location.lines.first()?.function].kind == FrameKind::Unnamed;
        location.binary.filter(|_| is_unnamed)
    };
    let unnamed_in: Vec<Option<BinaryId>> = profile.locations.iter().map(unnamed_in).collect();
    let mut by_stack = vec![0u128; profile.stacks.len()];
    for sample in &profile.samples {
        by_stack[sample.stack.0 as usize] += u128::from(sample.tally.weight);
    }
    let total: u128 = by_stack.iter().sum();

    let mut by_binary = vec![0u128; profile.binaries.len()];
    let mut counted_for = vec![usize::MAX; profile.binaries.len()];
    for (index, (stack, weight)) in profile.stacks.iter().zip(by_stack).enumerate() {
        for binary in stack.iter().filter_map(|location| unnamed_in[location.0 as usize]) {
            if std::mem::replace(&mut counted_for[binary.0 as usize], index) != index {
                by_binary[binary.0 as usize] += weight;
            }
        }
    }

    let mut ranked: Vec<_> = profile.binaries.iter().zip(by_binary).collect();
    ranked.sort_by_key(|&(binary, weight)| (Reverse(weight), &binary.path));
    (ranked.into_iter())
        .map(|(binary, weight)| (binary, 100.0 * weight as f64 / total.max(1) as f64))
        .filter(|&(_, percent)| percent >= LEAST_PERCENT)
        .filter_map(|(binary, percent)| {
            let (path, fix) = (printable(&binary.path), fix(binary)?);
            Some(format!("{path} has unnamed frames in {percent:.0}% of the profile: {fix}"))
        })
        .take(MOST_FILES)
        .collect()
}

fn fix(binary: &Binary) -> Option<&'static str> {
    Some(match binary.path.as_str() {
        // The vDSO's helpers have no names in any file that a user could easily get.
        VDSO => return None,
        KERNEL => "run as root or with CAP_SYSLOG, with kernel.kptr_restrict at 0 or 1",
        JIT => {
            "have the runtime write a perf map (node --perf-basic-prof, \
             jcmd PID Compiler.perfmap, DOTNET_PerfMapEnabled=1, python -X perf)"
        }
        _ if binary.build_id.is_empty() => {
            "build it with -g and do not strip it, and keep it in place while it is recorded"
        }
        _ => "install its debug symbols, pass --debug-dir, or set DEBUGINFOD_URLS",
    })
}
