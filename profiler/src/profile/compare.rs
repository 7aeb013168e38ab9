//! Two profiles side by side: how each function's share changed, and whether chance explains it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::time::Duration;

use anyhow::Result;

use super::{
    Binary, FlatProfile, FrameKind, GroupBy, Merger, Profile, RowKey, Sample, Slice, Tally,
    file_name,
};

/// The chance that two profiles of one unchanged program show any change as real, at most.
const FALSE_ALARMS: f64 = 0.05;
/// Waits are measured, not sampled. They count as one sample per this many nanoseconds.
const WAIT_PER_SAMPLE: f64 = 1e6;

/// The time slices that tell the sides apart in [`Comparison::both`].
const BEFORE: Slice = Slice { start: Duration::ZERO, end: Duration::from_secs(1) };
const AFTER: Slice = Slice { start: BEFORE.end, end: Duration::from_secs(2) };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pair {
    pub before: Tally,
    pub after: Tally,
}

impl AddAssign for Pair {
    fn add_assign(&mut self, other: Self) {
        self.before += other.before;
        self.after += other.after;
    }
}

/// A share of the total, in percent, on each side.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// Whether sampling noise could explain the difference.
    pub is_noise: bool,
}

impl Change {
    pub fn points(self) -> f64 {
        self.after - self.before
    }
}

#[derive(Debug)]
pub struct FunctionChange {
    pub name: String,
    pub kind: FrameKind,
    pub own: Change,
    pub total: Change,
}

pub struct Comparison {
    /// The samples of both sides. [`Self::pair`] says whose each is.
    pub both: Profile,
    /// What each side recorded, and how much.
    pub descriptions: [String; 2],
    /// The real changes first, the largest first.
    pub functions: Vec<FunctionChange>,
    pub noise: Noise,
}

impl Comparison {
    /// Each profile comes with its name, for messages. Fails if their units differ.
    pub fn new(mut sides: [(Profile, &str); 2]) -> Result<Self> {
        let descriptions = (sides.each_ref()).map(|(profile, name)| {
            format!("{}, {}", crate::text::printable(name), profile.subtitle())
        });
        let [(before, _), (after, _)] = &mut sides;
        make_alike([before, after]);
        let mut pairs = BTreeMap::<_, [Pair; 2]>::new();
        for row in FlatProfile::new(before, RowKey::Function).rows {
            let [own, total] = pairs.entry((row.full_name(), row.kind)).or_default();
            (own.before, total.before) = (row.own, row.total);
        }
        for row in FlatProfile::new(after, RowKey::Function).rows {
            let [own, total] = pairs.entry((row.full_name(), row.kind)).or_default();
            (own.after, total.after) = (row.own, row.total);
        }

        let noise = Noise::new(before, after, pairs.len());
        let mut functions: Vec<_> = (pairs.into_iter())
            .map(|((name, kind), [own, total])| FunctionChange {
                name,
                kind,
                own: noise.judge(own),
                total: noise.judge(total),
            })
            .collect();
        let rank = |it: &FunctionChange| {
            let (own, total) = (it.own.points().abs(), it.total.points().abs());
            // The bits of a float that is not negative sort as it does.
            (!(it.own.is_noise && it.total.is_noise), own.max(total).to_bits(), own.to_bits())
        };
        functions.sort_by_key(|function| std::cmp::Reverse(rank(function)));

        let mut merger = Merger::default();
        for ((mut profile, name), slice) in sides.into_iter().zip([BEFORE, AFTER]) {
            profile.meta.start = None;
            profile.slices.fill(slice);
            merger.add(profile, name)?;
        }
        Ok(Self { both: merger.finish(), descriptions, functions, noise })
    }

    /// The tally of a sample of [`Self::both`], on its side.
    pub fn pair(&self, sample: &Sample) -> Pair {
        match self.both[sample.slice] {
            BEFORE => Pair { before: sample.tally, ..Pair::default() },
            _ => Pair { after: sample.tally, ..Pair::default() },
        }
    }

