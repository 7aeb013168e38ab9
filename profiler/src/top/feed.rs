//! Cuts a session at each interval, and keeps the cuts of the window.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::Snapshot;
use crate::profile::{FrameView, Merger, Profile};
use crate::session::Session;
use crate::signals::in_background;

/// The first figures come early, whatever the interval.
const FIRST_CUT: Duration = Duration::from_millis(300);

pub struct Feed<'a> {
    session: &'a Session,
    pub interval: Duration,
    /// The cuts of the window, oldest first. Nothing older is kept, so memory does not grow with time.
    cuts: VecDeque<Arc<Profile>>,
    most_cuts: usize,
    /// The time of the next cut, or `None` once the last one is made.
    next_cut: Option<Instant>,
    end: Option<Instant>,
    view: FrameView,
}

impl<'a> Feed<'a> {
    pub fn new(
        session: &'a Session,
        interval: Duration,
        most_cuts: usize,
        duration: Option<Duration>,
        view: FrameView,
    ) -> Self {
        let now = Instant::now();
        // Where each cut stands alone, they should all be of one length.
        let first = if most_cuts > 1 { interval.min(FIRST_CUT) } else { interval };
        let (next_cut, end) = (Some(now + first), duration.map(|duration| now + duration));
        Self { session, interval, cuts: VecDeque::new(), most_cuts, next_cut, end, view }
    }

    /// Waits for the next interval's end. Returns `None` once the duration or the targets end.
    pub async fn next(&mut self) -> Result<Option<Arc<Snapshot>>> {
        let Some(due) = self.next_cut.take() else { return Ok(None) };
        let end = self.end.filter(|&end| end <= due);
        let is_last = tokio::select! {
            () = sleep_until(end.unwrap_or(due)) => end.is_some(),
            () = self.session.targets_gone() => {
                log::info!("The targets have exited");
                true
            }
        };
        let cut = if is_last { self.session.finish().await? } else { self.session.cut().await? };
        if self.cuts.len() == self.most_cuts {
            self.cuts.pop_front();
        }
        self.cuts.push_back(Arc::new(cut));
        let (cuts, view) = (self.cuts.clone(), self.view);
        let snapshot =
            in_background(move || merge(&cuts).map(|all| Snapshot::new(all, view))).await??;
        // A slow cut is followed by one at once, but not by one for each interval that it took.
        self.next_cut = (!is_last).then(|| (due + self.interval).max(Instant::now()));
        Ok(Some(Arc::new(snapshot)))
    }
}

fn merge(cuts: &VecDeque<Arc<Profile>>) -> Result<Profile> {
    let mut merger = Merger::default();
    cuts.iter().try_for_each(|cut| merger.add(Profile::clone(cut), "an interval"))?;
    Ok(merger.finish())
}
