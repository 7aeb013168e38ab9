//! Matches the functions of two profiles, and finds those where a change is.

use std::cmp::Reverse;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Change, Noise, Pair};
use crate::profile::{CallGraph, FlatProfile, FrameKind, Profile, Row, RowKey, Tally};

/// Two changes are one and the same if they differ by no more than this part.
const SAME_CHANGE: f64 = 0.1;
const SYSTEM_LIBRARIES: [&str; 6] = ["libc.", "libm.", "libstdc++", "libpthread", "ld-", "[vdso]"];

#[derive(Debug)]
pub struct FunctionChange {
    pub name: String,
    pub kind: FrameKind,
    pub own: Change,
    pub total: Change,
    /// Whether its change is all that of one function which it calls.
    pub passes_on: bool,
}

impl FunctionChange {
    pub fn is_real(&self) -> bool {
        !(self.own.is_noise && self.total.is_noise)
    }
}

/// Whose code a function is. A change in the C library or the kernel is mostly the doing of the
/// code that calls it, so the last caller in each layer keeps its row.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Script,
    #[default]
    Program,
    System,
    Kernel,
}

/// The functions of the system's libraries, which a comparison otherwise tells from no others.
pub fn system_functions(profile: &Profile) -> impl Iterator<Item = String> {
    let (rows, _) = crate::profile::rows_by_location(profile, RowKey::Function);
    let is_system = |row: &Row| SYSTEM_LIBRARIES.iter().any(|it| row.file.starts_with(it));
    rows.into_iter().filter(is_system).map(|row| row.name)
}

#[derive(Default)]
struct Sums {
    own: Pair,
    total: Pair,
    layer: Layer,
}

pub struct Functions {
    sums: IndexMap<(String, FrameKind), Sums, RandomState>,
    /// The keys are the indices of a caller and its callee.
    calls: HashMap<(usize, usize), Pair>,
}

impl Functions {
    pub fn new(sides: [&Profile; 2], is_system: impl Fn(&str) -> bool) -> Self {
        let (mut sums, mut calls) =
            (IndexMap::<_, Sums, _>::default(), HashMap::<_, Pair>::default());
        let pairs: [fn(Tally) -> Pair; 2] = [Pair::only_before, Pair::only_after];
        for (profile, pair) in sides.into_iter().zip(pairs) {
            for row in FlatProfile::new(profile, RowKey::Function).rows {
                let sums = sums.entry((row.full_name(), row.kind)).or_default();
                sums.own += pair(row.own);
                sums.total += pair(row.total);
                sums.layer = match row.kind {
                    FrameKind::Script | FrameKind::Jit => Layer::Script,
                    FrameKind::Kernel => Layer::Kernel,
                    _ if row.name == "_start" || is_system(&row.name) => Layer::System,
                    _ => Layer::Program,
                };
            }
            let graph = CallGraph::new(profile);
            let index = |row: &Row| sums.get_index_of(&(row.full_name(), row.kind));
            let indices: Vec<_> = graph.functions.iter().map(index).collect();
            for ((caller, callee), tally) in graph.calls() {
                if let Some(call) = indices[caller].zip(indices[callee]) {
                    *calls.entry(call).or_default() += pair(tally);
                }
            }
        }
        Self { sums, calls }
    }

    pub fn count(&self) -> usize {
        self.sums.len()
    }

    /// The real changes first, the largest first; then noise; then what only passes a change on.
    pub fn ranked(&self, noise: &Noise) -> Vec<FunctionChange> {
        let mut changes: Vec<_> = (self.sums.iter())
            .map(|((name, kind), sums)| FunctionChange {
                name: name.clone(),
                kind: *kind,
                own: noise.judge(sums.own),
                total: noise.judge(sums.total),
                passes_on: false,
            })
            .collect();
        for (&(caller, callee), &pair) in &self.calls {
            let (outer, inner) = (&changes[caller], &changes[callee]);
            let points = outer.total.points();
            let is_near = |a: f64, b: f64| (a - b).abs() <= SAME_CHANGE * points.abs();
            // The callee's row then says all that the caller's would.
            let passes_on = caller != callee
                && !outer.total.is_noise
                && !inner.total.is_noise
                && (inner.kind.is_code() || !outer.kind.is_code())
                && self.sums[callee].layer <= self.sums[caller].layer
                && is_near(outer.own.points(), 0.0)
                && is_near(noise.judge(pair).points(), points)
                && is_near(inner.total.points(), points);
            changes[caller].passes_on |= passes_on;
        }
        let rank = |it: &FunctionChange| {
            let (own, total) = (it.own.points().abs(), it.total.points().abs());
            // The bits of a float that is not negative sort as it does.
            Reverse((!it.passes_on, it.is_real(), own.max(total).to_bits(), own.to_bits()))
        };
        changes.sort_by(|a, b| (rank(a), &a.name, a.kind).cmp(&(rank(b), &b.name, b.kind)));
        changes
    }
}
