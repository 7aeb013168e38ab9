//! Makes the totals of two profiles comparable, though they cover different runs or lengths of time.

use anyhow::{Result, ensure};

use crate::profile::{Flow, Measure, Meta, Profile};

/// What each side's total is divided by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Run,
    Second,
}

/// The two totals, in the unit of their weights.
#[derive(Clone, Copy, Debug)]
pub struct Amounts {
    pub per: Per,
    pub before: f64,
    pub after: f64,
}

impl Amounts {
    pub(super) fn new(sides: [&Profile; 2], chosen: Option<Per>) -> Result<Self> {
        let have_lengths = sides.iter().all(|side| seconds(&side.meta) > 0.0);
        ensure!(
            have_lengths || chosen != Some(Per::Second),
            "--per second needs the length of both recordings; record with -o profile.pb.gz"
        );
        let is_timed = |side: &&Profile| side.meta.runs == 0 && !is_level(&side.meta.measure);
        let usual = if have_lengths && sides.iter().any(is_timed) { Per::Second } else { Per::Run };
        let per = chosen.unwrap_or(usual);
        let [before, after] = sides.map(|side| {
            let divisor = match per {
                Per::Run => side.meta.runs.max(1).into(),
                Per::Second => seconds(&side.meta),
            };
            side.total().weight as f64 / divisor
        });
        Ok(Self { per, before, after })
    }

    /// The later amount over the earlier one.
    pub fn growth(self) -> f64 {
        if self.before > 0.0 && self.after > 0.0 { self.after / self.before } else { 1.0 }
    }
}

/// Memory in use is a level, which does not add up over time.
fn is_level(measure: &Measure) -> bool {
    matches!(measure, Measure::Other { name, .. } if name.starts_with("inuse_"))
        || matches!(measure, Measure::Heap(sample_type) if sample_type.flow() == Flow::Held)
}

fn seconds(meta: &Meta) -> f64 {
    meta.duration.saturating_sub(meta.gaps).as_secs_f64()
}