    /// The functions whose share, callees included, rose by more than `points` and than noise.
    pub fn risen_above(&self, points: f64) -> impl Iterator<Item = &FunctionChange> {
        // Rounding must not make a rise of exactly `points` a larger one.
        let limit = points + 1e-9;
        (self.functions.iter())
            .filter(move |it| it.kind.is_code() && !it.total.is_noise && it.total.points() > limit)
    }
}

/// Drops what differs between two runs or builds of one program: pids, lines, binaries, what was
/// inlined, and the addresses of unnamed code in a file that was rebuilt. The frames of wakers go
/// too, since they are no part of the program's own time.
fn make_alike(sides: [&mut Profile; 2]) {
    let comms = sides.each_ref().map(|profile| {
        let comms = profile.threads.iter().map(|thread| thread.comm.clone());
        comms.filter(|comm| !comm.is_empty()).collect::<BTreeSet<_>>()
    });
    let has_roots = !comms[0].is_disjoint(&comms[1])
        && sides.iter().all(|profile| profile.meta.group_by != GroupBy::None);
    let identity = |binary: &Binary| (file_name(&binary.path).to_owned(), binary.build_id.clone());
    let builds = (sides.each_ref())
        .map(|profile| profile.binaries.iter().map(identity).collect::<BTreeSet<_>>());

    for profile in sides {
        if let Some(own) = profile.without_waker_frames() {
            *profile = own;
        }
        profile.meta.group_by = if has_roots { GroupBy::Comm } else { GroupBy::None };
        for location in &mut profile.locations {
            let build = location.binary.take().map(|id| identity(&profile.binaries[id.0 as usize]));
            let is_rebuilt = build.is_some_and(|it| !builds.iter().all(|side| side.contains(&it)));
            for line in &mut location.lines {
                line.number = 0;
                let function = &mut profile.functions[line.function.0 as usize];
                if function.kind == FrameKind::Inlined {
                    function.kind = FrameKind::User;
                } else if is_rebuilt
                    && function.kind == FrameKind::Unnamed
                    && let Some((file, _)) = function.name.rsplit_once("+0x")
                {
                    function.name = format!("[{file}]");
                }
            }
        }
    }
}

/// A likelihood-ratio test (G-test) of two shares, which stays sound for rare functions.
pub struct Noise {
    totals: Pair,
    sample_sizes: [f64; 2],
    threshold: f64,
}

impl Noise {
    fn new(before: &Profile, after: &Profile, functions: usize) -> Self {
        Self {
            totals: Pair { before: before.total(), after: after.total() },
            sample_sizes: [before, after].map(sample_size),
            // Chance takes G past 2 ln(1/p) less often than p, and each function is one more try.
            threshold: 2.0 * (functions.max(1) as f64 / FALSE_ALARMS).ln(),
        }
    }

    pub fn judge(&self, pair: Pair) -> Change {
        let before = pair.before.percent_of(self.totals.before);
        let after = pair.after.percent_of(self.totals.after);
        let [m, n] = self.sample_sizes;
        let pooled = (m * before + n * after) / (m + n);
        let term = |seen: f64, expected: f64| {
            if seen > 0.0 && expected > 0.0 { seen / 100.0 * (seen / expected).ln() } else { 0.0 }
        };
        let divergence = |share: f64| term(share, pooled) + term(100.0 - share, 100.0 - pooled);
        let g = 2.0 * (m * divergence(before) + n * divergence(after));
        Change { before, after, is_noise: g <= self.threshold }
    }
}

/// The number of equal samples that would be as precise as these, whatever their weights (Kish).
fn sample_size(profile: &Profile) -> f64 {
    let total = profile.total().weight as f64;
    if profile.meta.measure.is_wait() {
        return (total / WAIT_PER_SAMPLE.max(profile.meta.period as f64)).max(1.0);
    }
    let square =
        |Sample { tally, .. }: &Sample| (tally.weight as f64).powi(2) / tally.count.max(1) as f64;
    (total * total / profile.samples.iter().map(square).sum::<f64>()).max(1.0)
}
