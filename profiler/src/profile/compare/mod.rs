//! Two profiles side by side: how each function changed, and whether chance explains it.

mod amounts;
mod functions;
mod noise;

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::{Binary, FrameKind, GroupBy, Merger, Profile, Sample, Slice, Tally, file_name};
pub use amounts::{Amounts, Per};
pub use functions::FunctionChange;
use functions::Functions;
pub use noise::Noise;

/// The time slices that tell the sides apart in [`Comparison::both`].
const BEFORE: Slice = Slice { start: Duration::ZERO, end: Duration::from_secs(1) };
const AFTER: Slice = Slice { start: BEFORE.end, end: Duration::from_secs(2) };

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pair {
    pub before: Tally,
    pub after: Tally,
}

impl Pair {
    fn only_before(before: Tally) -> Self {
        Self { before, ..Self::default() }
    }

    fn only_after(after: Tally) -> Self {
        Self { after, ..Self::default() }
    }
}

impl AddAssign for Pair {
    fn add_assign(&mut self, other: Self) {
        self.before += other.before;
        self.after += other.after;
    }
}

/// What the figures of a [`Change`] are percentages of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    /// Each side's own total.
    #[default]
    Share,
    /// The earlier total, on both sides: see [`Amounts`].
    Time,
}

/// A percentage on each side, of what the [`Basis`] says.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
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

    pub fn rose_above(self, points: f64) -> bool {
        // Rounding must not make a rise of exactly `points` a larger one.
        !self.is_noise && self.points() > points + 1e-9
    }
}

pub struct Comparison {
    /// The samples of both sides. [`Self::pair`] says whose each is.
    pub both: Profile,
    /// What each side recorded, and how much.
    pub descriptions: [String; 2],
    pub amounts: Amounts,
    /// The later total as a percentage of the earlier one, whatever the basis.
    pub total: Change,
    /// The basis of `functions` and `noise`.
    pub basis: Basis,
    /// The real changes first, the largest first.
    pub functions: Vec<FunctionChange>,
    pub noise: Noise,
    matched: Functions,
    share_noise: Noise,
}

impl Comparison {
    /// Each profile comes with its name, for messages. Fails if their units differ.
    pub fn new(mut sides: [(Profile, &str); 2], basis: Basis, per: Option<Per>) -> Result<Self> {
        let descriptions = (sides.each_ref()).map(|(profile, name)| {
            format!("{}, {}", crate::text::printable(name), profile.subtitle())
        });
        let [(before, _), (after, _)] = &mut sides;
        before.match_fractions(&after.meta.measure);
        after.match_fractions(&before.meta.measure);
        let system: BTreeSet<_> =
            [&*before, after].into_iter().flat_map(functions::system_functions).collect();
        make_alike([before, after]);
        let matched = Functions::new([before, after], |name| system.contains(name));
        let amounts = Amounts::new([before, after], per)?;
        let share_noise = Noise::of_shares(before, after, matched.count());
        let time_noise = share_noise.of_amounts(amounts.growth());
        let total = time_noise.judge(Pair { before: before.total(), after: after.total() });
        let noise = if basis == Basis::Time { time_noise } else { share_noise };

        let mut merger = Merger::default();
        for ((mut profile, name), slice) in sides.into_iter().zip([BEFORE, AFTER]) {
            profile.meta.start = None;
            profile.slices.fill(slice);
            merger.add(profile, name)?;
        }
        let (both, functions) = (merger.finish(), matched.ranked(&noise));
        Ok(Self {
            both,
            descriptions,
            amounts,
            total,
            basis,
            functions,
            noise,
            matched,
            share_noise,
        })
    }

    /// The tally of a sample of [`Self::both`], on its side.
    pub fn pair(&self, sample: &Sample) -> Pair {
        match self.both[sample.slice] {
            BEFORE => Pair::only_before(sample.tally),
            _ => Pair::only_after(sample.tally),
        }
    }

    /// The functions that rose, callees included, by more than `points` and than noise.
    pub fn risen_above(&self, basis: Basis, points: f64) -> Vec<FunctionChange> {
        let mut risen = self.matched.ranked(&match basis {
            Basis::Share => self.share_noise,
            Basis::Time => self.share_noise.of_amounts(self.amounts.growth()),
        });
        risen.retain(|it| it.kind.is_code() && it.total.rose_above(points));
        risen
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
