//! Cuts a session at each interval, and keeps the cuts of the window.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::time::{Instant, sleep_until};

use super::Snapshot;
use crate::profile::{FrameView, Merger, Profile};
use crate::session::Session;
use crate::signals::in_background;

/// The first figures come early, whatever the interval.
const FIRST_CUT: Duration = Duration::from_millis(300);

/// The cuts are made on a thread of their own. If they waited for a blocked output, the session
/// would keep all that it records meanwhile.
pub struct Feed {
    pub interval: Duration,
    /// Only the newest snapshot waits here.
    snapshots: broadcast::Receiver<Result<Arc<Snapshot>, Arc<anyhow::Error>>>,
}

impl Feed {
    pub fn start(
        session: Session,
        interval: Duration,
        most_cuts: usize,
        duration: Option<Duration>,
        view: FrameView,
    ) -> Result<Self> {
        let mut cutter = Cutter::new(session, interval, most_cuts, duration, view);
        let (sender, snapshots) = broadcast::channel(1);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        std::thread::Builder::new().name("feed".into()).spawn(move || {
            while let Some(next) = runtime.block_on(cutter.next()).transpose()
                && sender.send(next.map_err(Arc::new)).is_ok()
            {}
        })?;
        Ok(Self { interval, snapshots })
    }

    /// Waits for the next snapshot. Returns `None` once the duration or the targets end.
    pub async fn next(&mut self) -> Result<Option<Arc<Snapshot>>> {
        loop {
            match self.snapshots.recv().await {
                Ok(next) => return next.map(Some).map_err(|error| anyhow!("{error:#}")),
                Err(RecvError::Closed) => return Ok(None),
                Err(RecvError::Lagged(1)) => {
                    log::warn!("skipped an update: the output was blocked")
                }
                Err(RecvError::Lagged(count)) => {
                    log::warn!("skipped {count} updates: the output was blocked");
                }
            }
        }
    }
}

struct Cutter {
    session: Session,
    interval: Duration,
    /// The cuts of the window, oldest first. Nothing older is kept, so memory does not grow with time.
    cuts: VecDeque<Arc<Profile>>,
    most_cuts: usize,
    /// The time of the next cut, or `None` once the last one is made.
    next_cut: Option<Instant>,
    end: Option<Instant>,
    view: FrameView,
}

impl Cutter {
    fn new(
        session: Session,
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
    async fn next(&mut self) -> Result<Option<Arc<Snapshot>>> {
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
