//! Says what would name the frames that have no name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use parking_lot::Mutex;

use super::{JIT, KERNEL, VDSO};
use crate::limits::Limit;
use crate::preflight;
use crate::profile::{Binary, BinaryId, FrameKind, Location, Profile};
use crate::text::printable;

const MOST_FILES: usize = 3;
const LEAST_PERCENT: f64 = 1.0;
const MOST_BLAMED_FILES: usize = 1024;

/// Why a file gave no names, where that is not for want of symbols.
#[derive(Clone, Copy)]
pub enum Cause {
    OutOfReach,
    Overwritten,
}

static CAUSES: Mutex<BTreeMap<String, Cause>> = Mutex::new(BTreeMap::new());

/// A runtime with a JIT.
struct Jit {
    /// How the name of one of its files starts.
    files: &'static [&'static str],
    perf_map: &'static str,
    frame_pointers: Option<&'static str>,
}

const JITS: [Jit; 4] = [
    Jit { files: &["node", "libnode."], perf_map: "node --perf-basic-prof", frame_pointers: None },
    Jit {
        files: &["libjvm."],
        perf_map: "jcmd PID Compiler.perfmap",
        frame_pointers: Some("run the JVM with -XX:+PreserveFramePointer"),
    },
    Jit { files: &["libcoreclr."], perf_map: "DOTNET_PerfMapEnabled=1", frame_pointers: None },
    Jit { files: &["python", "libpython"], perf_map: "python -X perf", frame_pointers: None },
];

pub fn blame(path: &Path, cause: Cause) {
    let mut causes = CAUSES.lock();
    if causes.len() < MOST_BLAMED_FILES {
        causes.insert(path.to_string_lossy().into_owned(), cause);
    }
}

fn jits_in(profile: &Profile) -> impl Iterator<Item = &'static Jit> {
    let names = || profile.binaries.iter().filter_map(|binary| binary.path.rsplit('/').next());
    JITS.iter()
        .filter(move |jit| names().any(|name| jit.files.iter().any(|it| name.starts_with(it))))
}

/// What would give the JIT code in `profile` frame pointers.
pub fn frame_pointer_advice(profile: &Profile) -> &'static str {
    let known = jits_in(profile).find_map(|jit| jit.frame_pointers);
    known.unwrap_or("switch on the JIT's frame pointers")
}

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
            let (path, fix) = (printable(&binary.path), fix(binary, profile)?);
            Some(format!("{path} has unnamed frames in {percent:.0}% of the profile: {fix}"))
        })
        .take(MOST_FILES)
        .collect()
}

fn fix(binary: &Binary, profile: &Profile) -> Option<String> {
    let cause = CAUSES.lock().get(&binary.path).copied();
    let fix = match (binary.path.as_str(), cause) {
        // The vDSO's helpers have no names in any file that a user could easily get.
        (VDSO, _) => return None,
        (KERNEL, _) if preflight::may_name_kernel() => {
            "the kernel has no name for that code, or has unloaded it"
        }
        (KERNEL, _) => "run as root or with CAP_SYSLOG, with kernel.kptr_restrict at 0 or 1",
        (_, Some(Cause::Overwritten)) => {
            "it was overwritten; replace it by renaming another file over it"
        }
        _ if let Some(limit) = Limit::reached() => {
            return Some(format!("{}; {}", limit.state(), limit.fix()));
        }
        (JIT, _) => {
            let mut ways = Vec::from_iter(jits_in(profile).map(|jit| jit.perf_map));
            if ways.is_empty() {
                ways.extend(JITS.iter().map(|jit| jit.perf_map));
            }
            return Some(format!("have the runtime write a perf map ({})", ways.join(", ")));
        }
        (_, Some(Cause::OutOfReach)) => {
            "it could not be read; keep it in place while it is recorded, and check `profiler doctor`"
        }
        _ if binary.build_id.is_empty() => "build it with -g and do not strip it",
        _ if std::env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.is_empty()) => {
            "install its debug symbols, or pass --debug-dir"
        }
        _ => "install its debug symbols, pass --debug-dir, or set DEBUGINFOD_URLS",
    };
    Some(fix.to_owned())
}
